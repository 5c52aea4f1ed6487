//! The ways in which `setup` fails.

use std::{io, path::PathBuf};

use crate::mail::error::Error;

/// Why `setup` refuses to run, or could not finish.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("There is no home folder. Set HOME.")]
    NoHomeFolder,

    #[error("--wake is for {} alone. Leave it out: the others that can be woken need no flag.", supported.join(" and "))]
    WakeNotNeeded { supported: Vec<&'static str> },

    #[error(
        "--project would change your own settings, because {cause}, or leave out --project to change {runtime} \
         for every project; nothing was changed."
    )]
    ProjectSharesUserSettings {
        runtime: String,
        cause: SharedSettings,
    },

    #[error("{problem} {fix}")]
    UnfitForWorker { problem: String, fix: String },

    #[error("Nothing was changed. {0}")]
    ScopesDiffer(String),

    #[error(
        "{runtime} is set up for the mailbox {kept}, but AGENT_MAIL_DB names {other}; nothing was changed. To keep \
         its mailbox, run: {rerun} --db {kept}. To change it, leaving its mail behind, run: {rerun} --db {other}"
    )]
    OtherMailbox {
        runtime: &'static str,
        rerun: String,
        kept: String,
        other: String,
    },

    #[error(
        "This repository's settings name the mailbox {named}, but setup has no record of writing them; nothing was \
         changed. To use that mailbox, run: {rerun} --db {named}. For the usual one, run: {rerun} --db {default}"
    )]
    UnconfirmedMailbox {
        rerun: String,
        named: String,
        default: String,
    },

    #[error(
        "{} is a link that leads to {real}, and a sandboxed command may have made it; nothing was changed. If you \
         did not make it, delete it and run setup again. If you did, run: {rerun} --db {real}",
        link.display()
    )]
    SuspectLink {
        link: PathBuf,
        real: String,
        rerun: String,
    },

    #[error("Cannot change {}: {cause}. Correct that and run setup again; nothing was changed.", file.display())]
    CannotChange { file: PathBuf, cause: String },

    #[error(
        "Cannot change {}: {cause}. These were changed and could not be put back: {}. Correct that and run \
         setup again to finish.",
        file.display(),
        changed.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join(", ")
    )]
    RollbackFailed {
        file: PathBuf,
        cause: String,
        changed: Vec<PathBuf>,
    },

    #[error("Cannot read this program's own file: {0}.")]
    OwnExecutableUnreadable(io::Error),

    /// JSON cannot hold a path that is not Unicode.
    #[error("{0}")]
    RecordNotSerializable(serde_json::Error),
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::Command(Box::new(error))
    }
}

/// Why a project's settings file is also the user's own. Each message ends with the start of the fix.
#[derive(Debug, thiserror::Error)]
pub enum SharedSettings {
    #[error("the nearest git repository is your home folder, {}. Run git init in the project's folder first", .0.display())]
    HomeIsRepository(PathBuf),

    #[error("{} is your home folder. Go to the project's folder", .0.display())]
    InHomeFolder(PathBuf),

    #[error("{} is the same file as {}. Give the project a file of its own", project.display(), user.display())]
    Linked { project: PathBuf, user: PathBuf },
}
