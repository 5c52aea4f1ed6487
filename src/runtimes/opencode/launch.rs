//! OpenCode as a worker. It has no sandbox, so its rules allow edits in the worktree and plain git commands.

use std::process::Command;

use serde_json::{Value, json};

use super::OpenCode;
use crate::{
    mail::error::Result,
    runtimes::launch::{
        GIT_READS, GIT_WRITES, Launch, Launcher, merge_settings, restrain_git, variable,
    },
};

const SETTINGS_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

impl Launcher for OpenCode {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        // Told to pass over the project's settings, OpenCode still runs the plugins that these hold or name.
        launch.refuse_changed_settings(
            "opencode",
            &[".opencode", "opencode.json", "opencode.jsonc"],
        )?;
        let plugin = launch.write_private("opencode-worker.js", include_bytes!("worker.mjs"))?;
        // Leaving out the project's settings leaves out its instructions too.
        let instructions = ["AGENTS.md", "CLAUDE.md"]
            .map(|name| launch.folder.join(name))
            .into_iter()
            .find(|file| file.is_file());
        let mut settings = json!({
            "instructions": Vec::from_iter(instructions.map(|file| file.display().to_string())),
            "plugin": [plugin.to_string_lossy()],
            "permission": permission(launch),
            // These would run the worktree's own programs and scripts after an edit.
            "formatter": false,
            "lsp": false,
        });
        if let Some(own) = variable(command, SETTINGS_VARIABLE).filter(|own| !own.is_empty()) {
            merge_settings(&mut settings, &own.to_string_lossy(), SETTINGS_VARIABLE)?;
        }
        command.env(SETTINGS_VARIABLE, settings.to_string());
        command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        launch.confine_edits(command);
        restrain_git(command);
        command.args(launch.profile_args);
        match launch.conversation {
            // OpenCode passes over `--prompt` here. Open work starts a turn, to which `worker.mjs` adds the prompt.
            Some(id) => command
                .args(["--session", id])
                .env("AGENT_MAIL_OPENCODE_RESUME", launch.prompt),
            None => command.args(["--prompt", launch.prompt]),
        };
        Ok(())
    }
}

/// The last rule that matches decides, and a key that the user's settings also have would keep its place there. Each of
/// ours ends in `*`, so that it is new and comes last.
fn permission(launch: &Launch) -> Value {
    let mut commands = json!({ "*": "deny" });
    for name in [GIT_READS, GIT_WRITES].concat() {
        commands[format!("git {name} *")] = "allow".into();
    }
    let mut folders = json!({ "*": "deny" });
    for folder in launch.readable_folders() {
        folders[format!("{}/*", folder.display())] = "allow".into();
    }
    json!({
        "agent-mail_*": "allow",
        "bash*": commands,
        "doom_loop*": "deny",
        "edit*": {
            "*": "allow",
            "../*": "deny",
            ".git": "deny",
            "*/.git": "deny",
            "*.git/*": "deny",
            ".opencode/*": "deny",
            "opencode.json*": "deny",
        },
        "external_directory*": folders,
        "question*": "deny",
        "read*": { "*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow" },
        "webfetch*": "deny",
    })
}
