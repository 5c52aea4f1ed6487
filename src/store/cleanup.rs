//! Finding what is old, in batches small enough to let other writers in between.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::{
    messages::{AFTER_ENVELOPE, ENVELOPE, envelope},
    relay::log::LOG_MS,
    tasks::IS_OPEN,
    tx::{queries, text},
};
use crate::mail::{
    error::Result,
    message::{Envelope, Seq},
    ranges::Ranges,
    task::POSTMASTER,
};

/// Whether nobody has done anything with the broadcast `m`, or an agent that is not retired has yet to.
const IS_UNREAD_BROADCAST: &str = "\
    NOT EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND (stamps > 0 OR delivery <> 'none' OR folder NOT IN ('inbox', 'sent')))
    OR EXISTS (
      SELECT 1 FROM agents WHERE known AND name <> ?6 AND retired ISNULL AND NOT EXISTS (
        SELECT 1 FROM copies WHERE seq = m.seq AND agent = name AND (stamps > 0 OR delivery <> 'none' OR folder <> 'inbox')))";

pub struct Old {
    pub envelope: Envelope,
    /// `created` as a Julian day, for comparing across time zones.
    pub instant: f64,
    /// Whether it still waits in an inbox for someone to read it.
    pub unread: bool,
}

/// How far a cleanup has come.
#[derive(Clone, Default)]
pub struct Progress {
    /// With `seq`, the last entry of `idx_messages_created` that has been examined.
    created: String,
    seq: Seq,
    /// Whether every message that may be old has been examined.
    pub finished: bool,
    /// The last row of `broadcast_acks` that has been examined.
    ack_rowid: i64,
    /// The messages that have a change in the relay's outbox, up to the number `queued_through`.
    queued: HashSet<Seq>,
    queued_through: i64,
    /// The ids of the messages from here that a member has not confirmed, and the numbers of their changes.
    unconfirmed: HashSet<String>,
    unconfirmed_numbers: Ranges,
    /// The ids in the `after` of open tasks, once they have been read.
    results: Option<HashSet<String>>,
}

/// The UTC date `hours` after `at`, as a bound on the text of `created`. Callers choose `hours` to leave
/// room for any UTC offset in that text.
pub(super) fn text_bound(at: Timestamp, hours: i64) -> String {
    let shifted = at
        .checked_add(SignedDuration::from_hours(hours))
        .unwrap_or(at);
    shifted.strftime("%Y-%m-%d").to_string()
}

queries!(Cleanup from cleanup);

