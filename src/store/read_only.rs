//! Looking at the file without creating, migrating or changing it.

use std::{path::Path, time::Duration};

use rusqlite::{
    ErrorCode,
    backup::{Backup, StepResult},
};

use super::{
    MailboxFile, Tx,
    connection::{FileConnection, connect},
    failure, migrations,
    private_copy::PrivateCopy,
    retry_while_busy,
    search::DROP_INDEX,
    tx::Context,
    wipe,
};
use crate::mail::error::{Error, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ReadOnlyConnection {
    path: MailboxFile,
    connection: FileConnection,
    busy_timeout: Duration,
    private_copy: PrivateCopy,
}

impl ReadOnlyConnection {
    /// Returns None if there is no file yet.
    pub fn open(path: &MailboxFile) -> Result<Option<Self>> {
        path.check_disk()
            .and_then(|()| Self::open_on_any_disk(path))
    }

    /// For taking a copy, which is how mail gets off a shared disk.
    pub fn open_on_any_disk(path: &MailboxFile) -> Result<Option<Self>> {
        Self::open_with_timeout(path, BUSY_TIMEOUT)
    }

    fn open_with_timeout(path: &MailboxFile, busy_timeout: Duration) -> Result<Option<Self>> {
        let file = match path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            found => path.check_kind(found)?,
        };
        // SQLite's read-only flag is not used, because such a connection leaves `-wal` and `-shm` files behind.
        let connection = FileConnection::open(path, &file, busy_timeout)
            .map_err(|error| failure::explained(path, error))?;
        connection
            .execute_batch("PRAGMA query_only = ON")
            .map_err(|error| failure::explain(path, &error))?;
        Ok(Some(Self {
            path: path.clone(),
            connection,
            busy_timeout,
            private_copy: PrivateCopy::default(),
        }))
    }

    pub fn is_in_place(&self) -> bool {
        self.connection.is_in_place()
    }

    /// Runs `job` on one snapshot of the file as it is, and tells it the format.
    pub fn read_as_it_is<T>(&self, job: impl FnOnce(&Tx, i64) -> Result<T>) -> Result<T> {
        let context = Context {
            file: self.path.real(),
            project: None,
            now: jiff::Timestamp::now(),
            uptime: crate::platform::uptime::uptime(),
        };
        self.read_within(context, job)
    }

    fn read_within<T>(
        &self,
        context: Context,
        job: impl FnOnce(&Tx, i64) -> Result<T>,
    ) -> Result<T> {
        let begin = || {
            let tx = Tx::begin(&self.connection, "BEGIN")?.within(context.clone());
            let format = migrations::usable_format(&tx, &self.path);
            self.connection.track_wal();
            Ok((tx, format?))
        };
        let outcome =
            retry_while_busy(self.busy_timeout, begin).and_then(|(tx, format)| job(&tx, format));
        outcome.map_err(|error| failure::explained(&self.path, error))
    }

    /// Runs `job` on one snapshot of the mail, with other programs' writes applied to a private copy. Gives `job` back
    /// if the file has yet to be upgraded, or if that copy would take longer than `patience`.
    pub fn read<T, Job: FnOnce(&Tx) -> Result<T>>(
        &self,
        context: Context,
        patience: Duration,
        job: Job,
    ) -> Result<std::result::Result<T, Job>> {
        self.read_within(context, |tx, format| {
            if format < migrations::FORMAT {
                Ok(Err(job))
            } else if !tx.load_header()? {
                self.private_copy.forget();
                job(tx).map(Ok)
            } else if PrivateCopy::cost(tx)? > patience {
                Ok(Err(job))
            } else {
                self.private_copy.read(tx, job).map(Ok)
            }
        })
    }

    /// Copies one snapshot into the empty file `to`, and gives how many messages that holds.
    /// `report` is given the pages copied and the total, and can stop the copy by returning an error.
    pub fn copy_to(&self, to: &Path, report: impl Fn(i64, i64) -> Result<()>) -> Result<i64> {
        let failed = |error: rusqlite::Error| match error.sqlite_error_code() {
            // The second is what a missing table gives.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) => {
                failure::explain(&self.path, &error)
            }
            _ => Error::Output(format!(
                "Cannot write the copy: {error}. Check the disk's free space."
            )),
        };
        // The exclusive mode needs no shared memory, which the copy's disk may lack.
        let unsynced =
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF";
        let mut copy = connect(to).map_err(failed)?;
        copy.execute_batch(unsynced).map_err(failed)?;
        // Within a read transaction, other writers do not make the copying start again.
        let (count, format) = self.read_as_it_is(|tx, format| {
            let backup = Backup::new(tx.connection, &mut copy)?;
            loop {
                let step = backup.step(4096).map_err(failed)?;
                let progress = backup.progress();
                report(
                    (progress.pagecount - progress.remaining).into(),
                    progress.pagecount.into(),
                )?;
                if step == StepResult::Done {
                    return Ok((
                        if tx.knows_table("messages")? {
                            tx.count_messages()?
                        } else {
                            0
                        },
                        format,
                    ));
                }
            }
        })?;
        // The pages have brought along the WAL mode, and whatever is left of deleted mail in free space and in the index.
        copy.execute_batch(unsynced).map_err(failed)?;
        if format > 0 {
            copy.execute_batch(&format!("{DROP_INDEX} {}", migrations::BLANK_OLD_RECEIPTS))
                .map_err(failed)?;
        }
        wipe::rebuild(&copy).map_err(failed)?;
        report(1, 1).map(|()| count)
    }
}

/// How many messages the file holds, if that can be told.
pub fn count_messages(path: &MailboxFile) -> Option<i64> {
    let count = |tx: &Tx, format| match format {
        migrations::FORMAT if !tx.load_header()? => tx.count_messages_quickly(),
        _ => tx.count_messages(),
    };
    path.check_disk().ok()?;
    ReadOnlyConnection::open_with_timeout(path, Duration::from_secs(1))
        .ok()??
        .read_as_it_is(count)
        .ok()
}

#[test]
fn the_read_only_connection_syncs_as_fully_as_the_one_that_writes() {
    let folder = tempfile::tempdir().unwrap();
    let path = MailboxFile::new(folder.path().join("mail.db"), true);
    let writer = super::open::Database::open(&path, BUSY_TIMEOUT).unwrap();
    let reader = ReadOnlyConnection::open(&path).unwrap().unwrap();
    for connection in [&writer.connection, &reader.connection] {
        let sql = "SELECT * FROM pragma_fullfsync, pragma_synchronous";
        assert_eq!(
            connection
                .query_row(sql, [], |row| <(i64, i64)>::try_from(row))
                .unwrap(),
            (1, 2)
        );
    }
}
