//! Recognising a hook or a server that runs agent-mail, however the user has spelt its command.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Setup, links::resolve};
use crate::process::invocation::{self, find_program};

/// How shells, and the runtimes' own settings, name the home folder.
const HOME: [&str; 8] = [
    "~",
    "$HOME",
    "${HOME}",
    "${env:HOME}",
    "{env:HOME}",
    "${userHome}",
    "%USERPROFILE%",
    "$env:USERPROFILE",
];
/// Programs that run the command that follows them.
const WRAPPERS: [&str; 6] = ["env", "exec", "command", "nice", "nohup", "timeout"];
/// Wrappers that find the program among packages rather than on PATH.
const PACKAGE_RUNNERS: [&str; 3] = ["npx", "bunx", "pnpx"];
/// Commands that check that the program is there before it is run.
const GUARDS: [&str; 4] = ["[", "test", "command", "which"];
/// An apostrophe within single quotes.
const POSIX_APOSTROPHE: &str = r"'\''";

/// A command that runs agent-mail.
pub struct ParsedCommand {
    /// A path or a bare name. None if only the runtime or its shell can tell.
    pub program: Option<PathBuf>,
    arguments: Vec<String>,
}

impl ParsedCommand {
    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|word| word == flag)
    }

    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.arguments
            .iter()
            .skip_while(|word| *word != flag)
            .nth(1)
            .map(String::as_str)
    }
}

fn stem(word: &str) -> &str {
    Path::new(word)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

fn shell_words(line: &str) -> Option<Vec<String>> {
    match cfg!(windows) {
        // Any other backslash is part of a path.
        true => shlex::split(
            &line
                .replace(POSIX_APOSTROPHE, r#"'"'"'"#)
                .replace('\\', "/"),
        ),
        false => shlex::split(line),
    }
}

/// Whether `hook` is quoted in a way that PowerShell cannot run, as an earlier agent-mail quoted it.
pub fn is_misquoted(hook: &Value) -> bool {
    let line = hook["command"]
        .as_str()
        .filter(|_| cfg!(windows) && hook.get("args").is_none());
    line.is_some_and(|line| line.starts_with('\'') || line.contains(POSIX_APOSTROPHE))
}

fn strings(list: &Value) -> impl Iterator<Item = String> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|word| Some(word.as_str()?.into()))
}

/// The command and arguments of an entry that is run with no shell.
fn listed_words(entry: &Value) -> Vec<String> {
    let command = entry["command"].as_str().map(String::from);
    command
        .into_iter()
        .chain(strings(&entry["command"]))
        .chain(strings(&entry["args"]))
        .collect()
}

/// Whether `words`, which stand before the program, only prepare to run it.
fn is_prefix(words: &[String]) -> bool {
    let mut commands = words.rsplit(|word| word == "&&");
    let prepares = |word: &String| {
        WRAPPERS.contains(&stem(word))
            || PACKAGE_RUNNERS.contains(&stem(word))
            || word.contains('=')
            || word == "&"
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    commands.next().is_some_and(|own| own.iter().all(prepares))
        && commands.all(|guard| {
            guard
                .first()
                .is_some_and(|name| GUARDS.contains(&name.as_str()))
        })
}

fn is_operator(word: &str) -> bool {
    word.trim_start_matches(|c: char| c.is_ascii_digit())
        .starts_with(['<', '>', '|', '&', ';'])
}

impl Setup {
    /// The call that `hook` makes, if it is our hook for `runtime`.
    pub fn hook_call(&self, hook: &Value, runtime: &str) -> Option<ParsedCommand> {
        let words = match hook["command"].as_str() {
            Some(line) if hook.get("args").is_none() => shell_words(line)?,
            _ => listed_words(hook),
        };
        self.call(&words, &["hook", runtime])
    }

    /// The call that `server` makes, if it is our MCP server.
    pub fn server_call(&self, server: &Value) -> Option<ParsedCommand> {
        self.call(&listed_words(server), &["mcp"])
    }

    fn call(&self, words: &[String], subcommand: &[&str]) -> Option<ParsedCommand> {
        if let [shell, flags, script] = words
            && ["sh", "bash", "zsh", "dash"].contains(&stem(shell))
            && flags.starts_with('-')
        {
            return self.call(&shell_words(script)?, subcommand);
        }
        let at = words
            .windows(subcommand.len())
            .position(|window| window == subcommand)?;
        let (word, prefix) = words[..at]
            .split_last()
            .filter(|(_, prefix)| is_prefix(prefix))?;
        let path = self.expand_home(word);
        let is_copy = self.is_copy(&path);
        if !is_copy && stem(word).split('@').next() != Some("agent-mail") {
            return None;
        }
        let is_bare = path.components().count() == 1;
        let is_found_elsewhere = prefix
            .iter()
            .any(|word| PACKAGE_RUNNERS.contains(&stem(word)) || word.starts_with("PATH="));
        let is_known = match is_bare {
            true => !is_found_elsewhere,
            false => is_copy || (path.is_absolute() && !path.to_string_lossy().contains('$')),
        };
        let arguments = words[at..]
            .iter()
            .take_while(|word| !is_operator(word))
            .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='))
            .map(|word| self.expand_home(word).to_string_lossy().into());
        Some(ParsedCommand {
            program: is_known.then_some(path),
            arguments: arguments.collect(),
        })
    }

    pub(super) fn expand_home(&self, word: &str) -> PathBuf {
        let below = HOME
            .iter()
            .find_map(|home| word.strip_prefix(home)?.strip_prefix(['/', '\\']));
        below.map_or(word.into(), |below| self.home.join(below))
    }

    /// Whether `program` is the executable that setup installs.
    pub fn is_copy(&self, program: &Path) -> bool {
        program.is_absolute() && resolve(program) == resolve(&self.executable)
    }

    /// Whether `present` does what `wanted` would. A spelling that leads to another program does not.
    pub fn is_equivalent(
        &self,
        present: Option<ParsedCommand>,
        wanted: Option<ParsedCommand>,
    ) -> bool {
        let Some((present, wanted)) = present.zip(wanted) else {
            return false;
        };
        let runs_this = |program: PathBuf| {
            let found = if program.is_absolute() {
                Some(program)
            } else {
                find_program("agent-mail")
            };
            found.is_some_and(|found| self.is_copy(&found) || invocation::is_this(&found))
        };
        let same_word = |(one, other): (&String, &String)| Path::new(one) == Path::new(other);
        present.arguments.len() == wanted.arguments.len()
            && present
                .arguments
                .iter()
                .zip(&wanted.arguments)
                .all(same_word)
            && present.program.is_none_or(runs_this)
    }
}
