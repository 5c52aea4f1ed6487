//! Finding what is old, in batches small enough to let other writers in between.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;

use super::{
    Tx,
    messages::{AFTER_ENVELOPE, ENVELOPE, envelope},
    tasks::IS_OPEN,
    tx::text,
};
use crate::mail::{
    error::Result,
    message::{Envelope, Seq},
    task::POSTMASTER,
};

/// Whether nobody has done anything with the broadcast `m`, or an agent that is not retired has yet to.
const IS_UNREAD_BROADCAST: &str = "\
    NOT EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND (stamps > 0 OR place NOT IN ('inbox', 'own')))
    OR EXISTS (
      SELECT 1 FROM agents LEFT JOIN members ON members.agent = name
      WHERE name <> ?6 AND retired ISNULL AND NOT EXISTS (
        SELECT 1 FROM copies WHERE seq = m.seq AND copies.agent = name AND (stamps > 0 OR place <> 'inbox')))";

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
    /// The last `seq` of `relay_versions` that has been examined.
    version_seq: Seq,
    /// The last row of `message_headers` that has been examined.
    headers_seq: Seq,
    /// The ids in the relay's outbox, up to the number `queued_through`.
    queued: HashSet<String>,
    queued_through: i64,
}

/// The UTC date `hours` after `at`, as a bound on the text of `created`. Callers choose `hours` to leave
/// room for any UTC offset in that text.
pub(super) fn text_bound(at: Timestamp, hours: i64) -> String {
    let shifted = at
        .checked_add(SignedDuration::from_hours(hours))
        .unwrap_or(at);
    shifted.strftime("%Y-%m-%d").to_string()
}

impl Tx<'_> {
    /// Looks at the next `batch` messages and returns those older than `cutoff`, sparing any with an
    /// unfinished or failed delivery, an open task, an outcome that is still to be told, or a time that cannot be parsed.
    pub fn old_messages(
        &self,
        cutoff: Timestamp,
        progress: &mut Progress,
        batch: i64,
    ) -> Result<Vec<Old>> {
        // The index orders text, which is within a day of the true order; `julianday` decides.
        // The query has two arms because SQLite would seek a row value by `created` alone and rescan its ties.
        let columns = format!(
            "{ENVELOPE}, julianday(created),
             created GLOB '[0-9][0-9][0-9][0-9]-*' AND julianday(created) < julianday(?4) AND NOT EXISTS (
               SELECT 1 FROM copies WHERE seq = m.seq AND place NOT IN ('inbox', 'archived', 'deleted', 'own')) AND NOT EXISTS (
               SELECT 1 FROM tasks WHERE message = m.seq AND ({IS_OPEN} OR alarm NOT NULL)),
             CASE recipient
               WHEN ?6 THEN 0
               WHEN '*' THEN {IS_UNREAD_BROADCAST}
               ELSE EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND place = 'inbox' AND stamps = 0) END"
        );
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
            (progress.created, progress.seq) = (last.envelope.date.clone(), last.envelope.seq);
        }
        Ok(seen
            .into_iter()
            .filter_map(|(old, is_old)| is_old.then_some(old))
            .collect())
    }

    /// Takes out of `old` the messages that have a change in the relay's outbox. The outbox has no index by id, which
    /// every send would pay for, so a cleanup reads each of its rows once.
    pub fn spare_queued(&self, old: &mut Vec<Old>, progress: &mut Progress) -> Result<()> {
        if old.is_empty() || self.machine()?.is_none() {
            return Ok(());
        }
        let sql = "SELECT n, id FROM relay_outbox WHERE n > ? AND id NOT NULL ORDER BY n";
        for (n, id) in self.all(sql, [progress.queued_through], |row| {
            Ok((row.get(0)?, text(row, 1)?))
        })? {
            progress.queued_through = n;
            progress.queued.insert(id);
        }
        old.retain(|it| !progress.queued.contains(&it.envelope.id));
        Ok(())
    }

    /// Deletes a batch of the rows whose message is gone, and says whether more may remain. No trigger
    /// deletes from `broadcast_acks`, none runs for a replaced row, and the one for `relay_versions` misses a
    /// version that has no copy.
    fn sweep_orphans(&self, progress: &mut Progress, batch: i64) -> Result<bool> {
        // Each call examines the next `batch` rows, so it stays short however few of them are orphans.
        let sweep =
            |table: &str, key: &str, is_its_message: &str, after: &mut i64| -> Result<bool> {
                let next = format!(
                    "SELECT count(*), ifnull(max(k), ?1)
                 FROM (SELECT {key} AS k FROM {table} WHERE {key} > ?1 ORDER BY {key} LIMIT +?2)"
                );
                let (count, last): (i64, i64) = self
                    .first(&next, [*after, batch], |row| row.try_into())?
                    .unwrap_or_default();
                let delete = format!(
                    "DELETE FROM {table} WHERE {key} > ? AND {key} <= ?
                 AND NOT EXISTS (SELECT 1 FROM messages WHERE {is_its_message})"
                );
                self.run(&delete, [*after, last])?;
                *after = last;
                Ok(count == batch)
            };
        Ok(sweep(
            "broadcast_acks",
            "rowid",
            "id = broadcast_acks.message_id",
            &mut progress.ack_rowid,
        )? || sweep(
            "message_headers",
            "message",
            "seq = message",
            &mut progress.headers_seq,
        )? || self.knows_table("relay_versions")?
            && sweep(
                "relay_versions",
                "seq",
                "seq = relay_versions.seq",
                &mut progress.version_seq,
            )?)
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
        let watches = self.run(
            "DELETE FROM watch_sessions WHERE rowid IN (
               SELECT rowid FROM watch_sessions WHERE julianday(last_seen) < julianday(?) LIMIT ?)",
            params![cutoff.to_string(), batch],
        )?;
        let keys = self.run(
            "DELETE FROM send_keys WHERE rowid IN (SELECT rowid FROM send_keys WHERE at < ? LIMIT ?)",
            [key_cutoff.as_millisecond(), batch],
        )?;
        let removed = self.run(
            "DELETE FROM removed WHERE id IN (SELECT id FROM removed WHERE at < ? LIMIT ?)",
            [cutoff.as_millisecond(), batch],
        )?;
        self.run(
            "DELETE FROM gaps WHERE high < ?
             AND NOT EXISTS (SELECT 1 FROM messages WHERE recipient = '*' AND seq > low AND seq < high)",
            [Seq::MAX],
        )?;
        self.run(
            "DELETE FROM conversations WHERE seen < ?",
            [key_cutoff.as_millisecond()],
        )?;
        self.forget_expired_reservations(cutoff.as_millisecond())?;
        self.forget_expired_edits(cutoff.as_millisecond())?;
        self.forget_expired_exchanges(cutoff.as_millisecond())?;
        self.run(
            "DELETE FROM urgent WHERE NOT EXISTS (
               SELECT 1 FROM copies WHERE seq = message AND agent = urgent.agent AND stamps < 2)",
            [],
        )?;
        self.drop_old_envelopes()?;
        self.run("DELETE FROM tally WHERE n = 0", [])?;
        Ok([watches, keys, removed].contains(&(batch as usize)))
    }
}
