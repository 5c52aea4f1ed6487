//! Codex as a worker.

use std::process::Command;

use super::Codex;
use crate::{
    mail::error::Result,
    runtimes::launch::{Launch, Launcher},
};

impl Launcher for Codex {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        command.args(launch.conversation.map(|_| "resume"));
        command.args([
            "--no-daemon",
            "-c",
            "approval_policy=\"never\"",
            "-c",
            "sandbox_mode=\"workspace-write\"",
        ]);
        for folder in launch.commit_folders() {
            command.arg("--add-dir").arg(folder);
        }
        command.args(launch.profile_args).arg("--");
        command.args(launch.conversation).arg(launch.prompt);
        Ok(())
    }
}
