//! Rows of `relay_log`: the changes of every machine, kept so that they can be published again.
//!
//! It holds nobody's words. A message and a consumer's reason are read from the mailbox when they are needed, so
//! deleting mail deletes them.

use rusqlite::params;

use super::{machines::MachineRow, sources::Source};
use crate::{
    mail::{
        change::{Batch, Change, Numbered, OWN_KEY},
        error::Result,
        ranges::{Range, Ranges},
    },
    store::tx::{maybe_text, queries, text},
};

/// For how long a machine can give a change again.
pub const LOG_DAYS: i64 = 90;
pub(in crate::store) const LOG_MS: i64 = LOG_DAYS * 24 * 60 * 60 * 1000;

const TICK: &str = r#"{"kind":"tick"}"#;

queries!(RelayLog from relay_log);

/// An entry vouches that its machine made no other change above `after` and up to `n`. So the entries that follow
/// each other make a whole batch, and a hole in the log shows.
pub struct LogEntry {
    pub n: i64,
    pub after: i64,
    /// When it was logged here, in Unix milliseconds.
    pub at: i64,
    /// The id of the message, if the change is its arrival.
    pub message: Option<String>,
    json: Option<String>,
}

impl LogEntry {
    pub fn is_tick(&self) -> bool {
        self.json.as_deref() == Some(TICK)
    }
}

impl RelayLog<'_> {
    /// An entry that is there stays, unless it is a tick.
    pub fn add(&self, source: i64, batch: &Batch) -> Result<()> {
        let is_short = batch.changes.last().map(|last| last.n) < Some(batch.through);
        let end = is_short.then_some(Numbered {
            n: batch.through,
            change: Change::Tick,
        });
        let mut after = batch.after;
        for Numbered { n, change } in batch.changes.iter().chain(&end) {
            let (message, json) = match change {
                Change::Message { message } => (Some(&message.id), None),
                _ => (None, without_reason(change)),
            };
            self.run(
                "INSERT INTO relay_log VALUES (?, ?, ?, ?, ?5, ?6)
                 ON CONFLICT DO UPDATE SET message = ?5, change = ?6 WHERE change = ?7",
                params![source, n, after, self.now_ms(), message, json, TICK],
            )?;
            after = *n;
        }
        Ok(())
    }

    /// The first `limit` entries whose numbers are above `after`.
    pub fn entries(&self, source: &Source, after: i64, limit: usize) -> Result<Vec<LogEntry>> {
        let sql = "SELECT n, after, at, message, change FROM relay_log WHERE source = ? AND n > ? ORDER BY n LIMIT +?";
        self.all(sql, params![source.id, after, limit as i64], |row| {
            Ok(LogEntry {
                n: row.get(0)?,
                after: row.get(1)?,
                at: row.get(2)?,
                message: maybe_text(row, 3)?,
                json: maybe_text(row, 4)?,
            })
        })
    }

    /// Whether the log vouches for the number of `change`, and yet has nothing or another message there.
    pub fn has_passed_over(&self, source: &Source, change: &Numbered) -> Result<bool> {
        let next = self.entries(source, change.n - 1, 1)?.pop();
        let Some(entry) = next.filter(|entry| entry.after < change.n) else {
            return Ok(false);
        };
        Ok(match &change.change {
            Change::Tick => false,
            _ if entry.n != change.n || entry.is_tick() => true,
            Change::Message { message } => entry.message.as_ref() != Some(&message.id),
            _ => false,
        })
    }

    /// The numbers of the logged changes that `batch` vouches for, and yet leaves out.
    pub fn left_out_of(&self, source: &Source, batch: &Batch) -> Result<Ranges> {
        let is_given = |n: i64| {
            let at = batch.changes.binary_search_by_key(&n, |change| change.n);
            at.is_ok_and(|at| !matches!(batch.changes[at].change, Change::Tick))
        };
        let sql = "SELECT after, n FROM relay_log WHERE source = ? AND n > ? AND n <= ? AND change IS NOT ?";
        let within = params![source.id, batch.after, batch.through, TICK];
        let mut logged: Vec<Range> = self.all(sql, within, |row| row.try_into())?;
        logged.retain(|(_, n)| !is_given(*n));
        Ok(logged.into())
    }

    /// The change as it is to be published, or None if it is the arrival of a message that is not here.
    pub fn change(&self, entry: &LogEntry) -> Result<Option<Change>> {
        if let Some(id) = &entry.message {
            return self.outbox().arrival(id);
        }
        let mut change = entry
            .json
            .as_ref()
            .and_then(|json| serde_json::from_str(json).ok());
        if let Some(Change::State { id, copy, .. }) = &mut change
            && let Some(message) = self.find(id)?
        {
            copy.reason = self.copies().get(message.seq, &copy.agent)?.reason;
        }
        Ok(change)
    }

    pub fn count(&self, source: &Source, numbers: &Ranges) -> Result<i64> {
        let sql = "SELECT count(*) FROM relay_log WHERE source = ? AND n > ? AND n <= ?";
        numbers
            .iter()
            .map(|(after, through)| self.number(sql, params![source.id, after, through]))
            .sum()
    }

    /// The number and the id of each message from here that has one of these `numbers`, in order.
    pub fn own_messages(&self, numbers: &Ranges) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT n, message FROM relay_log WHERE source = (SELECT id FROM relay_sources WHERE key = ?)
                     AND n > ? AND n <= ? AND message NOT NULL ORDER BY n";
        let mut found = Vec::new();
        for (after, through) in numbers.iter() {
            let within = params![OWN_KEY, after, through];
            found.extend(self.all(sql, within, |row| Ok((row.get(0)?, text(row, 1)?)))?);
        }
        Ok(found)
    }

    /// The numbers of this machine's changes that are wanted, or that one of `members` has not confirmed.
    pub fn unconfirmed(&self, members: &[MachineRow]) -> Result<Ranges> {
        let own = self.sources().get(OWN_KEY)?;
        Ok(members.iter().fold(own.wanted.clone(), |numbers, member| {
            numbers.with(&own.seen.without(&member.confirmed))
        }))
    }

    /// Up to `limit` of the first entries, as far as they are past the log's age.
    pub fn expired(&self, source: &Source, limit: usize) -> Result<Vec<LogEntry>> {
        let entries = self.entries(source, 0, limit)?.into_iter();
        Ok(entries
            .take_while(|entry| entry.at < self.now_ms() - LOG_MS)
            .collect())
    }

    pub fn drop_through(&self, source: &Source, n: i64) -> Result<()> {
        let sql = "DELETE FROM relay_log WHERE source = ? AND n <= ?";
        self.run(sql, params![source.id, n]).map(drop)
    }
}

fn without_reason(change: &Change) -> Option<String> {
    let mut change = change.clone();
    if let Change::State { copy, .. } = &mut change {
        copy.reason = None;
    }
    serde_json::to_string(&change).ok()
}
