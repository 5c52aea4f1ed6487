//! Examining the mailbox and its surroundings, and repairing what can be derived again.

use std::{
    collections::BTreeSet, panic::resume_unwind, path::Path, sync::mpsc, thread, time::Duration,
};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::{
        address::{Address, is_address, is_person},
        agent_state::StateReport,
        copy::State,
        error::{Error, Result},
        text::{clip, nearest, shell_word},
        token,
    },
    mailbox::{
        Mailbox,
        team::state::{AgentState, state_of},
    },
    platform::wake,
    store::{
        FORMAT, MailboxFile, ReadOnlyConnection, Tx,
        agents::Scope,
        attachments::folder::{Folder, Obstacle},
        health::Miscounts,
    },
};

const FIX: &str = "Run: agent-mail doctor --fix";
const MAX_STRANDED: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something does not work, or gives wrong answers.
    Error,
    Warning,
    Info,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub problem: String,
    pub fix: String,
}

/// What the integrity check and the recount have said of the file. Both are slow, so one run of `doctor` passes
/// the verdict on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Integrity {
    #[default]
    Unchecked,
    Damaged,
    Sound,
    /// Sound, of today's format, and with nothing wrong in what is derived.
    Faultless,
}

impl Integrity {
    fn is_sound(self) -> bool {
        matches!(self, Self::Sound | Self::Faultless)
    }
}

