//! How the relay stands, for `relay status`, `doctor` and `view`.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::{
    fleet,
    settings::{Folder, INIT, Settings, check_unserved},
};
use crate::{
    mail::{change::Signer, error::Result},
    mailbox::{
        Mailbox,
        sync::{machines::MachineReport, relay::RelayReport},
        upkeep::doctor::{Finding, Severity, exposure},
    },
    platform::local_time::stamp_millis,
    process::output::without_empty,
};

pub(super) const MISSED: &str = "Mail may be missing here: this machine fell behind the stream's retention, or envelopes \
    were lost or rejected.";
/// These start the two problems that a relay can have while it is connected.
pub(super) const STORE_FULL: &str = "The server's store is full, so mail from here queues";
pub(super) const NO_MEMBER_HERE: &str =
    "This server has no sign of another member, so mail from here queues";
const RECOVER: &str =
    "On a machine that has the mail run `agent-mail export`, and import that here.";

pub struct Status {
    settings: Option<Settings>,
    own: Option<Signer>,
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
            .and_then(|(folder, it)| folder.keyring(it).ok());
        Ok(Self {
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

    /// What keeps mail from crossing, in a few words.
    pub fn alarm(&self) -> Option<&'static str> {
        match (&self.settings, &self.report) {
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
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let (mut found, run) = (Vec::new(), "Run: agent-mail relay run");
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
        if self
            .report
            .as_ref()
            .is_some_and(|report| report.has_missed_lately)
        {
            warn(MISSED.into(), RECOVER);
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

    /// The keys of `relay status` that follow the settings.
    pub fn describe(&self) -> Value {
        let connection = match self.problem() {
            _ if !self.is_running => "stopped",
            Some(_) if !self.is_connected() => "disconnected",
            _ => "connected",
        };
        let warnings: Vec<_> = self
            .findings()
            .iter()
            .map(|it| format!("{} {}", it.problem, it.fix))
            .collect();
        let Some(report) = &self.report else {
            return json!({ "connection": connection, "warnings": warnings });
        };
        let rejected: Map<_, _> = report
            .rejected
            .iter()
            .map(|(why, count)| (why.name().into(), json!(count)))
            .collect();
        let untrusted = |(it, kept): &(Signer, i64)| json!({ "name": it.machine, "public_key": it.key, "kept": kept });
        let missed = report.state.missed_at.map(|at| {
            json!({ "envelopes": report.state.missed, "from": report.incomplete, "noticed_at": stamp_millis(at) })
        });
        let machine = |it: &MachineReport| {
            json!({
                "name": it.name, "last_heard": it.last_heard.map(stamp_millis), "trusts_us": it.trusts_us, "version": it.version,
            })
        };
        let answer = json!({
            "connection": connection, "error": self.problem(), "backlog": report.backlog, "incoming": report.state.incoming,
            "rejected": rejected, "kept": report.kept, "untrusted": report.strangers.iter().map(untrusted).collect::<Value>(),
            "machines": report.machines.iter().map(machine).collect::<Value>(), "files": report.files, "missed": missed, "warnings": warnings,
        });
        without_empty(
            answer,
            &["error", "untrusted", "files", "missed", "warnings"],
        )
    }
}
