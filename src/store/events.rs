//! The one ordered log of what has happened. An entry is written with its change, and holds no subject or body.

use rusqlite::params;

use super::tx::queries;
use crate::mail::{
    error::Result,
    event::EventKind,
    message::{Envelope, Seq},
};

const KEPT_FOR_MS: i64 = 30 * 24 * 60 * 60 * 1000;
/// Each time that this many entries have been written, up to twice as many old ones are dropped.
const TRIM_EVERY: i64 = 256;

queries!(Events from events);

/// An entry's place in the log. A number is never reused, since the newest entry is never dropped.
pub type EventNumber = i64;

/// An entry that `log` shows.
pub struct MailEvent {
    pub number: EventNumber,
    /// In Unix milliseconds.
    pub at: i64,
    pub seq: Seq,
    /// Otherwise it is the message's arrival.
    pub is_withdrawal: bool,
}

impl Events<'_> {
    /// `about` is the number and the id of a message.
    pub fn record(&self, kind: EventKind, agent: &str, about: Option<(Seq, &str)>) -> Result<()> {
        self.record_queued(kind, Some(agent), about, None, None)
    }

    pub(super) fn record_about(
        &self,
        kind: EventKind,
        agent: &str,
        message: &Envelope,
    ) -> Result<()> {
        self.record(kind, agent, Some((message.seq, &message.id)))
    }

    /// `queued` and `change` are the outbox's.
    pub(super) fn record_queued(
        &self,
        kind: EventKind,
        agent: Option<&str>,
        about: Option<(Seq, &str)>,
        queued: Option<i64>,
        change: Option<String>,
    ) -> Result<()> {
        let (seq, id) = about.unzip();
        let values = params![self.now_ms(), kind.name(), agent, seq, id, queued, change];
        self.run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )?;
        if self.connection.last_insert_rowid() % TRIM_EVERY == 0 {
            self.trim(2 * TRIM_EVERY)?;
        }
        Ok(())
    }

    /// Drops those of the first `limit` entries that are old and have been published, and gives how many that was.
    pub(super) fn trim(&self, limit: i64) -> Result<usize> {
        let sql = "DELETE FROM events WHERE n < min((SELECT min(n) FROM events) + ?, (SELECT max(n) FROM events))
                     AND at < ? AND queued ISNULL";
        self.run(sql, [limit, self.now_ms() - KEPT_FOR_MS])
    }

    pub fn last(&self) -> Result<EventNumber> {
        self.number("SELECT max(n) FROM events", [])
    }

    /// The next `limit` arrivals and withdrawals.
    pub fn mail_after(&self, after: EventNumber, limit: i64) -> Result<Vec<MailEvent>> {
        let sql = "SELECT n, at, message, kind = 'withdrawn' FROM events
                   WHERE n > ? AND kind IN ('message', 'withdrawn') AND message NOT NULL ORDER BY n LIMIT +?";
        self.all(sql, [after, limit], |row| {
            let (number, at, seq, is_withdrawal) = row.try_into()?;
            Ok(MailEvent {
                number,
                at,
                seq,
                is_withdrawal,
            })
        })
    }
}
