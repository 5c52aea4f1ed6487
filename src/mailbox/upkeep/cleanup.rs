//! Deleting old mail: the only way, beside `delete`, that a message ever goes.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{bad_input::BadInput, error::Result, json::is_zero, message::Envelope},
    mailbox::Mailbox,
    store::{
        Tx,
        cleanup::{Old, Progress},
    },
};

const BATCH: i64 = 1000;
const MAX_EXAMPLES: usize = 50;
const KEEP_KEYS_DAYS: i64 = 180;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["olderThanDays"]))]
pub struct CleanupRequest {
    /// A whole number, at least 1.
    pub older_than_days: Option<i64>,
    pub dry_run: bool,
    /// Whether unread mail goes too.
    pub unread: bool,
}

/// What was deleted, or would be.
#[derive(Default)]
pub struct Cleaned {
    pub count: i64,
    pub unread: i64,
    /// The old messages that stay because they are unread.
    skipped_unread: i64,
    pub examples: Vec<Envelope>,
    oldest: Option<(f64, String)>,
    newest: Option<(f64, String)>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanupResult<'a> {
    deleted_count: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest_deleted: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    newest_deleted: Option<&'a str>,
    #[serde(skip_serializing_if = "is_zero")]
    unread_deleted: i64,
    /// The old messages that stay because they are unread.
    #[serde(skip_serializing_if = "is_zero")]
    skipped_unread: i64,
}

/// The answer of a dry run. `Row` is the form in which the front end shows a message.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanupPreview<'a, Row> {
    #[schemars(extend("const" = true))]
    dry_run: bool,
    would_delete: i64,
    oldest: Option<&'a str>,
    newest: Option<&'a str>,
    /// Up to 50 examples.
    messages: Vec<Row>,
    /// The old messages that would stay because they are unread.
    #[serde(skip_serializing_if = "is_zero")]
    skipped_unread: i64,
}

impl Cleaned {
    pub fn result(&self) -> CleanupResult<'_> {
        CleanupResult {
            deleted_count: self.count,
            oldest_deleted: self.oldest(),
            newest_deleted: self.newest(),
            unread_deleted: self.unread,
            skipped_unread: self.skipped_unread,
        }
    }

    pub fn preview<'a, Row>(
        &'a self,
        row: impl Fn(&'a Envelope) -> Row,
    ) -> CleanupPreview<'a, Row> {
        CleanupPreview {
            dry_run: true,
            would_delete: self.count,
            oldest: self.oldest(),
            newest: self.newest(),
            messages: self.examples.iter().map(row).collect(),
            skipped_unread: self.skipped_unread,
        }
    }

    pub fn oldest(&self) -> Option<&str> {
        self.oldest.as_ref().map(|(_, date)| date.as_str())
    }

    pub fn newest(&self) -> Option<&str> {
        self.newest.as_ref().map(|(_, date)| date.as_str())
    }

    fn add(&mut self, batch: Batch) {
        self.skipped_unread += batch.skipped_unread;
        for Old {
            envelope,
            instant,
            unread,
        } in batch.doomed
        {
            self.count += 1;
            self.unread += i64::from(unread);
            if self
                .oldest
                .as_ref()
                .is_none_or(|(oldest, _)| instant < *oldest)
            {
                self.oldest = Some((instant, envelope.date.clone()));
            }
            if self
                .newest
                .as_ref()
                .is_none_or(|(newest, _)| instant >= *newest)
            {
                self.newest = Some((instant, envelope.date.clone()));
            }
            if self.examples.len() < MAX_EXAMPLES {
                self.examples.push(envelope);
            }
        }
    }
}

/// Stops some 2,000 years back, which is as far as SQLite's dates go.
fn days_before(now: Timestamp, days: i64) -> Timestamp {
    now.checked_sub(SignedDuration::from_hours(days.min(700_000) * 24))
        .unwrap_or(now)
}

