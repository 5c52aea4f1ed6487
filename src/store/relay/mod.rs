//! The relay's tables: whether the mailbox is relayed, and how far the stream has been read.

mod homes;
mod inbound;
pub(super) mod log;
mod machines;
mod outbox;
mod sources;

use rusqlite::params;

pub use self::{
    homes::{Bid, Home, Residence},
    log::{LOG_DAYS, LogEntry},
    machines::MachineRow,
    sources::Source,
};
use super::tx::{maybe_text, queries, text};
use crate::mail::{
    change::{is_in_projects, owner},
    error::Result,
    message::Envelope,
};

queries!(Relay from relay);

/// A place in the stream. The server's time tells whether that number still stands for the same envelope.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub seq: i64,
    pub time: Option<i64>,
}

pub struct RelayState {
    /// In Unix microseconds. What left the stream before then was never this machine's to miss.
    pub joined: i64,
    pub position: Position,
    /// The highest number that the position has had in this stream.
    pub furthest: i64,
    /// The server's time of the latest envelope ever read. Reading up to it again rejects nothing anew.
    pub judged_time: i64,
    pub incoming: i64,
    /// Whether the stream has ever had a gap, and how many unread envelopes are known to have gone.
    pub had_gap: bool,
    pub missed: i64,
    /// When a gap or a lacking change was last noticed.
    pub missed_at: Option<i64>,
    /// Why the relay is not connected, if it is running.
    pub problem: Option<String>,
    /// The names of the members whose answers to a roll call hold up this machine's mail, with commas.
    pub waiting_for: Option<String>,
}

