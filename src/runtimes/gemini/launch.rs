//! Gemini CLI as a worker. It has no sandbox here, so a policy allows edits in the worktree and plain git commands.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Table, value};

use super::Gemini;
use crate::{
    mail::error::Result,
    platform::{paths::real_path, user_folders::path_from_env},
    runtimes::{
        Runtime,
        input::Input,
        launch::{GIT_READS, GIT_WRITES, Launch, LaunchError, Launcher, check_plain, restrain_git},
        setup::{Setup, key_path, read_settings},
    },
};

const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
const SHELL: &[&str] = &["run_shell_command"];
/// An entry for the shell in `tools.allowed` denies every other command, at just under 300. Our other rules have the
/// lowest priorities, so that the person's own win.
const ABOVE_ALLOWED_TOOLS: i64 = 301;
/// How many quoted words and `&&`s a command may have.
const MAX_PARTS: usize = 6;

/// Holds the first prompt of a resumed worker.
const RESUME_VARIABLE: &str = "AGENT_MAIL_GEMINI_RESUME";
const TIME_TO_LOAD_HISTORY: Duration = Duration::from_secs(3);

/// Gemini asks before an edit of one of these, whatever the policy allows.
const BUILD_FILES: &str = concat!(
    r"(BUILD|WORKSPACE|\.bazelrc|\.blazerc|GNUmakefile|[Mm]akefile|CMakeLists\.txt|package(-lock|)\.json|pnpm-lock\.yaml",
    r"|yarn\.lock|bun\.lockb|setup\.(py|cfg)|pyproject\.toml|go\.(mod|sum)|Cargo\.(toml|lock)|pom\.xml",
    r#"|(build|settings)\.gradle(\.kts|)|(Docker|Container)file(\.[^/"]*|)|[^/"]*\.(bzl|bazel|bzlmod|mk|cmake))"#,
);

impl Launcher for Gemini {
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()> {
        launch.refuse_changed_settings(self.name(), &[".gemini", ".env"])?;
        let user_folder = self.user_folder(&Setup::new(false)?);
        let readable = launch.readable_folders();
        // Unlike `--skip-trust`, this also covers the included folders, for which Gemini has another dialog.
        if let Some(mut rules) = rules_if_trusted(&user_folder, launch)? {
            for folder in &readable {
                rules[&*folder.to_string_lossy()] = "TRUST_FOLDER".into();
            }
            let file = launch.write_private("gemini-trust.json", rules.to_string().as_bytes())?;
            command.env(TRUST_VARIABLE, file);
        }
        let mut policies = user_policies(&user_folder);
        policies.push(launch.write_private("gemini-policy.toml", policy(launch).as_bytes())?);
        for (flag, paths) in [("--policy", policies), ("--include-directories", readable)] {
            for path in paths {
                check_plain(self.name(), &path, &[','])?;
                command.arg(flag).arg(path);
            }
        }
        launch.confine_edits(command);
        restrain_git(command);
        if let Some(id) = launch.conversation {
            command
                .args(["--resume", id])
                .env(RESUME_VARIABLE, launch.prompt);
        }
        command.args(launch.profile_args);
        command.args(["--prompt-interactive", launch.prompt]);
        Ok(())
    }
}

/// Gemini submits the prompt on its command line while it is still loading the history, and gives no sign of having
/// finished. It does wait for the prompt's hook, which calls this.
pub(super) fn wait_for_history(input: &Input) {
    let first = env::var(RESUME_VARIABLE).ok();
    if first
        .zip(input.prompt.as_ref())
        .is_some_and(|(first, prompt)| prompt.contains(&first))
    {
        thread::sleep(TIME_TO_LOAD_HISTORY);
    }
}

/// The person's rules of trust, if those trust the repository. If they say nothing of it, Gemini is left to ask.
fn rules_if_trusted(user_folder: &Path, launch: &Launch) -> Result<Option<Value>> {
    let file = path_from_env(TRUST_VARIABLE, user_folder.join("trustedFolders.json"));
    let rules = read_settings(&file)
        .and_then(|rules| rules.get(&[]))
        .unwrap_or_default();
    // As in Gemini, the longest rule that covers a folder decides.
    let level_of = |folder: &Path| {
        let covering = rules.as_object()?.iter().filter(|(path, level)| {
            let path = Path::new(path);
            let top = path
                .parent()
                .filter(|_| *level == "TRUST_PARENT")
                .unwrap_or(path);
            top.is_absolute() && folder.starts_with(real_path(top))
        });
        covering
            .min_by_key(|(path, _)| std::cmp::Reverse(path.len()))?
            .1
            .as_str()
    };
    for folder in [launch.repository, launch.folder] {
        if level_of(folder) == Some("DO_NOT_TRUST") {
            return Err(LaunchError::Distrusted {
                file,
                folder: folder.into(),
            }
            .into());
        }
    }
    let is_trusted = matches!(
        level_of(launch.repository),
        Some("TRUST_FOLDER" | "TRUST_PARENT")
    );
    Ok(is_trusted.then_some(rules))
}

