//! Codex as a worker. Its sandbox holds every command and edit, and it never asks to leave it.

use std::{path::Path, process::Command};

use toml_edit::InlineTable;

use super::Codex;
use crate::{
    mail::error::Result,
    runtimes::{
        Runtime,
        launch::{GLOB_CHARACTERS, Launch, Launcher, check_plain},
        setup::{Setup, key_path, read_settings},
    },
};

impl Launcher for Codex {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        // Marking the worktree as untrusted would turn these off, but Codex then opens on a dialog.
        launch.refuse_changed_settings(self.name(), &[".codex"])?;
        let filesystem = format!("permissions.worker.filesystem={}", self.filesystem(launch)?);
        command.env("GIT_EDITOR", "true");
        command.args(launch.conversation.map(|_| "resume"));
        command.arg("--no-daemon");
        // Unlike flags, these can be repeated or outranked by the profile's own arguments.
        for setting in [
            r#"approval_policy="never""#,
            r#"mcp_servers.agent-mail.default_tools_approval_mode="approve""#,
            r#"default_permissions="worker""#,
            r#"permissions.worker.extends=":workspace""#,
            &filesystem,
        ] {
            command.args(["-c", setting]);
        }
        command.args(launch.profile_args).arg("--");
        command.args(launch.conversation).arg(launch.prompt);
        Ok(())
    }
}

impl Codex {
    /// What the sandbox may do at each path. The longest path that matches decides.
    fn filesystem(&self, launch: &Launch) -> Result<InlineTable> {
        let mut table = InlineTable::new();
        let mut give =
            |path: &Path, access: &str| table.insert(path.to_string_lossy(), access.into());
        // A named set of permissions takes the place of this list, in which `setup` has put the mailbox's folder.
        let config = read_settings(&self.user_folder(&Setup::new(false)?).join("config.toml"));
        let key = key_path(&["sandbox_workspace_write", "writable_roots"]);
        for root in config.map(|config| config.items(&key)).unwrap_or_default() {
            root.as_str().map(|root| give(root.as_ref(), "write"));
        }
        // These may be in the temporary folder or in one of those roots.
        for folder in [
            launch.repository,
            launch.common_git_folder,
            launch.private_folder,
        ] {
            give(folder, "read");
        }
        give(launch.folder, "write");
        for folder in launch.commit_folders()? {
            give(&folder, "write");
        }
        // Through these, the worker could choose the settings of a git that runs outside the sandbox.
        for name in ["commondir", "config.worktree", "gitdir"] {
            give(&launch.git_folder.join(name), "read");
        }
        for (path, _) in &table {
            check_plain(self.name(), path.as_ref(), &GLOB_CHARACTERS)?;
        }
        Ok(table)
    }
}
