//! Finding set-ups whose executable is missing or old, or that cannot work as they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Setup,
    change::servers,
    document::{self, Document},
    files::Files,
    hooks,
    links::resolve,
    other_programs::check_other_programs,
    record::Record,
};
use crate::{
    mail::error::Result,
    mailbox::upkeep::doctor::{Finding, Severity},
    process::invocation::{find_program, path_word},
    runtimes::{self, Runtime},
};

pub const LINK_CHECK: &str = "link";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Checks the user's settings, this repository's, and those that `setup` remembers. `mailbox` is the one that
/// commands use here.
pub fn audit(mailbox: &Path) -> Result<Vec<Finding>> {
    let mut findings = check_other_programs();
    // With no home folder there are no settings.
    let Ok(user) = Setup::new(false) else {
        return Ok(findings);
    };
    let project = Setup::new(true)?;
    let record = Files::load(&user).ok().map(|files| files.record);
    let mut unparsed = BTreeMap::new();
    for runtime in runtimes::ALL {
        let mut seen = BTreeSet::new();
        let mut hooks_off = Vec::new();
        for setup in [&user, &project] {
            let plan = setup.plan(runtime);
            let mut programs = BTreeMap::new();
            let mut is_set_up = false;
            // In the home folder, the repository's settings are the user's.
            let is_new_scope = plan
                .changes
                .iter()
                .all(|change| !seen.contains(&resolve(&change.file)));
            for change in plan
                .changes
                .iter()
                .filter(|change| seen.insert(resolve(&change.file)))
            {
                let file = &change.file;
                if file
                    .extension()
                    .is_some_and(|ending| ending == "js" || ending == "mjs")
                {
                    let mut written = record
                        .iter()
                        .flat_map(|record| record.files_of(runtime.name()));
                    if !file.exists() && written.any(|written| resolve(written) == resolve(file)) {
                        let problem = format!("{}, which setup wrote, is missing.", file.display());
                        findings.push(Severity::Warning.finding(
                            "setup",
                            problem,
                            setup.rerun(runtime),
                        ));
                    }
                    continue;
                }
                let text = document::read(file)
                    .ok()
                    .flatten()
                    .filter(|text| text.contains("agent-mail"));
                let Some(text) = text.filter(|_| document::is_settings(file)) else {
                    continue;
                };
                match document::parse(file, &text) {
                    Ok(document) => {
                        for program in setup.named_programs(&*document, runtime) {
                            is_set_up = true;
                            program
                                .into_iter()
                                .for_each(|program| _ = programs.entry(program).or_insert(file));
                        }
                    }
                    Err(cause) => _ = unparsed.insert(file.clone(), cause),
                }
            }
            findings.extend(
                programs
                    .iter()
                    .filter_map(|(program, file)| setup.check_program(runtime, program, file)),
            );
            findings.extend(
                record
                    .as_ref()
                    .filter(|_| is_set_up)
                    .and_then(|record| setup.check_sandbox_folder(runtime, record)),
            );
            let installed = record
                .as_ref()
                .and_then(|record| setup.as_installed(runtime, record));
            findings.extend(
                installed
                    .filter(|_| is_new_scope)
                    .and_then(|installed| installed.check_mailbox(runtime, mailbox)),
            );
            if let Some(untrusted) = plan.hooks_untrusted.filter(|_| is_set_up) {
                let problem = untrusted.problem(runtime.name());
                findings.push(Severity::Warning.finding("trust", problem, untrusted.fix));
            }
            for off in plan.hooks_off {
                if is_set_up && !hooks_off.contains(&off) {
                    findings.push(Severity::Warning.finding(
                        "setup",
                        off.problem(runtime.name()),
                        &off.fix,
                    ));
                    hooks_off.push(off);
                }
            }
        }
        let mut remembered = record
            .iter()
            .flat_map(|record| record.files_of(runtime.name()));
        let elsewhere = remembered.find(|file| file.exists() && !seen.contains(&resolve(file)));
        findings.extend(
            elsewhere.and_then(|file| project.check_program(runtime, &user.executable, file)),
        );
    }
    findings.extend(unparsed.iter().map(|(file, cause)| {
        let problem = format!(
            "{} cannot be checked, and its runtime may ignore it: {cause}.",
            file.display()
        );
        Severity::Warning.finding("setup", problem, "Correct the file.")
    }));
    Ok(findings)
}

