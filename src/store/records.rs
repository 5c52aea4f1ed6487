//! Whole messages with their state, in and out.

use rusqlite::Row;

use super::{
    Tx,
    copies::RecipientCopy,
    tx::{maybe_text, text},
};
use crate::mail::{
    error::Result,
    message::{Envelope, Place, Seq},
    record::{CopyRecord, Record},
};

/// The copy in the nine columns that start at `at`.
pub(super) fn copy_record(row: &Row, at: usize) -> rusqlite::Result<CopyRecord> {
    Ok(CopyRecord {
        agent: text(row, at)?,
        place: text(row, at + 1)?,
        read_at: maybe_text(row, at + 2)?,
        acked_at: maybe_text(row, at + 3)?,
        consumer: maybe_text(row, at + 4)?,
        presentations: row.get(at + 5)?,
        first_presented_ms: row.get(at + 6)?,
        due_ms: row.get(at + 7)?,
        reason: maybe_text(row, at + 8)?,
    })
}

impl Tx<'_> {
    pub fn count_messages(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM messages", [])
    }

    pub fn seqs_after(&self, after: Seq, limit: i64) -> Result<Vec<Seq>> {
        self.all(
            "SELECT seq FROM messages WHERE seq > ? ORDER BY seq LIMIT +?",
            [after, limit],
            |row| row.get(0),
        )
    }

    pub fn record(&self, seq: Seq) -> Result<Option<Record>> {
        let found = self.stored_message(seq)?.map(Record::from);
        let with_state = |record: Record| {
            let task = if record.headers.task.is_some() {
                self.task_record(seq)?
            } else {
                None
            };
            Ok(Record {
                copies: self.copy_records(seq)?,
                task,
                ..record
            })
        };
        found.map(with_state).transpose()
    }

    fn copy_records(&self, seq: Seq) -> Result<Vec<CopyRecord>> {
        let sql = "SELECT c.agent, place, iif(broadcast, a.read_at, m.read_at), iif(broadcast, a.acked_at, m.acked_at),
                     consumer, nullif(presentations, 0), first_presented, due, reason
                   FROM messages AS m CROSS JOIN copies AS c USING (seq)
                   LEFT JOIN broadcast_acks AS a ON broadcast AND message_id = id AND a.agent = c.agent
                   WHERE seq = ? AND c.agent <> '*' AND NOT (broadcast AND place = 'own' AND stamps = 0)
                   ORDER BY c.agent";
        self.all(sql, [seq], |row| copy_record(row, 0))
    }

    /// Stores a message whose id is new, as the latest arrival.
    pub fn insert_record(&self, record: &Record) -> Result<()> {
        let mut message = record.message();
        message.envelope.seq = self.insert(&message)?;
        self.restore_state(&message, record)
    }

    /// Gives a message that has just been stored the copies and the task of its record.
    pub(super) fn restore_state(&self, message: &Envelope, record: &Record) -> Result<()> {
        record
            .copies
            .iter()
            .try_for_each(|copy| self.merge_copy(message, copy))?;
        record
            .task
            .iter()
            .try_for_each(|task| self.restore_task(message.seq, task))
    }

    /// A stamp that is already set keeps its time.
    pub fn merge_stamps(&self, message: &Envelope, record: &CopyRecord) -> Result<()> {
        match (record.read_at.as_deref(), record.acked_at.as_deref()) {
            (None, None) => Ok(()),
            (read, acked) => self.stamp_at(message, &record.agent, read, acked),
        }
    }

    /// Merges the record's stamps, and takes its place and delivery.
    pub fn merge_copy(&self, message: &Envelope, record: &CopyRecord) -> Result<()> {
        self.merge_stamps(message, record)?;
        let present = self.copy(message.seq, &record.agent)?;
        let place = match Place::parse(&record.place).unwrap_or_default() {
            // An acknowledgement has ended any delivery.
            Place::InProgress | Place::Pending | Place::Failed if present.state.acked => {
                Place::Inbox
            }
            place => place,
        };
        let is_unfinished = matches!(place, Place::InProgress | Place::Pending);
        // The triggers decide whose own mail it is.
        let is_own =
            [&place, &present.state.place].contains(&&Place::Own) && place != Place::Archived;
        if is_own
            || (place == Place::Inbox
                && present.state.is_readable()
                && record.presentations.is_none())
        {
            return Ok(());
        }
        self.put(&RecipientCopy {
            token: None,
            consumer: record.consumer.clone(),
            presentations: record.presentations.unwrap_or(0).into(),
            first_presented: record.first_presented_ms,
            due: is_unfinished.then(|| record.due_ms.unwrap_or(0)),
            reason: record.reason.clone(),
            ..present.moved(place)
        })
    }
}
