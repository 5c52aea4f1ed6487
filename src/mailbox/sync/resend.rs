//! Publishing changes again from the log, and dropping them from it when they are old.

use std::time::Instant;

use super::relay::{MAX_CHANGES, may_publish};
use crate::{
    mail::{
        change::{Batch, Change, Inventory, Numbered, OWN_KEY},
        error::Result,
        ranges::{Range, Ranges},
    },
    mailbox::{Mailbox, let_others_write, tasks::undelivered},
    store::{
        Tx,
        relay::{LogEntry, Source},
    },
};

/// What the log has for the start of a range.
enum Found {
    Batch(Batch),
    /// This machine cannot vouch for these numbers, and another may.
    Nothing(Ranges),
}

/// The change of `entry`, or None if it is for another machine to give. Only the machine that made a change may say
/// that it has come to nothing, since any other may just have cleaned it up.
fn change_of(
    tx: &Tx,
    entry: &LogEntry,
    is_own: bool,
    projects: &[String],
) -> Result<Option<Change>> {
    if let Some(id) = &entry.message
        && tx.held_changes().has(id)?
    {
        return Ok(None);
    }
    Ok(match tx.relay_log().change(entry)? {
        Some(change) if may_publish(tx, &change, projects)? => Some(change),
        _ => is_own.then_some(Change::Tick),
    })
}

fn find(tx: &Tx, key: &str, (after, through): Range, projects: &[String]) -> Result<Found> {
    let is_own = key == OWN_KEY;
    let source = tx.sources().get(key)?;
    let mut entries = tx.relay_log().entries(&source, after, MAX_CHANGES)?;
    entries.retain(|entry| entry.after < through);
    let mut batch = Batch {
        after,
        through: after,
        again: true,
        ..Batch::default()
    };
    let log_start = entries.first().map_or(through, |first| first.after);
    if log_start > after {
        return Ok(match is_own {
            true => Found::Batch(Batch {
                through: log_start,
                expired: true,
                ..batch
            }),
            false => Found::Nothing((after, log_start).into()),
        });
    }
    let mut passed_over = after;
    for entry in entries {
        match change_of(tx, &entry, is_own, projects)? {
            Some(change) if entry.after <= batch.through => {
                batch.changes.push(Numbered { n: entry.n, change });
                batch.through = entry.n;
            }
            None if batch.changes.is_empty() => passed_over = entry.n,
            _ => break,
        }
    }
    Ok(match passed_over > after {
        true => Found::Nothing((after, passed_over).into()),
        false => Found::Batch(batch),
    })
}

/// How many of this machine's changes that are wanted again could be published under `former`, and not under `projects`.
pub(super) fn count_dropped(tx: &Tx, former: &[String], projects: &[String]) -> Result<i64> {
    let own = tx.sources().get(OWN_KEY)?;
    let mut dropped = 0;
    let mut left = own.wanted.clone();
    while let Some((after, _)) = left.first()
        && let entries @ [.., last] = &tx.relay_log().entries(&own, *after, MAX_CHANGES)?[..]
    {
        for entry in entries.iter().filter(|entry| left.has(entry.n)) {
            if let Some(change) = tx.relay_log().change(entry)? {
                dropped += i64::from(
                    may_publish(tx, &change, former)? && !may_publish(tx, &change, projects)?,
                );
            }
        }
        left = left.without(&(0, last.n).into());
    }
    Ok(dropped)
}

/// The first source that has entries past the log's age, and up to `limit` of those.
fn first_expired(tx: &Tx, limit: usize) -> Result<Option<(Source, Vec<LogEntry>)>> {
    for source in tx.sources().list()? {
        let expired = tx.relay_log().expired(&source, limit)?;
        if !expired.is_empty() {
            return Ok(Some((source, expired)));
        }
    }
    Ok(None)
}

fn drop_expired(tx: &Tx) -> Result<()> {
    let Some((source, expired)) = first_expired(tx, MAX_CHANGES)? else {
        return Ok(());
    };
    if source.key == OWN_KEY {
        undelivered::tell_of_expiry(tx, &expired)?;
    }
    let last = expired.last().map_or(0, |last| last.n);
    tx.relay_log().drop_through(&source, last)
}

impl Mailbox {
    /// The numbers that the stream is to be given again.
    pub fn wanted(&self) -> Result<Inventory> {
        let sources = self.store.read(|tx| tx.sources().wanted())?;
        Ok(sources
            .into_iter()
            .map(|source| (source.key, source.wanted))
            .collect())
    }

    /// The keys of the machines that are waiting for their own changes.
    pub fn restored_machines(&self) -> Result<Vec<String>> {
        let sources = self.store.read(|tx| tx.sources().wanted())?;
        let restored = sources.into_iter().filter(|source| source.maker_lacks);
        Ok(restored.map(|source| source.key).collect())
    }

    /// A batch of the changes of `key` from the start of `range`. If this machine cannot give those, they are no longer
    /// wanted of it, and this gives None.
    pub fn resend(&self, key: &str, range: Range, projects: &[String]) -> Result<Option<Batch>> {
        match self.store.read(|tx| find(tx, key, range, projects))? {
            Found::Batch(mut batch) => {
                self.issue_tickets(&mut batch.changes)?;
                Ok(Some(batch))
            }
            Found::Nothing(numbers) => self.forgo(key, &numbers).map(|()| None),
        }
    }

    /// Leaves these changes of `key` for other machines to give.
    pub fn forgo(&self, key: &str, numbers: &Ranges) -> Result<()> {
        self.store.write_derived(|tx| {
            let mut source = tx.sources().get(key)?;
            source.wanted = source.wanted.without(numbers);
            tx.sources().put(&source).map(drop)
        })
    }

    /// Drops what is past the log's age, and tells the senders of the mail in it that has not been delivered.
    pub fn trim_relay_log(&self) -> Result<()> {
        while self.store.read(|tx| first_expired(tx, 1))?.is_some() {
            let started = Instant::now();
            self.change(drop_expired)?;
            let_others_write(started);
        }
        Ok(())
    }
}