impl Setup {
    /// The program of each of our hooks and servers, or None where only the runtime can tell.
    fn named_programs(
        &self,
        document: &dyn Document,
        runtime: &dyn Runtime,
    ) -> Vec<Option<PathBuf>> {
        let hooks = hooks::all(document)
            .into_iter()
            .filter_map(|hook| self.hook_call(&hook, runtime.name()));
        let servers = servers(document).into_iter().filter_map(|(_, server)| {
            match self.server_call(&server) {
                Some(call) => Some(call.program),
                None => server["command"]
                    .as_str()
                    .or(server["command"][0].as_str())
                    .map(|command| Some(command.into())),
            }
        });
        // However many ways the copy is spelt, it is one program with one finding.
        let normalize = |program: PathBuf| {
            if self.is_copy(&program) {
                self.executable.clone()
            } else {
                program
            }
        };
        hooks
            .map(|call| call.program)
            .chain(servers)
            .map(|program| program.map(normalize))
            .collect()
    }

    pub(super) fn check_program(
        &self,
        runtime: &dyn Runtime,
        program: &Path,
        file: &Path,
    ) -> Option<Finding> {
        let found = match program.to_str() {
            Some(name) if program.components().count() == 1 => find_program(name),
            _ if program.is_relative() => return None,
            _ => program.is_file().then(|| program.into()),
        };
        // A repository's settings may be anyone's, so what they name is not run.
        let may_run = program == self.executable
            || (self.project.is_none()
                && program.file_stem().is_some_and(|name| name == "agent-mail"));
        let (severity, fault) = match found.map(|found| may_run.then(|| version(&found))) {
            None => (Severity::Error, "does not exist".into()),
            Some(Some(None)) => (
                Severity::Error,
                "does not start, or is another program".into(),
            ),
            Some(Some(Some(theirs))) if version_numbers(&theirs) < version_numbers(VERSION) => (
                Severity::Warning,
                format!("is version {theirs}, older than this one ({VERSION})"),
            ),
            _ => return None,
        };
        let stray = if program == self.executable {
            ""
        } else {
            "Take that entry out of the file. "
        };
        Some(severity.finding(
            "setup",
            format!(
                "{} runs {}, which {fault}.",
                file.display(),
                program.display()
            ),
            format!("{stray}{}", self.rerun(runtime)),
        ))
    }

    /// A finding if `runtime` cannot use its mailbox, or if that is not the one that `commands` use.
    pub(super) fn check_mailbox(&self, runtime: &dyn Runtime, commands: &Path) -> Option<Finding> {
        let own = self.mailbox();
        let name = runtime.name();
        let rerun = self.command(runtime);
        if own.is_symlink() {
            let problem = format!(
                "{name} refuses its mailbox, because {} is a symbolic link.",
                own.display()
            );
            let fix = format!(
                "If you made that link, run: {rerun} --db {}. Otherwise remove it.",
                path_word(&resolve(own))
            );
            return Some(Severity::Error.finding(LINK_CHECK, problem, fix));
        }
        (resolve(own) != resolve(commands)).then(|| {
            let problem = format!(
                "{name} is set up for the mailbox {}, and sees none of the mail in this one.",
                own.display()
            );
            let fix = format!(
                "Set AGENT_MAIL_DB to that path, or run: {rerun} --db {}",
                path_word(commands)
            );
            Severity::Warning.finding("setup", problem, fix)
        })
    }

    /// A finding if the mailbox's folder is open to the sandbox of `runtime`, and holds more than the mailbox.
    fn check_sandbox_folder(&self, runtime: &dyn Runtime, record: &Record) -> Option<Finding> {
        let setup = self.as_installed(runtime, record)?;
        let folder = setup.mailbox_folder();
        let cause = setup.why_not_to_open()?;
        let is_folder = |entry: &Value| {
            entry
                .as_str()
                .is_some_and(|listed| resolve(listed.as_ref()) == folder)
        };
        let changes = setup.plan(runtime).changes;
        let file = changes
            .iter()
            .map(|change| &change.file)
            .find(|file| record.entries_in(file).any(is_folder))?;
        let problem = format!(
            "{} lets sandboxed commands write {}, although {cause}.",
            file.display(),
            folder.display()
        );
        Some(Severity::Warning.finding("setup", problem, self.rerun(runtime)))
    }

    fn rerun(&self, runtime: &dyn Runtime) -> String {
        format!(
            "Run{}: {}",
            if self.project.is_some() {
                " in that repository"
            } else {
                ""
            },
            self.command(runtime)
        )
    }
}

fn version_numbers(version: &str) -> Vec<u32> {
    version
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
        .collect()
}

fn version(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command
        .arg("--version")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let start = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > Duration::from_secs(10) {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let mut line = [0; 100];
    let length = child.stdout?.read(&mut line).ok()?;
    Some(
        str::from_utf8(&line[..length])
            .ok()?
            .strip_prefix("agent-mail ")?
            .split_whitespace()
            .next()?
            .into(),
    )
}
