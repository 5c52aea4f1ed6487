//! Storing many records at once. The triggers take three quarters of the time to store one, so here they
//! are turned off for this connection, and a few statements do their work for all the records together.

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;

use super::{FORMAT, Tx, health::objects, tx::text};
use crate::mail::{
    error::Result,
    message::{Message, Place},
    record::{CopyRecord, Record},
};

/// Proof that the file has no triggers but those whose work `schema/derive.sql` does, until the transaction ends.
pub struct Bulk<'a>(&'a Tx<'a>);

struct TriggersOff<'a>(&'a Tx<'a>);

impl Drop for TriggersOff<'_> {
    fn drop(&mut self) {
        let _ = self
            .0
            .connection
            .set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, true);
    }
}

impl<'a> Tx<'a> {
    /// Gives None if a user has added triggers, or changed ours. Call it within `unrelayed`.
    pub fn bulk(&'a self) -> Result<Option<Bulk<'a>>> {
        let ours = objects(FORMAT, true)?;
        let found = self.all(
            "SELECT sql FROM sqlite_schema WHERE type = 'trigger'",
            [],
            |row| text(row, 0),
        )?;
        Ok(found
            .iter()
            .all(|sql| ours.iter().any(|it| it.definition == *sql))
            .then_some(Bulk(self)))
    }
}

/// Whether the Python tool's tables can hold all that there is to the record.
fn is_plain(record: &Record) -> bool {
    let is_only_stamped = |copy: &CopyRecord| {
        copy.presentations.is_none()
            && matches!(Place::parse(&copy.place), Some(Place::Inbox | Place::Own))
    };
    record.headers.is_empty() && record.task.is_none() && record.copies.iter().all(is_only_stamped)
}

impl Bulk<'_> {
    /// Does as `insert_record` for each record whose id is new, and counts those. None may have attachments.
    pub fn insert<'r>(&self, records: impl Iterator<Item = &'r Record>) -> Result<usize> {
        let (tx, before) = (self.0, self.0.last_seq()?);
        let (mut added, mut unfinished) = (0, Vec::new());
        let off = TriggersOff(tx);
        tx.connection
            .set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        for record in records {
            if !tx.has_message(&record.id)? {
                unfinished.extend(self.insert_row(record)?.map(|message| (record, message)));
                added += 1;
            }
        }
        include_str!("schema/derive.sql")
            .split(';')
            .try_for_each(|sql| tx.run(sql, [before]).map(drop))?;
        drop(off);
        for (record, message) in unfinished {
            tx.follow_headers(message.seq, &message)?;
            tx.restore_state(&message, record)?;
        }
        Ok(added)
    }

    /// Gives the message if there is more to store, which needs the triggers.
    fn insert_row(&self, record: &Record) -> Result<Option<Message>> {
        let (tx, mut message, is_plain) = (self.0, record.message(), is_plain(record));
        let (direct, others) = match &record.copies[..] {
            [copy] if is_plain && !message.is_broadcast() => (Some(copy), &[][..]),
            copies => (None, copies),
        };
        message.envelope.seq = tx.insert_row(&message, direct)?;
        if !is_plain {
            return Ok(Some(message));
        }
        others
            .iter()
            .try_for_each(|copy| tx.merge_stamps(&message, copy))
            .map(|()| None)
    }
}