impl Relay<'_> {
    /// `joined` is when the relay was first set up, in Unix microseconds.
    pub fn add(&self, machine: &str, projects: &[String], joined: i64) -> Result<()> {
        let sql = "INSERT INTO relay (since) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM relay)";
        self.run(sql, [self.last_seq()?])?;
        self.run(
            "UPDATE relay SET joined = ?, projects = ?",
            params![joined, serde_json::json!(projects).to_string()],
        )?;
        let is_new = self.set_machine(Some(machine))?.is_none();
        if is_new {
            self.outbox().queue_since(joined)
        } else {
            Ok(())
        }
    }

    /// What has been read of the stream and the homes stay, so that a later relay knows of them. It may be given the
    /// keys to what this one has passed over. The log goes, since that relay may be another fleet's.
    pub fn remove(&self) -> Result<()> {
        self.connection
            .execute_batch("UPDATE relay SET position = 0, position_time = NULL WHERE missing_keys <> '{}';
             UPDATE relay SET projects = '[]', settings_folder = NULL, heartbeat = NULL, waiting_for = NULL, rejections = '{}', missing_keys = '{}';
             UPDATE events SET queued = NULL, change = NULL WHERE queued NOT NULL;
             UPDATE copies SET relay_rank = NULL, relay_number = NULL WHERE seq > (SELECT since FROM relay) AND relay_number NOT NULL;
             UPDATE relay_sources SET wanted = '[]'; UPDATE removed SET blank = NULL WHERE blank NOT NULL;
             DELETE FROM relay_log; DELETE FROM relay_early; DELETE FROM relay_untrusted; DELETE FROM machines; DELETE FROM remote_agents")?;
        self.set_machine(None).map(drop)
    }

    /// Gives the former name.
    fn set_machine(&self, machine: Option<&str>) -> Result<Option<String>> {
        self.run("UPDATE mailbox SET machine = ?", [machine])?;
        Ok(self.machine.replace(machine.map(Into::into)))
    }

    /// The mailbox's copy of the chosen projects, by which changes are queued. With none, all are relayed.
    pub fn projects(&self) -> Result<Vec<String>> {
        let json = self.first("SELECT projects FROM relay", [], |row| text(row, 0))?;
        Ok(json
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default())
    }

    /// Whether the mailbox is relayed, and the address is in one of the chosen projects.
    pub fn has_address(&self, address: &str) -> Result<bool> {
        Ok(self.machine().is_some() && is_in_projects(address, &self.projects()?))
    }

    /// Whether other machines share the message. Mail from before the relay is no other machine's to change.
    pub fn has_message(&self, message: &Envelope) -> Result<bool> {
        Ok(self.has_address(owner(&message.from, &message.to))?
            && message.seq > self.number("SELECT since FROM relay", [])?)
    }

    pub fn settings_folder(&self) -> Result<Option<String>> {
        Ok(self
            .first("SELECT settings_folder FROM relay", [], |row| {
                maybe_text(row, 0)
            })?
            .flatten())
    }

    pub fn put_settings_folder(&self, path: &str) -> Result<()> {
        self.run("UPDATE relay SET settings_folder = ?", [path])
            .map(drop)
    }

    pub fn state(&self) -> Result<RelayState> {
        let sql = "SELECT joined, position, position_time, furthest, judged_time, incoming, had_gap, missed, missed_at, problem,
                     waiting_for FROM relay";
        let state = self.first(sql, [], |row| {
            Ok(RelayState {
                joined: row.get(0)?,
                position: Position {
                    seq: row.get(1)?,
                    time: row.get(2)?,
                },
                furthest: row.get(3)?,
                judged_time: row.get(4)?,
                incoming: row.get(5)?,
                had_gap: row.get(6)?,
                missed: row.get(7)?,
                missed_at: row.get(8)?,
                problem: row.get(9)?,
                waiting_for: row.get(10)?,
            })
        })?;
        Ok(state.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub fn put_position(&self, Position { seq, time }: Position, incoming: i64) -> Result<()> {
        let sql =
            "UPDATE relay SET position = ?1, position_time = ?2, furthest = max(furthest, ?1),
                     judged_time = max(judged_time, ifnull(?2, 0)), incoming = ?3,
                     behind_since = iif(?3 > 0, ifnull(behind_since, ?4), NULL)";
        self.run(sql, params![seq, time, incoming, self.now_ms()])
            .map(drop)
    }

    pub fn forget_furthest(&self) -> Result<()> {
        self.run("UPDATE relay SET furthest = 0", []).map(drop)
    }

    /// `envelopes` is 0 where their number is not known.
    pub fn note_gap(&self, envelopes: i64) -> Result<()> {
        self.run(
            "UPDATE relay SET had_gap = 1, missed = missed + ?",
            [envelopes],
        )
        .map(drop)
    }

    pub fn note_missed(&self) -> Result<()> {
        self.run("UPDATE relay SET missed_at = ?", [self.now_ms()])
            .map(drop)
    }

    pub fn put_problem(&self, problem: Option<&str>) -> Result<()> {
        self.run("UPDATE relay SET problem = ?", [problem])
            .map(drop)
    }

    /// When the relay last found that the mailbox had been restored, and how many envelopes wait now.
    pub fn restored(&self) -> Result<Option<(i64, i64)>> {
        let sql = "SELECT restored_at, incoming FROM relay WHERE restored_at NOT NULL";
        self.first(sql, [], |row| row.try_into())
    }

    pub fn note_restored(&self) -> Result<()> {
        self.run("UPDATE relay SET restored_at = ?", [self.now_ms()])
            .map(drop)
    }

    pub fn put_waiting_for(&self, names: Option<String>) -> Result<()> {
        self.run("UPDATE relay SET waiting_for = ?", [names])
            .map(drop)
    }

    /// When this machine last sent a heartbeat, or 0.
    pub fn last_heartbeat(&self) -> Result<i64> {
        self.number("SELECT heartbeat FROM relay", [])
    }

    pub fn note_heartbeat_sent(&self) -> Result<()> {
        self.run("UPDATE relay SET heartbeat = ?", [self.now_ms()])
            .map(drop)
    }
}
