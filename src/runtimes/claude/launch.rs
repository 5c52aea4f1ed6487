//! Claude Code as a worker. What no rule allows is denied, and its sandbox holds the shell where it can be had.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::Claude;
use crate::{
    mail::error::Result,
    platform::{git, paths::real_path, user_folders::path_from_env},
    process::invocation::find_program,
    runtimes::launch::{
        GIT_WRITES, GLOB_CHARACTERS, Launch, LaunchError, Launcher, create_if_absent,
        merge_settings, restrain_git, set_for_git,
    },
};

/// On Linux the sandbox mounts a device at each of these that the worktree lacks, at which `git add -A` would fail.
const PLACEHOLDERS: &str = "
/.bash_profile
/.bashrc
/.claude/.cc-writes
/.claude/agents
/.claude/commands
/.claude/hooks
/.claude/launch.json
/.claude/loop.md
/.claude/output-styles
/.claude/routines
/.claude/scheduled_tasks.json
/.claude/settings.json
/.claude/settings.local.json
/.claude/skills
/.claude/workflows
/.gitconfig
/.gitmodules
/.idea
/.mcp.json
/.profile
/.ripgreprc
/.vscode
/.zprofile
/.zshrc
";

impl Launcher for Claude {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        let mut allowed = vec!["mcp__agent-mail".into(), rule("Edit", launch.folder)];
        allowed.extend(
            launch
                .readable_folders()
                .iter()
                .map(|folder| rule("Read", folder)),
        );
        let mut settings = json!({});
        if has_sandbox(launch) {
            settings["sandbox"] = sandbox(launch)?;
            ignore_placeholders(command, launch)?;
        } else {
            // Claude Code allows the commands that only read, and knows which of their flags write.
            allowed.extend(GIT_WRITES.map(|name| format!("Bash(git {name} *)")));
            restrain_git(command);
        }
        settings["permissions"] = json!({ "allow": allowed });
        let profile_args = take_settings(launch.profile_args, &mut settings)?;
        let file = launch.write_private("claude-settings.json", settings.to_string().as_bytes())?;

        // Leaving out the project's settings leaves out CLAUDE.md too, which an added folder brings back.
        command.env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
        command.arg("--add-dir").arg(launch.folder);
        command.args(["--permission-mode", "dontAsk", "--setting-sources", "user"]);
        command.arg("--settings").arg(file);
        if let Some(id) = launch.conversation {
            command.args(["--resume", id]);
        }
        command.args(profile_args).args(["--", launch.prompt]);
        Ok(())
    }

    /// Killed during a command, Claude Code leaves an empty, read-only file at each placeholder. The one named
    /// `config.lock` would keep everybody from changing the repository's settings.
    fn tidy_up(&self, folder: &Path, common_git_folder: &Path) {
        // Git never puts this here, and would obey it. Claude Code deletes it only at the end of a command.
        let _ = fs::remove_file(common_git_folder.join("commondir"));
        let names = PLACEHOLDERS
            .lines()
            .filter_map(|line| line.strip_prefix('/'));
        let files = names.map(|name| folder.join(name));
        for file in files.chain([common_git_folder.join("config.lock")]) {
            let is_placeholder = fs::symlink_metadata(&file).is_ok_and(|found| {
                found.is_file() && found.len() == 0 && found.permissions().readonly()
            });
            if is_placeholder && real_path(&file) == file {
                let _ = fs::remove_file(file);
            }
        }
    }
}

/// A rule for all that is in `folder`.
fn rule(tool: &str, folder: &Path) -> String {
    let mut pattern = String::new();
    for character in folder.to_string_lossy().chars() {
        if r"\*?[]()".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    format!("{tool}(/{pattern}/**)")
}

fn has_sandbox(launch: &Launch) -> bool {
    // The sandbox takes such a path for a pattern, and on Linux drops it.
    let is_pattern = |path: &Path| path.to_string_lossy().contains(GLOB_CHARACTERS);
    if is_pattern(launch.folder) || is_pattern(launch.common_git_folder) {
        return false;
    }
    // A container or a security policy may forbid the namespaces that an installed bubblewrap needs.
    let works = |bwrap| {
        Command::new(bwrap)
            .args([
                "--unshare-net",
                "--unshare-pid",
                "--ro-bind",
                "/",
                "/",
                "--proc",
                "/proc",
                "/bin/sh",
                "-c",
                ":",
            ])
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    let installed = |name| find_program(name).filter(|program| program.is_absolute());
    cfg!(target_os = "macos")
        || (installed("socat").is_some() && installed("bwrap").is_some_and(works))
}

/// In a worktree, the sandbox opens all of the shared git folder but its hooks and settings. This closes what it can.
fn sandbox(launch: &Launch) -> Result<Value> {
    let common = launch.common_git_folder;
    let existing = |names: &[&str]| -> Vec<String> {
        let paths = names.iter().map(|name| common.join(name));
        paths.filter(|path| path.exists()).map(text).collect()
    };
    // Only what exists can be closed without a placeholder, which git could not read.
    create_if_absent(&common.join("packed-refs"))?;
    let writable: Vec<_> = launch.commit_folders()?.into_iter().map(text).collect();
    // `denyWrite` would outrank the `allowWrite` within these. Denied and then allowed for reading, they are read-only.
    let read_only = existing(&["refs", "logs"]);
    Ok(json!({
        "enabled": true,
        "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": true,
        "allowUnsandboxedCommands": false,
        "filesystem": {
            "allowWrite": writable,
            "denyWrite": existing(&["HEAD", "index", "info", "modules", "packed-refs"]),
            "denyRead": read_only,
            "allowRead": read_only,
        },
    }))
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into()
}

/// Git has room for one file of the user's patterns, so the worker's is a copy of that with ours added.
fn ignore_placeholders(command: &mut Command, launch: &Launch) -> Result<()> {
    let usual = env::home_dir().unwrap_or_default().join(".config");
    let file = git::excludes_file(launch.repository)
        .unwrap_or(path_from_env("XDG_CONFIG_HOME", usual).join("git/ignore"));
    let mut patterns = fs::read(file).unwrap_or_default();
    patterns.extend(PLACEHOLDERS.bytes());
    set_for_git(
        command,
        "core.excludesFile",
        launch.write_private("git-ignore", &patterns)?,
    );
    Ok(())
}

/// Claude Code reads only the last `--settings`. This lays those in `args` over `settings`, and gives the other arguments.
fn take_settings<'a>(args: &'a [String], settings: &mut Value) -> Result<Vec<&'a String>> {
    let mut others = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let value = match arg.strip_prefix("--settings=") {
            Some(value) => value,
            None if arg == "--settings" => args.next().map_or("", String::as_str),
            None => {
                others.push(arg);
                continue;
            }
        };
        let what = format!("The profile's --settings '{value}'");
        let content = match value.trim_start().starts_with('{') {
            true => Ok(value.into()),
            false if Path::new(value).is_absolute() => {
                fs::read_to_string(value).map_err(|error| error.to_string())
            }
            // It would be a file of the worktree's.
            false => Err("a file of one needs an absolute path".into()),
        };
        match content {
            Ok(content) => merge_settings(settings, &content, &what)?,
            Err(cause) => return Err(LaunchError::MalformedSettings { what, cause }.into()),
        }
    }
    Ok(others)
}
