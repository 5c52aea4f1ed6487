//! Claude Code as a worker.

use std::process::Command;

use serde_json::json;

use super::Claude;
use crate::{
    mail::error::Result,
    runtimes::launch::{Launch, Launcher},
};

impl Launcher for Claude {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        let settings = json!({ "permissions": { "allow": [
            "mcp__agent-mail",
            format!("Read(/{}/**)", launch.repository.display()),
            format!("Edit(/{}/**)", launch.folder.display()),
            "Bash(git add *)",
            "Bash(git commit *)",
            "Bash(git merge *)",
        ] } });
        command.args(["--permission-mode", "dontAsk", "--setting-sources", "user"]);
        command.arg("--settings").arg(settings.to_string());
        if let Some(id) = launch.conversation {
            command.args(["--resume", id]);
        }
        command
            .args(launch.profile_args)
            .args(["--", launch.prompt]);
        Ok(())
    }
}
