//! Finding set-ups whose executable is missing or old, and other programs of our name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Setup,
    change::Edit,
    files::{self, Files},
};
use crate::{
    cli::invocation::{self, find_program, path_word},
    mail::error::Result,
    mailbox::doctor::{Finding, Severity},
    runtimes::Runtime,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Checks the user's settings, this repository's, and those that `setup` remembers.
pub fn audit() -> Result<Vec<Finding>> {
    let mut findings = rivals();
    // With no home folder there are no settings.
    let Ok(user) = Setup::new(false, None) else { return Ok(findings) };
    let project = Setup::new(true, None)?;
    let (record, mut unparsed) = (Files::load(user.record_file()).ok(), BTreeMap::new());
    for runtime in Runtime::ALL {
        let mut seen = BTreeSet::new();
        for setup in [&user, &project] {
            let (changes, mut programs) = (setup.plan(runtime).changes, BTreeMap::new());
            for change in changes.iter().filter(|change| !seen.contains(&change.file)) {
                if !matches!(change.edit, Edit::Server(_) | Edit::Hook(_)) {
                    continue;
                }
                match files::value_at(&change.file, &change.path) {
                    Ok(present) => {
                        let named = named_programs(&change.edit, &present.unwrap_or_default(), runtime);
                        named
                            .into_iter()
                            .for_each(|program| _ = programs.entry(program).or_insert(change.file.clone()));
                    }
                    Err(cause) => _ = unparsed.insert(change.file.clone(), cause),
                }
            }
            seen.extend(changes.into_iter().map(|change| change.file));
            findings
                .extend(programs.iter().filter_map(|(program, file)| setup.judge(runtime, program, file)));
        }
        let remembered = record.as_ref().and_then(|files| files.first_of(runtime.name(), &seen));
        findings.extend(remembered.and_then(|file| project.judge(runtime, &user.executable, &file)));
    }
    findings.extend(unparsed.iter().map(|(file, cause)| {
        let problem =
            format!("{} cannot be checked, and its runtime may ignore it: {cause}.", file.display());
        Severity::Warning.finding("setup", problem, "Correct the file.")
    }));
    Ok(findings)
}

/// The programs named by what is `present` at the place where `edit` would go.
fn named_programs(edit: &Edit, present: &Value, runtime: Runtime) -> Vec<PathBuf> {
    match edit {
        Edit::Server(_) => {
            let command = &present["command"];
            command.as_str().or(command[0].as_str()).map(PathBuf::from).into_iter().collect()
        }
        Edit::Hook(_) => {
            let call = format!(" hook {}", runtime.name());
            let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
            let hooks = items(present)
                .into_iter()
                .flat_map(|group| items(&group["hooks"]).into_iter().chain([group]));
            let program = |hook: Value| {
                let words = shlex::split(hook["command"].as_str()?.split_once(&call)?.0)?;
                // Anything with more to it, or with something for a shell to expand, is the user's own work.
                let [word] = &words[..] else { return None };
                (word.contains("agent-mail") && !word.starts_with(['$', '~'])).then(|| word.into())
            };
            hooks.filter_map(program).collect()
        }
        _ => Vec::new(),
    }
}

impl Setup {
    fn judge(&self, runtime: Runtime, program: &Path, file: &Path) -> Option<Finding> {
        let found = match program.to_str() {
            Some(name) if program.components().count() == 1 => find_program(name),
            _ if program.is_relative() => return None,
            _ => program.is_file().then(|| program.into()),
        };
        // A repository's settings may be anyone's, so what they name is not run.
        let may_run = program == self.executable
            || (self.project.is_none() && program.file_stem().is_some_and(|name| name == "agent-mail"));
        let (severity, fault) = match found.map(|found| may_run.then(|| version(&found))) {
            None => (Severity::Error, "does not exist".into()),
            Some(Some(None)) => (Severity::Error, "does not start, or is another program".into()),
            Some(Some(Some(theirs))) if numbers(&theirs) < numbers(VERSION) => {
                (Severity::Warning, format!("is version {theirs}, older than this one ({VERSION})"))
            }
            _ => return None,
        };
        let command = invocation::unless_on_path().unwrap_or("agent-mail".into());
        let (place, flag) =
            if self.project.is_some() { (" in that repository", " --project") } else { ("", "") };
        let stray = if program == self.executable { "" } else { "Take that entry out of the file. " };
        Some(severity.finding(
            "setup",
            format!("{} runs {}, which {fault}.", file.display(), program.display()),
            format!("{stray}Run{place}: {command} setup {}{flag}", runtime.name()),
        ))
    }
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
}

fn version(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, start) = (command.spawn().ok()?, Instant::now());
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > Duration::from_secs(10) {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let mut line = [0; 100];
    let length = child.stdout?.read(&mut line).ok()?;
    Some(str::from_utf8(&line[..length]).ok()?.strip_prefix("agent-mail ")?.split_whitespace().next()?.into())
}

fn rivals() -> Vec<Finding> {
    let this = std::env::current_exe().unwrap_or_default();
    let is_copy =
        |found: &Path| fs::read(found).is_ok_and(|theirs| fs::read(&this).is_ok_and(|ours| ours == theirs));
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::new());
    for (rank, found) in invocation::find_programs("agent-mail").enumerate() {
        if !seen.insert(dunce::canonicalize(&found).ok()) || invocation::is_this(&found) || is_copy(&found) {
            continue;
        }
        let (severity, effect) = match rank {
            0 => (Severity::Warning, "is what agent-mail runs in a shell"),
            _ => (Severity::Info, "is later on PATH, so a shell with another PATH may run it"),
        };
        findings.push(severity.finding(
            "path",
            format!("{}, {}, {effect}.", found.display(), invocation::guess_at(&found)),
            format!(
                "Uninstall it (the Python tool's package is agent-mail-cli), or have agents run {}",
                path_word(&this)
            ),
        ));
    }
    findings
}
