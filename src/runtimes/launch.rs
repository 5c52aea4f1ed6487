//! What a runtime is given in order to start as a worker.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::mail::error::Result;

/// One start of a worker. Every path is absolute and has no link in it.
pub struct Launch<'a> {
    /// The worktree, which is the runtime's working folder.
    pub folder: &'a Path,
    /// The worktree's own git folder.
    pub git_folder: &'a Path,
    /// The git folder that all the repository's working trees share.
    pub common_git_folder: &'a Path,
    /// The main checkout, which the worker may read and not write.
    pub repository: &'a Path,
    pub mailbox: &'a Path,
    /// A folder of this worker's that no sandbox can write, for settings that have no flag.
    pub private_folder: &'a Path,
    /// The runtime's id for the conversation to resume. It has only letters, digits, `_` and `-`.
    pub conversation: Option<&'a str>,
    /// The `args` of the person's profile, which outrank the built-in profile's.
    pub profile_args: &'a [String],
    /// The first prompt, which begins with a letter.
    pub prompt: &'a str,
}

/// How a runtime is started and resumed as a worker.
pub trait Launcher {
    /// Gives `command`, which runs the runtime in the worktree, the arguments and variables of the built-in profile.
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()>;
}

impl Launch<'_> {
    /// The parts of the repository's git folder that a commit on a worker's branch writes.
    pub(super) fn commit_folders(&self) -> Vec<PathBuf> {
        ["objects", "refs/heads/agent", "logs/refs/heads/agent"]
            .into_iter()
            .map(|part| self.common_git_folder.join(part))
            .chain([self.git_folder.into()])
            .collect()
    }
}