impl Cleanup<'_> {
    /// Looks at the next `batch` messages and returns those older than `cutoff`, sparing any with an
    /// unfinished or failed delivery, an open task, an outcome that is still to be told, or a time that cannot be parsed.
    /// It also spares each task that another waits for, with its replies, and the results that an open task has been given.
    pub fn old_messages(
        &self,
        cutoff: Timestamp,
        progress: &mut Progress,
        batch: i64,
    ) -> Result<Vec<Old>> {
        // The index orders text, which is within a day of the true order; `julianday` decides.
        // The query has two arms because SQLite would seek a row value by `created` alone and rescan its ties.
        let columns = format!("{ENVELOPE}, julianday(created),
             created GLOB '[0-9][0-9][0-9][0-9]-*' AND julianday(created) < julianday(?4) AND NOT EXISTS (
               SELECT 1 FROM copies WHERE seq = m.seq AND delivery <> 'none') AND NOT EXISTS (
               SELECT 1 FROM tasks WHERE message = m.seq AND ({IS_OPEN} OR state = 'waiting' OR check_at NOT NULL))
               AND NOT EXISTS (SELECT 1 FROM prerequisites WHERE id IN (m.id, m.reply_to)),
             CASE recipient
               WHEN ?6 THEN 0
               WHEN '*' THEN {IS_UNREAD_BROADCAST}
               ELSE EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND folder = 'inbox' AND stamps = 0) END");
        let sql = format!(
            "SELECT {columns} FROM messages AS m WHERE created = ?1 AND seq > ?2
             UNION ALL SELECT {columns} FROM messages AS m WHERE created > ?1 AND created < ?3
             ORDER BY created, seq LIMIT +?5"
        );
        let params = params![
            progress.created,
            progress.seq,
            text_bound(cutoff, 48),
            cutoff.to_string(),
            batch,
            POSTMASTER
        ];
        let seen = self.all(&sql, params, |row| {
            let instant = row
                .get::<_, Option<f64>>(AFTER_ENVELOPE)?
                .unwrap_or_default();
            let is_old = row
                .get::<_, Option<bool>>(AFTER_ENVELOPE + 1)?
                .unwrap_or_default();
            Ok((
                Old {
                    envelope: envelope(row)?,
                    instant,
                    unread: row.get(AFTER_ENVELOPE + 2)?,
                },
                is_old,
            ))
        })?;
        progress.finished = (seen.len() as i64) < batch;
        if let Some((last, _)) = seen.last() {
            progress.created = last.envelope.date.clone();
            progress.seq = last.envelope.seq;
        }
        let results = match progress.results.take() {
            Some(results) => results,
            None => self.results_in_use()?,
        };
        let results = progress.results.insert(results);
        Ok(seen
            .into_iter()
            .filter(|(old, is_old)| *is_old && !results.contains(&old.envelope.id))
            .map(|(old, _)| old)
            .collect())
    }

    /// It covers the waiting tasks too, since one may be released while the cleanup runs.
    fn results_in_use(&self) -> Result<HashSet<String>> {
        let sql = format!(
            "SELECT atom FROM (
               SELECT message FROM tasks INDEXED BY tasks_open WHERE {IS_OPEN} UNION SELECT waiting FROM prerequisites
             ) CROSS JOIN message_headers USING (message), json_tree(headers, '$.after')
             WHERE json_valid(headers) AND key IN ('id', 'reply') AND atom NOT NULL"
        );
        Ok(self
            .all(&sql, [], |row| text(row, 0))?
            .into_iter()
            .collect())
    }

    /// Takes out of `old` the messages that have a change in the relay's outbox, or that another machine may yet ask
    /// for. Neither the outbox nor the log has an index by message, which every send would pay for, so a cleanup reads
    /// each such entry once.
    pub fn spare_unrelayed(&self, old: &mut Vec<Old>, progress: &mut Progress) -> Result<()> {
        progress.queued_through = self
            .outbox()
            .add_queued_messages(progress.queued_through, &mut progress.queued)?;
        let numbers = self.relay_log().unconfirmed(&self.machines().list()?)?;
        let unread = numbers.without(&progress.unconfirmed_numbers);
        let messages = self.relay_log().own_messages(&unread)?.into_iter();
        progress.unconfirmed.extend(messages.map(|(_, id)| id));
        progress.unconfirmed_numbers = progress.unconfirmed_numbers.with(&unread);
        old.retain(|Old { envelope, .. }| {
            !progress.queued.contains(&envelope.seq) && !progress.unconfirmed.contains(&envelope.id)
        });
        Ok(())
    }

    /// Deletes the rows of `broadcast_acks` whose message another program has deleted, and says whether more may remain.
    /// Each call examines the next `batch` rows, so it stays short however few of them are orphans.
    fn sweep_orphans(&self, progress: &mut Progress, batch: i64) -> Result<bool> {
        let next = "SELECT count(*), ifnull(max(rowid), ?1)
                    FROM (SELECT rowid FROM broadcast_acks WHERE rowid > ?1 ORDER BY rowid LIMIT +?2)";
        let (count, last): (i64, i64) = self
            .first(next, [progress.ack_rowid, batch], |row| row.try_into())?
            .unwrap_or_default();
        let delete = "DELETE FROM broadcast_acks WHERE rowid > ? AND rowid <= ?
                      AND NOT EXISTS (SELECT 1 FROM messages WHERE id = message_id)";
        self.run(delete, [progress.ack_rowid, last])?;
        progress.ack_rowid = last;
        Ok(count == batch)
    }

    /// Deletes up to `batch` old rows of each kind that is not mail, and says whether more may remain.
    pub fn sweep(
        &self,
        cutoff: Timestamp,
        key_cutoff: Timestamp,
        progress: &mut Progress,
        batch: i64,
    ) -> Result<bool> {
        if self.sweep_orphans(progress, batch)? {
            return Ok(true);
        }
        let watches = self.sessions().forget_watches(cutoff, batch)?;
        let events = self.events().trim(batch)?;
        let removed = self.run(
            "DELETE FROM removed WHERE id IN (SELECT id FROM removed WHERE at < ? AND (blank ISNULL OR at < ?) LIMIT ?)",
            [cutoff.as_millisecond(), self.now_ms() - LOG_MS, batch],
        )?;
        let has_more_receipts = self.receipts().forget(key_cutoff, batch)?;
        self.lanes().drop_empty_gaps()?;
        self.sessions().forget_conversations(key_cutoff)?;
        self.reservations().forget_expired()?;
        self.edits().forget_expired()?;
        self.duties().forget_old(key_cutoff.as_millisecond())?;
        Ok(has_more_receipts || [watches, events, removed].contains(&(batch as usize)))
    }
}
