//! Making sure that deleted mail has left the files too.
//!
//! Our connections overwrite what they delete (`secure_delete`), and the search index does the same. That leaves two
//! places: the pages as they were before, which last until the WAL has been checkpointed and emptied, and the free
//! space of a file that other programs or earlier versions have written.

use std::time::Duration;

use rusqlite::Connection;

use super::{Store, failure, long_job::Job, retry_while_busy};
use crate::mail::error::Result;

/// Marks a file that we have created or rebuilt, so that its free space holds nothing. The number spells "AMBX".
pub(super) const MARK_AS_WIPED: &str = "PRAGMA application_id = 0x414d4258";
/// How long to wait for the readers that still use the WAL. After that it is left to the last connection to close.
const READERS_TIMEOUT: Duration = Duration::from_secs(2);

/// Rewrites the file with only what its tables hold.
pub(super) fn rebuild(connection: &Connection) -> rusqlite::Result<()> {
    // VACUUM's working copy is as large as the mailbox.
    connection.execute_batch("PRAGMA temp_store = FILE")?;
    let rebuilt = connection.execute_batch(&format!("VACUUM; {MARK_AS_WIPED}"));
    connection
        .execute_batch("PRAGMA temp_store = MEMORY")
        .and(rebuilt)
}

impl Store {
    /// Call this after a deletion has committed. The first time on a file that we did not create, it rebuilds the file.
    pub fn wipe(&self) -> Result<()> {
        let (mark, size) = self.read(|tx| {
            Ok((
                tx.number("PRAGMA application_id", [])?,
                tx.count_messages_quickly()?,
            ))
        })?;
        if mark != 0 {
            return self.empty_wal();
        }
        let _job = self.long_job(Job::Repair, size);
        self.compact()
    }

    pub(super) fn compact(&self) -> Result<()> {
        self.write_derived(|tx| tx.search_index().discard())?;
        self.with_database(|database| {
            retry_while_busy(self.busy_timeout.get(), || {
                Ok(rebuild(&database.connection)?)
            })
        })?;
        self.empty_wal()
    }

    fn empty_wal(&self) -> Result<()> {
        let outcome = self.with_database(|database| {
            retry_while_busy(
                self.busy_timeout.get().min(READERS_TIMEOUT),
                || match database.empty_wal() {
                    true => Ok(()),
                    false => Err(failure::busy().into()),
                },
            )
        });
        outcome.or_else(|error| {
            if error.retryable() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
