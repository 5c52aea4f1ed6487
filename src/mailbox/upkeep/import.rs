//! Adding the messages of an export.

use std::{collections::BTreeSet, thread, time::Instant};

use crate::{
    mail::{
        attachment::Hash,
        error::{Error, Result},
        message::Seq,
        record::Record,
    },
    mailbox::{
        Mailbox, pause_after,
        tasks::waiting::{follow_moved, put_off},
    },
    store::Tx,
};

/// Ids are random, so each commit rewrites much of their index. Large batches do that less often.
const BATCH: usize = 20_000;
/// Of JSON, which takes up to eight times as much memory.
const BATCH_BYTES: usize = 8 << 20;
/// A batch ends after any such number of messages, if another of our writers is waiting.
const LEAST_BATCH: usize = 500;
const MAX_DIFFERING: usize = 10;

#[derive(Default)]
pub struct Imported {
    pub imported: i64,
    pub skipped: i64,
    /// The first few skipped ids whose message in this mailbox differs from the imported one.
    pub differing: Vec<String>,
    /// The first few imported ids whose message lacks the content of an attachment.
    pub incomplete: Vec<String>,
    /// The waiting tasks for which there has been news. They are examined last, since a later line may release them.
    moved_waits: BTreeSet<Seq>,
}

/// A record that `find_new` has chosen, with the content of its attachments.
struct Arrival<'a> {
    record: &'a Record,
    contents: Vec<(&'a Hash, Vec<u8>)>,
}

impl Mailbox {
    /// Adds the messages whose ids are new, in batches that let other writers in. The records have passed
    /// `Record::check`, so only a fault such as a full disk can stop the import, and a rerun then finishes it.
    pub fn import(&self, records: impl Iterator<Item = Result<Record>>) -> Result<Imported> {
        let mut outcome = Imported::default();
        match self.import_batches(records, &mut outcome) {
            Err(error) if outcome.imported > 0 => Err(error.noting(format!(
                "{} messages had been imported by then; run the import again for the rest.",
                outcome.imported
            ))),
            ended => ended,
        }?;
        let moved = std::mem::take(&mut outcome.moved_waits);
        if !moved.is_empty() {
            self.change(|tx| follow_moved(tx, moved))?;
        }
        // A later line may have brought what an earlier one lacked.
        outcome.incomplete.retain(|id| {
            let lacks = self.store.read(|tx| lacks_content(tx, id));
            lacks.unwrap_or(true)
        });
        Ok(outcome)
    }

    fn import_batches(
        &self,
        records: impl Iterator<Item = Result<Record>>,
        outcome: &mut Imported,
    ) -> Result<()> {
        let mut records = records.peekable();
        let mut resume_at = Instant::now();
        while records.peek().is_some() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while let Some(record) = records.next_if(|_| batch.len() < BATCH && bytes < BATCH_BYTES)
            {
                batch.push(record.inspect(|record| bytes += json_bytes(record))?);
            }
            // Looking first means that a repeated import takes no write lock.
            let (new, differing) = self
                .store
                .read(|tx| tx.cache_much().and_then(|()| find_new(tx, &batch)))?;
            outcome.differing.extend(
                differing
                    .into_iter()
                    .take(MAX_DIFFERING - outcome.differing.len()),
            );
            // Decoding and hashing take time, so they come before the lock. The file may have changed since its check.
            let decode = |record| {
                Ok(Arrival {
                    record,
                    contents: record.decoded_contents().map_err(Error::Missing)?,
                })
            };
            let arrivals = new.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
            let mut rest = &arrivals[..];
            let imported_before = outcome.imported;
            while !rest.is_empty() {
                thread::sleep(resume_at.saturating_duration_since(Instant::now()));
                (rest, resume_at) = self.add_some(rest, outcome)?;
            }
            outcome.skipped += batch.len() as i64 - (outcome.imported - imported_before);
        }
        Ok(())
    }

    /// One transaction. It gives the arrivals that are left, and until when the lock is to stay free.
    fn add_some<'a>(
        &self,
        arrivals: &'a [Arrival<'a>],
        outcome: &mut Imported,
    ) -> Result<(&'a [Arrival<'a>], Instant)> {
        let add = |tx: &Tx| {
            let mut done = 0;
            let mut added = 0;
            let locked_at = Instant::now();
            tx.outbox().unrelayed(|| {
                for some in arrivals.chunks(LEAST_BATCH) {
                    added += add_chunk(tx, some, &mut outcome.incomplete)?;
                    done += some.len();
                    if self.store.is_lock_wanted() {
                        break;
                    }
                }
                outcome.moved_waits.extend(tx.prerequisites().take_moved());
                put_off(tx, &outcome.moved_waits)?;
                Ok((done, added, locked_at))
            })
        };
        // The checkpoint after the commit needs no lock, so it counts as part of the pause.
        let mut resume_at = Instant::now();
        let (done, added, _) = self.change_then(add, |(.., locked_at)| {
            resume_at = Instant::now() + pause_after(*locked_at)
        })?;
        outcome.imported += added;
        Ok((&arrivals[done..], resume_at))
    }
}

