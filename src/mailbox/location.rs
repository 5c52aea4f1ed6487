//! Where the mailbox is, and what can be said of the file without changing it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Serialize;

use super::Mailbox;
use crate::{
    mail::{
        bad_input::BadInput,
        error::{Error, Result},
    },
    platform::paths,
    store,
};

pub const VARIABLE: &str = "AGENT_MAIL_DB";
/// SQLite and agent-mail keep working files beside a mailbox, named after it with these suffixes.
pub const WORKING_FILE_SUFFIXES: [&str; 9] = [
    "-wal",
    "-shm",
    "-journal",
    "-queue",
    "-wake",
    "-files",
    "-upgrading",
    "-indexing",
    "-repairing",
];

#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    source: &'static str,
    pub(super) follows_link: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    path: String,
    #[schemars(extend("enum" = ["path", VARIABLE, "default"]))]
    source: &'static str,
    default: Option<String>,
    exists: bool,
    default_exists: bool,
    pub messages: Option<i64>,
    size_bytes: Option<u64>,
    /// Present if the file is on a network or VM-shared file system.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

fn default_path() -> Option<PathBuf> {
    let home = std::env::home_dir().filter(|home| !home.as_os_str().is_empty())?;
    std::path::absolute(home.join(".agent-mail").join("mail.db")).ok()
}

impl Location {
    /// A path chosen by a program.
    pub fn at(path: &str) -> Result<Self> {
        if path.is_empty() || path == ":memory:" {
            return Err(BadInput::MailboxPath { given: path.into() }.into());
        }
        Ok(Self {
            path: paths::locate(path, None),
            source: "path",
            follows_link: true,
        })
    }

    /// The usual mailbox, given the value of `AGENT_MAIL_DB`.
    pub fn usual(variable: Option<OsString>) -> Result<Self> {
        if let Some(value) = variable.filter(|value| !value.is_empty()) {
            // Configuration files set the variable with no shell to expand `~`.
            let path = match value.to_str() {
                Some(text) => paths::locate(text, None),
                None => std::path::absolute(&value).unwrap_or_else(|_| value.into()),
            };
            return Ok(Self {
                path,
                source: VARIABLE,
                follows_link: true,
            });
        }
        let path = default_path().ok_or_else(|| Error::Storage {
            path: "~/.agent-mail/mail.db".into(),
            cause: "there is no home folder".into(),
            remedy: format!("Set {VARIABLE} to the path of the mailbox."),
        })?;
        Ok(Self {
            path,
            source: "default",
            follows_link: true,
        })
    }

    /// For a process that runs outside the agents' sandboxes with nobody watching. An agent that may write the
    /// mailbox's folder can put a link in the place of the file, and must not lead that process elsewhere.
    pub fn refusing_link(self) -> Self {
        Self {
            follows_link: false,
            ..self
        }
    }
}

impl Mailbox {
    /// Describes the mailbox's file, without ever creating or migrating it.
    pub fn storage(&self) -> Storage {
        let Location { path, source, .. } = &self.location;
        let default = default_path();
        let size_bytes = path
            .metadata()
            .ok()
            .filter(|file| file.is_file())
            .map(|file| file.len());
        Storage {
            path: path.to_string_lossy().into(),
            source,
            exists: path.exists(),
            default_exists: default.as_deref().is_some_and(Path::exists),
            default: default.map(|default| default.to_string_lossy().into()),
            messages: size_bytes.and_then(|_| store::count_messages(self.store.path())),
            size_bytes,
            warning: self
                .store
                .path()
                .shared_disk()
                .map(|(cause, remedy)| format!("The mailbox is refused: {cause}. {remedy}")),
        }
    }
}
