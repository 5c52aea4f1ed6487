//! The ways in which starting or stopping a worker fails.

use std::{io, path::Path, process::ExitStatus};

use crate::mail::{error::Error, text::clip};

/// A path in a command is a shell word already.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(
        "Workers run in tmux, which Windows lacks. Use WSL, or start each runtime yourself in a worktree, with AGENT_MAIL_AGENT set."
    )]
    NoTmuxOnWindows,

    #[error(
        "Workers need {0}, which is not on PATH. Install it, as with `apt install {0}` or `brew install {0}`."
    )]
    NoProgram(&'static str),

    #[error(
        "The profile {profile} runs {runtime}, which is not on PATH. Install it, or give another profile."
    )]
    NoRuntime {
        profile: String,
        runtime: &'static str,
    },

    #[error("No runtime that can be a worker is set up. Run `agent-mail setup` with one of: {}.", .0.join(", "))]
    NothingSetUp(Vec<&'static str>),

    #[error("Several runtimes are set up, so give a profile (in a shell, --profile): {}.", .0.join(", "))]
    ProfileNeeded(Vec<String>),

    #[error("Unknown profile: '{}'. Use one of {}. The person adds others in {file}.", clip(name), known.join(", "))]
    UnknownProfile {
        name: String,
        known: Vec<String>,
        file: String,
    },

    #[error("{file} {fault}")]
    FaultyFile { file: String, fault: String },

    #[error(
        "{0} is in no git repository, and a worker needs a worktree. Run this in the project's repository."
    )]
    NoRepository(String),

    #[error(
        "{0} has no commit yet, and a worker's branch starts from one. Commit first, if need be with: git commit --allow-empty -m start"
    )]
    NoCommit(String),

    #[error("The base '{}' is no commit of this repository. Give a branch, a tag or a commit's id.", clip(.0))]
    UnknownBase(String),

    #[error(
        "The branch {existing} is in the way of the worker's own, {wanted}. Give the worker another name, or rename that \
         branch: git branch -m {existing_word} kept-{name}. A person can then start the worker from it, with --base kept-{name}."
    )]
    BranchInTheWay {
        existing: String,
        existing_word: String,
        wanted: String,
        name: String,
    },

    #[error(
        "{0} exists, but is no worker's worktree. Move it away, or give the worker another name."
    )]
    FolderInTheWay(String),

    #[error(
        "{agent} is a worker in the repository {repository}. Spawn it there, give this one another name, or first run: agent-mail stop {agent} --remove"
    )]
    OtherRepository { agent: String, repository: String },

    #[error(
        "{agent} is a worker of another mailbox. To use that, set AGENT_MAIL_DB={mailbox}. A worker of this one needs another name."
    )]
    OtherMailbox { agent: String, mailbox: String },

    #[error("The branch {branch} is that of the worker {owner}. Give this one another name.")]
    BranchOfOtherWorker { branch: String, owner: String },

    #[error(
        "This worker's repository, {repository}, has been moved or deleted. Move it back. Or else save what you need from \
         {folder}, delete that, and run stop with --remove."
    )]
    RepositoryGone { repository: String, folder: String },

    #[error(
        "git would write through the link {0}, which a worker may have made, so nothing was started. Delete it, and try again."
    )]
    PlantedLink(String),

    #[error(
        "The worker's worktree is on {checked_out}, the branch of the main checkout, so nothing was started. Run: git -C {folder} switch {branch}"
    )]
    OnMainBranch {
        checked_out: String,
        folder: String,
        branch: String,
    },

    #[error(
        "{0} did not report in within a minute. Start it once in the repository, to sign in and to trust the folder."
    )]
    NeverReported(&'static str),

    #[error(
        "This repository's files go through the filter {0}, which only its own settings define. Since an agent may have written \
         those, it is not run, and without it a worker would spoil the files. If the filter is yours, copy its smudge or \
         process setting to your own, with `git config --global`."
    )]
    UntrustedFilter(String),

    #[error(
        "The branch {branch} is checked out in {folder}. Switch to another there, and try again."
    )]
    CheckedOutElsewhere { branch: String, folder: String },

    #[error("The worktree is locked, so it was not removed. Run: git worktree unlock {0}")]
    Locked(String),

    #[error(
        "{0} has a conversation or a consumer that spawn did not start. Give the worker another name, or end that first."
    )]
    AddressInUse(String),

    #[error(
        "{folder} no longer leads to the git folder that it was made with, so nothing is started or removed there. Save \
         what you need from it, delete it, and try again. Its commits stay on {branch}."
    )]
    Tampered { folder: String, branch: String },

    #[error("{agent} did not start: {cause} Its worktree is kept, so spawn can be run again.")]
    DidNotStart { agent: String, cause: String },

    #[error("{runtime} ended with {status}. To see why, run `cd {folder} && {command}`.")]
    Exited {
        runtime: &'static str,
        status: ExitStatus,
        command: String,
        folder: String,
    },

    #[error("Only spawn runs this command. Use: agent-mail spawn {0}")]
    NotBySpawn(String),

    #[error("{agent} is no worker. {}", match known.is_empty() {
        true => "None has been spawned.".into(),
        false => format!("These are: {}.", known.join(", ")),
    })]
    NoSuchWorker { agent: String, known: Vec<String> },

    #[error("{0} is not running. To resume it: agent-mail spawn {0}")]
    NotRunning(String),

    #[error("attach needs a terminal, as its input and its output.")]
    NoTerminal,

    #[error(
        "Some processes of {0} cannot be ended from here. Try again as the user who spawned it, outside any sandbox or container."
    )]
    WillNotEnd(String),

    #[error("Removing {agent} would lose {loss}. {fix}, and try again. {done}")]
    WouldLose {
        agent: String,
        loss: String,
        fix: String,
        done: &'static str,
    },

    #[error("A worker cannot start, stop or enter workers. Ask the agent that gave you your task.")]
    CallerIsWorker,

    #[error(
        "`agent-mail {command}` is for the person, in a terminal of their own. An agent starts and stops workers with \
         mail_spawn. If you lack that tool, ask the person to run: agent-mail setup {runtime} --workers 3"
    )]
    CallerIsAgent {
        command: &'static str,
        runtime: &'static str,
    },

    #[error(
        "The person has not let agents start workers. Ask them to run: agent-mail setup {0} --workers 3"
    )]
    NotAllowed(&'static str),

    #[error(
        "Agents may have {cap} live {} in this project, and have: {}. Nothing was started. Give the task to one of those, \
         or first end one of yours with mail_spawn and stop.",
        if *cap == 1 { "worker" } else { "workers" },
        live.join(", ")
    )]
    CapReached { cap: usize, live: Vec<String> },

    #[error(
        "{agent} was started by {starter}, and an agent stops only its own workers. Ask the person to run: agent-mail stop {agent}"
    )]
    NotOwn { agent: String, starter: String },

    #[error("Cannot {action}: {}", clip(&cause.to_string()))]
    System { action: String, cause: io::Error },
}

impl From<WorkerError> for Error {
    fn from(error: WorkerError) -> Self {
        Self::Command(Box::new(error))
    }
}

/// For `map_err`. `action` is what could not be done to `path`, such as `write`.
pub fn cannot(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let action = format!("{action} {}", path.display());
    |cause| WorkerError::System { action, cause }.into()
}
