//! How the relay stands, for `relay status`, `doctor` and `view`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    Keyring,
    fleet::{self, roll_call::about_waiting},
    settings::{Folder, INIT, Settings, check_unserved},
};
use crate::{
    mail::{change::Signer, error::Result, text::clip},
    mailbox::{
        Mailbox,
        sync::{
            files::FilesReport,
            relay::{LOG_DAYS, RelayReport},
        },
        upkeep::doctor::{Finding, Severity, exposure},
    },
    platform::local_time::stamp_millis,
};

/// These start the two problems that a relay can have while it is connected.
pub(super) const STORE_FULL: &str = "The server's store is full, so mail from here queues";
pub(super) const NO_MEMBER_HERE: &str =
    "This server has no sign of another member, so mail from here queues";

/// The problem that some changes were asked for too late, and its fix.
pub(super) fn lost() -> [String; 2] {
    [
        format!(
            "Mail may be missing here: it was sent over {LOG_DAYS} days ago, and its machine can no longer send it again."
        ),
        "On a machine that has the mail run `agent-mail export`, and import that here.".into(),
    ]
}

pub struct Status {
    settings: Option<Settings>,
    own: Option<Signer>,
    /// The members that have yet to answer this machine's roll call.
    waiting_for: Vec<String>,
    report: Option<RelayReport>,
    is_running: bool,
    secrets: Vec<PathBuf>,
    /// Why `relay init` would be refused from here.
    refusal: Option<String>,
}

impl Status {
    /// Reads the relay's state for `mailbox`, without changing anything.
    pub fn of(mailbox: &Mailbox) -> Result<Self> {
        let folder = Folder::find().ok();
        let settings = folder.as_ref().map(Folder::try_load).transpose()?.flatten();
        let settings = settings.filter(|settings| settings.serves(mailbox.path()));
        let refusal = settings
            .is_none()
            .then(|| check_unserved(mailbox, false).err())
            .flatten();
        let folder = folder.filter(|_| settings.is_some());
        let keyring = folder
            .as_ref()
            .zip(settings.as_ref())
            .and_then(|(folder, settings)| folder.keyring(settings).ok());
        Ok(Self {
            waiting_for: keyring.iter().flat_map(Keyring::waiting_for).collect(),
            own: keyring.map(|keyring| keyring.own),
            report: mailbox
                .relay_report(&settings.as_ref().map(Settings::signers).unwrap_or_default())?,
            is_running: folder.as_ref().is_some_and(Folder::is_running),
            secrets: folder.iter().flat_map(Folder::secrets).collect(),
            refusal: refusal.map(|error| error.to_string()),
            settings,
        })
    }

    fn problem(&self) -> Option<&str> {
        self.report
            .as_ref()
            .filter(|_| self.is_running)?
            .state
            .problem
            .as_deref()
    }

    fn problem_is(&self, start: &str) -> bool {
        self.problem()
            .is_some_and(|problem| problem.starts_with(start))
    }

    fn is_connected(&self) -> bool {
        self.is_running
            && (self.problem().is_none()
                || self.problem_is(STORE_FULL)
                || self.problem_is(NO_MEMBER_HERE))
    }

    fn is_removed(&self) -> bool {
        let both = self.settings.as_ref().zip(self.own.as_ref());
        both.is_some_and(|(settings, own)| settings.members.is_removed(&own.key))
    }

    /// The problem that a roll call is open, and its fix.
    fn about_waiting(&self) -> Option<(String, String)> {
        let members = &self.settings.as_ref()?.members;
        (!self.waiting_for.is_empty()).then(|| about_waiting(&self.waiting_for, members))
    }