fn json_bytes(record: &Record) -> usize {
    serde_json::to_vec(record).map_or(0, |json| json.len())
}

/// Whether the message `id` is missing an attachment.
fn lacks_content(tx: &Tx, id: &str) -> Result<bool> {
    let stored = tx.find(id)?;
    Ok(stored.is_some_and(|stored| {
        stored
            .headers
            .attachments
            .iter()
            .any(|attachment| attachment.missing)
    }))
}

/// Whether the record has a content that a message here lacks.
fn brings_content(tx: &Tx, record: &Record) -> Result<bool> {
    let mut hashes = record.contents.keys();
    hashes.try_fold(false, |brings, sha256| {
        Ok(brings || tx.attachments().is_lacked(sha256)?)
    })
}

/// The records that are new, release or end a task, or bring a content, and the ids of those that are here with other words.
fn find_new<'a>(tx: &Tx, batch: &'a [Record]) -> Result<(Vec<&'a Record>, Vec<String>)> {
    let mut new = Vec::new();
    let mut differing = Vec::new();
    for record in batch {
        let found = if tx.has_message(&record.id)? {
            tx.find(&record.id)?
        } else {
            None
        };
        match found
            .map(|found| tx.records().get(found.seq))
            .transpose()?
            .flatten()
        {
            None => new.push(record),
            Some(present) if record.ends_task_of(&present) || record.releases_task_of(&present) => {
                new.push(record)
            }
            Some(present) if present.releases_task_of(record) => {}
            Some(present) => {
                if !present.says_the_same(record) {
                    differing.push(record.id.clone());
                }
                if brings_content(tx, record)? {
                    new.push(record);
                }
            }
        }
    }
    Ok((new, differing))
}

/// Gives how many were added. An id may have come in since it was looked for, from this import or another.
fn add_chunk(tx: &Tx, arrivals: &[Arrival], incomplete: &mut Vec<String>) -> Result<i64> {
    let mut added = 0;
    for Arrival { record, contents } in arrivals {
        let is_known = tx.has_message(&record.id)?;
        for (sha256, content) in contents {
            if !is_known || tx.attachments().is_lacked(sha256)? {
                tx.attachments().put_content(sha256, content)?;
            }
        }
        if is_known {
            tx.records().take_release(record)?;
            tx.records().take_ending(record)?;
            continue;
        }
        tx.records().insert(record)?;
        tx.records().complete_answered_task(record)?;
        tx.write_files_after_commit(&record.headers.attachments);
        tx.ring_after_commit(&record.to);
        if incomplete.len() < MAX_DIFFERING
            && !record.headers.attachments.is_empty()
            && lacks_content(tx, &record.id)?
        {
            incomplete.push(record.id.clone());
        }
        added += 1;
    }
    Ok(added)
}