impl Severity {
    pub fn finding(
        self,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        Finding {
            check,
            severity: self,
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

impl Mailbox {
    /// Finds what is wrong with the mailbox, without creating, migrating or changing its file.
    pub fn examine(&self, integrity: &mut Integrity) -> Result<Vec<Finding>> {
        if let Some((cause, remedy)) = self.store.path().shared_disk() {
            return Ok(vec![Severity::Error.finding(
                "file_system",
                format!("The mailbox is refused: {cause}."),
                remedy,
            )]);
        }
        let mut findings = Vec::new();
        let examined =
            ReadOnlyConnection::open(self.store.path()).and_then(|read_only| match read_only {
                Some(read_only) => {
                    let examine = |tx: &Tx, format| {
                        thread::scope(|scope| {
                            // The recount takes half as long as the integrity check, so it runs beside that.
                            let path = self.store.path();
                            let is_due = format == FORMAT && *integrity != Integrity::Faultless;
                            let recount = is_due.then(|| scope.spawn(move || recount(path)));
                            let is_sound = examine_file(tx, format, integrity, &mut findings)?;
                            let recount = recount.filter(|_| is_sound).map(|thread| {
                                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
                            });
                            findings.extend(recount.transpose()?.into_iter().flatten());
                            if findings.is_empty() {
                                *integrity = Integrity::Faultless;
                            }
                            Ok(is_sound)
                        })
                    };
                    if read_only.read_as_it_is(examine)? {
                        findings
                            .extend(self.inspect_if_upgraded(stranded_mail)?.unwrap_or_default());
                        findings.extend(
                            self.inspect_if_upgraded(stranded_tasks)?
                                .unwrap_or_default(),
                        );
                    }
                    Ok(())
                }
                None => {
                    let fix =
                        "The first send creates it. If you expected one, check AGENT_MAIL_DB.";
                    findings.push(Severity::Info.finding("file", "There is no mailbox yet.", fix));
                    Ok(())
                }
            });
        match examined {
            Ok(()) => {}
            Err(Error::Storage { cause, remedy, .. }) => {
                findings.push(Severity::Error.finding(
                    "file",
                    format!("The mailbox is unusable: {cause}."),
                    remedy,
                ));
            }
            Err(Error::NewerFormat { format, .. }) => {
                let problem =
                    format!("The mailbox has format {format}, which needs a newer agent-mail.");
                findings.push(Severity::Error.finding("format", problem, "Upgrade agent-mail."));
            }
            Err(other) => return Err(other),
        }
        findings.extend(permissions(self.path()));
        if let Some(Obstacle { problem, fix }) =
            Folder::of_mailbox(self.store.path().real()).obstacle()
        {
            let problem = format!("Attachments show as missing: {problem}.");
            findings.push(Severity::Error.finding("attachments", problem, fix));
        }
        findings.extend(self.store.path().exposed_files().first().map(|file| {
            Severity::Warning.finding(
                "permissions",
                format!("Other users may read or write {}.", file.display()),
                FIX,
            )
        }));
        if self.path().is_file() {
            findings.extend(self.check_waking()?);
        }
        Ok(findings)
    }

    /// Rebuilds what can be derived. Gives false if the file is absent, of a later format, or too
    /// damaged to be written to safely.
    pub fn repair(&self, integrity: &mut Integrity) -> Result<bool> {
        let look = |tx: &Tx, format| {
            let is_whole = format == 0 || tx.knows_table("messages")?;
            let is_sound = match *integrity {
                Integrity::Unchecked => tx.health().damage()?.is_empty(),
                known => known.is_sound(),
            };
            Ok(is_whole.then_some(is_sound))
        };
        let state = ReadOnlyConnection::open(self.store.path())
            .and_then(|file| file.map_or(Ok(None), |file| file.read_as_it_is(look)));
        match state {
            Err(error) if error.retryable() => Err(error),
            Ok(Some(is_sound)) if is_sound || self.store.reindex(|| self.veto())? => {
                self.make_private()?;
                // `reindex` has checked its own work, and the rest is SQLite writing to a sound file.
                if !integrity.is_sound() {
                    *integrity = Integrity::Sound;
                }
                self.store.repair(|| self.veto()).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn check_waking(&self) -> Result<Option<Finding>> {
        let (agent, (ring, rings)) = (
            Address::parse(&format!("doctor:{}", token::random()))?,
            mpsc::channel(),
        );
        let subscription = wake::subscribe(
            self.bells(),
            &agent,
            Box::new(move || ring.send(()).unwrap_or_default()),
        );
        self.ring(&agent);
        let works = subscription.is_some() && rings.recv_timeout(Duration::from_secs(2)).is_ok();
        let folder = self.bells().display();
        Ok((!works).then(|| {
            Severity::Warning.finding(
                "wake",
                format!("A test ring through {folder} did not arrive, so waits notice mail only by polling."),
                format!("Remove {folder}, and check that its parent is writable and on a local disk."),
            )
        }))
    }
}

/// Gives false if the file is in no state to be asked about its agents.
fn examine_file(
    tx: &Tx,
    format: i64,
    integrity: &mut Integrity,
    findings: &mut Vec<Finding>,
) -> Result<bool> {
    tx.cache_much()?;
    let damage = if integrity.is_sound() {
        Vec::new()
    } else {
        tx.health().damage()?
    };
    *integrity = if damage.is_empty() {
        Integrity::Sound
    } else {
        Integrity::Damaged
    };
    if !damage.is_empty() {
        findings.push(Severity::Error.finding(
            "integrity",
            format!(
                "The file is damaged: {}.",
                clip(&damage.join("; ").replace('\n', " "))
            ),
            "Stop the agents, copy the file, and run: agent-mail doctor --fix. That mends indexes; if this stays, \
             restore a backup or salvage the file with the sqlite3 shell's .recover command.",
        ));
        return Ok(false);
    }
    if format < FORMAT {
        let problem = match format {
            0 => "The file is empty or in the Python tool's format.".into(),
            _ => format!("The file has format {format}, from an earlier agent-mail."),
        };
        findings.push(Severity::Info.finding(
            "format",
            problem,
            "The first use upgrades it, as does --fix.",
        ));
        return Ok(false);
    }
    let drift = tx.health().drift(format)?;
    if !drift.is_empty() {
        let names: Vec<_> = drift
            .iter()
            .map(|object| format!("{} {}", object.kind, object.name))
            .collect();
        let fix = if tx.knows_table("messages")? {
            FIX
        } else {
            "The mail itself is gone: restore a backup."
        };
        findings.push(Severity::Error.finding(
            "format",
            format!("Missing or changed: {}.", names.join(", ")),
            fix,
        ));
        if drift.iter().any(|object| object.kind != "trigger") {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Compares what is derived with the mail, on a connection of its own.
fn recount(path: &MailboxFile) -> Result<Vec<Finding>> {
    let findings = ReadOnlyConnection::open(path)?
        .map(|file| file.read_as_it_is(|tx, _| miscounts(tx)))
        .transpose()?;
    Ok(findings.unwrap_or_default())
}

fn miscounts(tx: &Tx) -> Result<Vec<Finding>> {
    let Miscounts {
        copies,
        counters,
        gaps,
        watches,
        tasks,
    } = tx.health().miscounts()?;
    let mut findings = Vec::new();
    if copies + counters + gaps + watches > 0 {
        let problem = format!(
            "Answers may be wrong: a recount differs in {copies} message states, {counters} counters, \
             {watches} watches and {gaps} agents' broadcasts."
        );
        findings.push(Severity::Error.finding("counters", problem, FIX));
    }
    if tasks > 0 {
        let problem = format!("Records of tasks disagree with the mail ({tasks} in all).");
        findings.push(Severity::Error.finding("tasks", problem, FIX));
    }
    Ok(findings)
}

/// Describes the agent and gives the fix, if in its state nobody will see its mail.
fn absence(agent: &str, report: &StateReport) -> Option<(String, String)> {
    let state = report.state.name();
    let name = shell_word(agent);
    let fix = match report.state {
        AgentState::Working | AgentState::Idle | AgentState::Unknown => return None,
        AgentState::Blocked => "Look at its conversation, which needs a person.".into(),
        AgentState::Away => {
            format!("Mail will not wake it, so tell it to run: agent-mail read {name}")
        }
        AgentState::Gone | AgentState::Retired => start_or_resend(agent),
    };
    Some((
        report.reason.map_or(format!("is {state}"), |reason| {
            format!("is {state} ({reason})")
        }),
        fix,
    ))
}

/// As `absence`, for an address that is not among the `known` ones.
fn disuse(agent: &str, known: &[String]) -> (String, String) {
    let meant =
        nearest(agent, known.iter().map(String::as_str)).map(|name| format!("Was {name} meant? "));
    (
        "nobody has used".into(),
        meant.unwrap_or_default() + &start_or_resend(agent),
    )
}

fn start_or_resend(agent: &str) -> String {
    match is_address(agent) {
        true => format!(
            "Start that agent, or resend the mail and delete it here. To see it: agent-mail list {agent}"
        ),
        false => {
            "That is no valid address, so resend the mail. To find it: agent-mail export".into()
        }
    }
}

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into()
}

fn permissions(file: &Path) -> Vec<Finding> {
    let folder = file.ancestors().skip(1).find(|folder| folder.exists());
    let locked = [Some(file), folder]
        .into_iter()
        .flatten()
        .filter(|path| path.exists() && !is_writable(path));
    locked
        .map(|path| {
            let command = if cfg!(windows) {
                "attrib -R"
            } else {
                "chmod u+w"
            };
            let fix = format!(
                "Add it to the sandbox's writable paths, or run: {command} {}",
                word(path)
            );
            Severity::Error.finding(
                "permissions",
                format!("{} is not writable.", path.display()),
                fix,
            )
        })
        .collect()
}

/// A warning under `check`, if other users may open the file.
pub fn exposure(check: &'static str, file: &Path) -> Option<Finding> {
    is_open_to_others(file).then(|| {
        let problem = format!("Other users may read or write {}.", file.display());
        Severity::Warning.finding(check, problem, format!("Run: chmod 600 {}", word(file)))
    })
}

#[cfg(unix)]
fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(not(unix))]
fn is_writable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_dir() || !file.permissions().readonly())
}

#[cfg(unix)]
fn is_open_to_others(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| {
        file.is_file() && std::os::unix::fs::MetadataExt::mode(&file) & 0o066 != 0
    })
}

#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> bool {
    false
}

/// Finds unread mail that nobody will see as things stand.
fn stranded_mail(tx: &Tx) -> Result<Vec<Finding>> {
    let known = tx.agents().known(Scope::All)?;
    let mut findings = Vec::new();
    let mut more = 0;
    for agent in tx.agents().known_or_addressed(Scope::All)? {
        let waiting = tx.inbox(&agent)?.addressed().count(State::is_unread);
        if waiting == 0 || is_person(&agent) {
            continue;
        }
        let absence = absence(&agent, &state_of(tx, &agent)?);
        if absence.is_none() && known.binary_search(&agent).is_ok() {
            continue;
        }
        if findings.len() == MAX_STRANDED {
            more += 1;
            continue;
        }
        let (which, fix) = absence.unwrap_or_else(|| disuse(&agent, &known));
        let plural = if waiting == 1 {
            "message waits"
        } else {
            "messages wait"
        };
        let problem = format!("{waiting} {plural} for {}, which {which}.", clip(&agent));
        findings.push(Severity::Warning.finding("stranded_mail", problem, fix));
    }
    if more > 0 {
        let problem = format!("Mail waits for {more} more addresses at which nobody will see it.");
        findings.push(Severity::Warning.finding(
            "stranded_mail",
            problem,
            "To list all: agent-mail who --all",
        ));
    }
    Ok(findings)
}

/// Finds open tasks whose recipient has left.
fn stranded_tasks(tx: &Tx) -> Result<Vec<Finding>> {
    let recipients = BTreeSet::from_iter(
        tx.tasks()
            .pairs(None, usize::MAX)?
            .into_iter()
            .map(|pair| pair.recipient),
    );
    let mut findings = Vec::new();
    for agent in recipients {
        let state = state_of(tx, &agent)?.state;
        if state.has_left() && findings.len() < MAX_STRANDED {
            let count = tx.tasks().count_open(&agent)?;
            let plural = if count == 1 {
                "task waits"
            } else {
                "tasks wait"
            };
            let problem = format!(
                "{count} open {plural} for {}, which is {}.",
                clip(&agent),
                state.name()
            );
            let fix = format!(
                "Start that agent, or have each sender reassign or cancel. To see them: agent-mail tasks --to {}",
                shell_word(&agent)
            );
            findings.push(Severity::Warning.finding("stranded_tasks", problem, fix));
        }
    }
    Ok(findings)
}