/// The policies that Gemini would load if it were given no `--policy`.
fn user_policies(user_folder: &Path) -> Vec<PathBuf> {
    let named: Vec<PathBuf> = read_settings(&user_folder.join("settings.json"))
        .map(|settings| settings.items(&key_path(&["policyPaths"])))
        .unwrap_or_default()
        .iter()
        .filter_map(|path| path.as_str().map(Into::into))
        .collect();
    match named.is_empty() {
        true => Vec::from_iter(Some(user_folder.join("policies")).filter(|folder| folder.is_dir())),
        false => named,
    }
}

/// Patterns match a call's arguments as JSON. Gemini refuses one that repeats a group or makes it optional.
fn policy(launch: &Launch) -> String {
    let worktree = pattern_of(launch.folder);
    let names = [GIT_READS, GIT_WRITES].concat();
    let git = format!("git ({})", names.join("|"));
    // A quote opens only at the start of a word or of a flag's value, so that no quoting can hide `--output`.
    let plain = r" [\w./:@^~%+,= -]*";
    let quoted = r#"('[^'"]*'|\\"[^"$`]*\\")"#;
    let parts = format!("(({plain}[ =]| ){quoted}|({plain}|) && {git}|)").repeat(MAX_PARTS);
    let shell_advice = format!(
        "A worker runs only git {}, with no dir_path. Use plain or quoted words, joined by && at most.",
        names.join(", ")
    );
    let edit_advice = format!(
        "A worker edits only its own worktree, and neither build files nor settings. Give an absolute path in {}.",
        launch.folder.display()
    );
    let edits = &super::EDIT_TOOLS;
    let mut other_servers = rule(&["*"], 0, "", Some("A worker has only the mail tools."));
    other_servers["mcpName"] = value("*");
    let mut mail = rule(&["*"], 1, "", None);
    mail["mcpName"] = value("agent-mail");
    let rules = [
        other_servers,
        mail,
        rule(&["activate_skill"], 1, "", None),
        rule(
            &["ask_user", "enter_plan_mode", "web_fetch"],
            0,
            "",
            Some("Nobody is at this terminal. Ask by mail."),
        ),
        rule(SHELL, 0, "", Some(&shell_advice)),
        rule(
            SHELL,
            ABOVE_ALLOWED_TOOLS,
            &format!(r#"\x00"command":"{git}{parts}({plain}|)""#),
            None,
        ),
        rule(
            SHELL,
            ABOVE_ALLOWED_TOOLS + 1,
            r#"\x00"command":"git [^\x00]*(--output|\\\\)"#,
            Some(&shell_advice),
        ),
        rule(
            SHELL,
            ABOVE_ALLOWED_TOOLS + 1,
            r#"\x00"dir_path":"([^."]|\.[^"])"#,
            Some(&shell_advice),
        ),
        rule(edits, 0, "", Some(&edit_advice)),
        rule(
            edits,
            1,
            &format!(r#"\x00"file_path":"{worktree}/[^"\\]*""#),
            None,
        ),
        rule(
            edits,
            2,
            &format!(
                r#"\x00"file_path":"{worktree}(/\.env"|/\.gemini/|(/[^"]*|)/(\.\./|\.git[/"]|{BUILD_FILES}"))"#
            ),
            Some(&edit_advice),
        ),
    ];
    let mut document = DocumentMut::new();
    document["rule"] = ArrayOfTables::from_iter(rules).into();
    document.to_string()
}

/// A rule that allows `tools`, or that denies them with `refusal`.
fn rule(tools: &[&str], priority: i64, pattern: &str, refusal: Option<&str>) -> Table {
    let mut rule = Table::new();
    rule["toolName"] = value(Array::from_iter(tools.iter().copied()));
    rule["priority"] = value(priority);
    rule["decision"] = value(refusal.map_or("allow", |_| "deny"));
    if let Some(refusal) = refusal {
        rule["denyMessage"] = value(refusal);
    }
    if !pattern.is_empty() {
        rule["argsPattern"] = value(pattern);
    }
    rule
}

/// The pattern that matches `path` within a JSON string.
fn pattern_of(path: &Path) -> String {
    let json = Value::from(path.to_string_lossy()).to_string();
    let mut pattern = String::new();
    for character in json[1..json.len() - 1].chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}