    /// What keeps mail from crossing, in a few words.
    pub fn alarm(&self) -> Option<String> {
        if self.is_connected() && !self.problem_is(STORE_FULL) && !self.waiting_for.is_empty() {
            return Some(format!(
                "relay waits for {}",
                clip(&self.waiting_for.join(", "))
            ));
        }
        let alarm = match (&self.settings, &self.report) {
            (None, None) => None,
            _ if !self.is_running => Some("relay stopped"),
            (Some(settings), _) if !settings.paired.is_empty() => Some("relay needs an invitation"),
            _ if self.problem_is(STORE_FULL) => Some("relay server full"),
            _ if self.problem_is(NO_MEMBER_HERE) => Some("relay finds no member"),
            _ if self.problem().is_some() => Some("relay offline"),
            (_, report) => report
                .as_ref()
                .filter(|report| report.has_missed_lately)
                .map(|_| "relay missed mail"),
        };
        alarm.map(Into::into)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        let run = "Run: agent-mail relay run";
        let mut warn = |problem: String, fix: &str| {
            found.push(Severity::Warning.finding("relay", problem, fix))
        };
        match (&self.settings, &self.report) {
            (None, None) => {}
            (None, Some(report)) => warn(
                format!(
                    "The mailbox queues mail as the machine {}, but this user has no relay for it.",
                    report.machine
                ),
                self.refusal.as_ref().unwrap_or(&format!(
                    "Run `{INIT}`, or to stop queueing: agent-mail relay remove"
                )),
            ),
            (Some(_), None) => warn(
                "The mailbox was replaced, and queues nothing for the relay.".into(),
                run,
            ),
            (_, Some(report)) if !self.is_running => {
                warn(
                    format!(
                        "The relay is not running, and its backlog is {}.",
                        report.backlog
                    ),
                    run,
                );
            }
            _ => {}
        }
        if let Some(Err(error)) = self
            .settings
            .as_ref()
            .map(|settings| settings.server.check_secrecy())
        {
            let error = error.to_string();
            let (cause, fix) = error.split_once(". ").unwrap_or((&error, ""));
            warn(format!("{cause}."), fix);
        }
        match self.problem() {
            Some(problem) if self.is_connected() => {
                let (cause, fix) = problem.split_once(". ").unwrap_or((problem, ""));
                warn(format!("{cause}."), fix);
            }
            Some(problem) => warn(
                format!("The relay is not connected: {problem}."),
                "Start the server, or correct its address: agent-mail relay init --url URL",
            ),
            None => {}
        }
        if let Some((problem, fix)) = self.about_waiting() {
            warn(problem, &fix);
        }
        match self
            .report
            .as_ref()
            .filter(|report| report.has_missed_lately)
        {
            Some(report) if report.has_lost => {
                let [problem, fix] = lost();
                warn(problem, &fix);
            }
            Some(_) if self.is_removed() => {}
            Some(report) => warn(
                format!(
                    "Some mail from {} has not come, and the relay has asked for it again.",
                    report.incomplete.join(", ")
                ),
                "It comes once `agent-mail relay run` is running there, or on another member that has it.",
            ),
            None => {}
        }
        if let (Some(own), Some(settings), Some(report)) = (&self.own, &self.settings, &self.report)
        {
            for (problem, fix) in
                fleet::warnings::warnings(own, settings, report, self.is_connected())
            {
                warn(problem, &fix);
            }
        }
        found.extend(
            self.secrets
                .iter()
                .filter_map(|file| exposure("relay", file)),
        );
        found
    }

    pub fn shown(&self) -> ShownStatus<'_> {
        let findings = self.findings().into_iter();
        ShownStatus {
            connection: match self.problem() {
                _ if !self.is_running => "stopped",
                Some(_) if !self.is_connected() => "disconnected",
                _ => "connected",
            },
            error: self.problem().map(Into::into).or_else(|| {
                let (problem, fix) = self.about_waiting().filter(|_| self.is_running)?;
                Some(format!("{problem} {fix}"))
            }),
            waiting_for: &self.waiting_for,
            traffic: self.report.as_ref().map(Traffic::new),
            warnings: findings
                .map(|finding| format!("{} {}", finding.problem, finding.fix))
                .collect(),
        }
    }
}

/// The line that `relay run` prints whenever it has connected.
#[derive(Serialize, JsonSchema)]
pub struct Connected {
    connection: &'static str,
    url: String,
}

impl Connected {
    pub fn to(url: String) -> Self {
        Self {
            connection: "connected",
            url,
        }
    }
}

/// The keys of `relay status` that follow the settings.
#[derive(Serialize, JsonSchema)]
pub struct ShownStatus<'a> {
    connection: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waiting_for: &'a [String],
    /// None if the mailbox queues nothing for the relay.
    #[serde(flatten)]
    traffic: Option<Traffic<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Traffic<'a> {
    backlog: i64,
    incoming: i64,
    /// How many envelopes were rejected for each reason.
    rejected: Map<String, Value>,
    kept: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    untrusted: Vec<Untrusted<'a>>,
    machines: Vec<Machine<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Value")]
    files: Option<&'a FilesReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missed: Option<Missed<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Untrusted<'a> {
    name: &'a str,
    public_key: &'a str,
    kept: i64,
}

#[derive(Serialize, JsonSchema)]
struct Machine<'a> {
    name: &'a str,
    last_heard: Option<String>,
    trusts_us: Option<bool>,
    version: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Missed<'a> {
    envelopes: i64,
    from: &'a [String],
    noticed_at: String,
}

impl<'a> Traffic<'a> {
    fn new(report: &'a RelayReport) -> Self {
        let rejected = report.rejected.iter();
        let untrusted = report.strangers.iter().map(|(signer, kept)| Untrusted {
            name: &signer.machine,
            public_key: &signer.key,
            kept: *kept,
        });
        let machines = report.machines.iter().map(|machine| Machine {
            name: &machine.name,
            last_heard: machine.last_heard.map(stamp_millis),
            trusts_us: machine.trusts_us,
            version: machine.version.as_deref(),
        });
        Self {
            backlog: report.backlog,
            incoming: report.state.incoming,
            rejected: rejected
                .map(|(why, count)| (why.name().into(), (*count).into()))
                .collect(),
            kept: report.kept,
            untrusted: untrusted.collect(),
            machines: machines.collect(),
            files: report.files.as_ref(),
            missed: report
                .state
                .missed_at
                .filter(|_| report.state.had_gap || !report.incomplete.is_empty())
                .map(|at| Missed {
                    envelopes: report.state.missed,
                    from: &report.incomplete,
                    noticed_at: stamp_millis(at),
                }),
        }
    }
}