#[derive(Default)]
struct Batch {
    doomed: Vec<Old>,
    skipped_unread: i64,
}

/// The next batch of old messages. One with a change or a file that has yet to reach other machines is spared.
fn next_batch(
    tx: &Tx,
    cutoff: Timestamp,
    takes_unread: bool,
    progress: &mut Progress,
) -> Result<Batch> {
    let mut batch = Batch::default();
    for old in tx.cleanup().old_messages(cutoff, progress, BATCH)? {
        let Envelope {
            id, date, headers, ..
        } = &old.envelope;
        if old.unread && !takes_unread {
            batch.skipped_unread += 1;
        } else if headers.attachments.is_empty() || !tx.transfers().is_uploading(id, date)? {
            batch.doomed.push(old);
        }
    }
    tx.cleanup().spare_unrelayed(&mut batch.doomed, progress)?;
    Ok(batch)
}

impl Mailbox {
    pub fn cleanup(&self, options: &CleanupRequest) -> Result<Cleaned> {
        let days = match options.older_than_days {
            Some(days) if days >= 1 => days,
            given => return Err(BadInput::CleanupAge { given }.into()),
        };
        self.wait_for_confirmations(days_before(self.now(), days))?;
        let mut cleaned = Cleaned::default();
        let mut progress = Progress::default();
        if options.dry_run {
            let cutoff = days_before(self.now(), days);
            while !progress.finished {
                cleaned.add(
                    self.store
                        .read(|tx| next_batch(tx, cutoff, options.unread, &mut progress))?,
                );
            }
            return Ok(cleaned);
        }
        match self.delete_old(days, options.unread, &mut cleaned) {
            Err(error) if cleaned.count > 0 => Err(error.noting(format!(
                "{} messages had been deleted by then.",
                cleaned.count
            ))),
            outcome => outcome.map(|()| cleaned),
        }
    }

    fn delete_old(&self, days: i64, takes_unread: bool, cleaned: &mut Cleaned) -> Result<()> {
        let now = self.now();
        let cutoff = days_before(now, days);
        let key_cutoff = days_before(now, days.max(KEEP_KEYS_DAYS));
        let mut progress = Progress::default();
        loop {
            let (batch, more, locked_at) = self.change(|tx| {
                let locked_at = Instant::now();
                let batch = next_batch(tx, cutoff, takes_unread, &mut progress)?;
                batch
                    .doomed
                    .iter()
                    .try_for_each(|old| tx.erase(&old.envelope))?;
                Ok((
                    batch,
                    !progress.finished
                        || tx
                            .cleanup()
                            .sweep(cutoff, key_cutoff, &mut progress, BATCH)?,
                    locked_at,
                ))
            })?;
            cleaned.add(batch);
            if !more {
                return self.sweep_attachments().and_then(|()| self.wipe());
            }
            crate::mailbox::let_others_write(locked_at);
        }
    }

    /// Removes the traces of deleted mail from the mailbox's files.
    pub(in crate::mailbox) fn wipe(&self) -> Result<()> {
        let note = "The mail is deleted, but its text may still be in the file until: agent-mail doctor --fix";
        self.refresh_index()
            .and_then(|()| self.store.wipe())
            .map_err(|error| error.noting(note))
    }

    /// Removes the attachments of messages that other programs have deleted, and files that belong to none.
    fn sweep_attachments(&self) -> Result<()> {
        let abandoned = self.store.read(|tx| tx.attachments().abandoned_uses())?;
        for id in abandoned {
            let locked_at = Instant::now();
            self.store.write(|tx| {
                if tx.attachments().is_stored_or_held(&id)? {
                    Ok(())
                } else {
                    tx.attachments().release(&id)
                }
            })?;
            crate::mailbox::let_others_write(locked_at);
        }
        // This takes the lock, or it could remove the file of a message that has arrived since it looked.
        self.store
            .write_derived(|tx| tx.attachments().remove_stray_files())
    }
}
