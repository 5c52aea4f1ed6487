//! Looking at the file without creating, migrating or changing it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::backup::Backup;

use super::{
    Tx,
    connection::{FileConnection, connect},
    failure, migrations, open, retry_while_busy,
};
use crate::mail::error::{Error, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ReadOnlyConnection {
    path: PathBuf,
    connection: FileConnection,
    busy_timeout: Duration,
}

impl ReadOnlyConnection {
    /// Returns None if there is no file yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Self::open_with_timeout(path, BUSY_TIMEOUT)
    }

    fn open_with_timeout(path: &Path, busy_timeout: Duration) -> Result<Option<Self>> {
        let file = match fs::metadata(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            found => open::check_file(path, found)?,
        };
        // SQLite's read-only flag is not used, because such a connection leaves `-wal` and `-shm` files behind.
        let connection = FileConnection::open(path, &file, busy_timeout)
            .map_err(|error| failure::explained(path, error))?;
        connection.execute_batch("PRAGMA query_only = ON").map_err(|error| failure::explain(path, &error))?;
        Ok(Some(Self { path: path.into(), connection, busy_timeout }))
    }

    pub fn is_in_place(&self) -> bool {
        self.connection.is_in_place()
    }

    /// Runs `job` on one snapshot of the file as it is, and tells it the format.
    pub fn read_as_it_is<T>(&self, job: impl FnOnce(&Tx, i64) -> Result<T>) -> Result<T> {
        let begin = || {
            let tx = Tx::begin(&self.connection, "BEGIN")?;
            let format = migrations::usable_format(&tx, &self.path);
            self.connection.track_wal();
            Ok((tx, format?))
        };
        let outcome = retry_while_busy(self.busy_timeout, begin).and_then(|(tx, format)| job(&tx, format));
        outcome.map_err(|error| failure::explained(&self.path, error))
    }

    /// Runs `job` on one snapshot of the mail. Gives None if the file has yet to be upgraded.
    pub fn read<T>(&self, job: impl FnOnce(&Tx) -> Result<T>) -> Result<Option<T>> {
        self.read_as_it_is(|tx, format| (format == migrations::FORMAT).then(|| job(tx)).transpose())
    }

    /// Copies one snapshot into the empty file `to`, and gives how many messages that holds.
    /// `report` is given the pages copied and the total, and can stop the copy by returning an error.
    pub fn copy_to(&self, to: &Path, report: impl Fn(i64, i64) -> Result<()>) -> Result<i64> {
        let failed =
            |error| Error::Output(format!("Cannot write the copy: {error}. Check the disk's free space."));
        // Within a read transaction, other writers do not make the copying start again.
        self.read_as_it_is(|tx, _| {
            let mut copy = connect(to).map_err(failed)?;
            copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").map_err(failed)?;
            let backup = Backup::new(tx.connection, &mut copy)?;
            loop {
                let step = backup.step(4096).map_err(failed)?;
                let progress = backup.progress();
                report((progress.pagecount - progress.remaining).into(), progress.pagecount.into())?;
                if step == rusqlite::backup::StepResult::Done {
                    return if tx.knows_table("messages")? { tx.count_messages() } else { Ok(0) };
                }
            }
        })
    }
}

/// How many messages the file holds, if that can be told.
pub fn count_messages(path: &Path) -> Option<i64> {
    let count = |tx: &Tx, format| match format {
        migrations::FORMAT => tx.number("SELECT sum(n) FROM tally WHERE agent = '*' OR NOT broadcast", []),
        _ => tx.count_messages(),
    };
    ReadOnlyConnection::open_with_timeout(path, Duration::from_secs(1)).ok()??.read_as_it_is(count).ok()
}

#[test]
fn the_read_only_connection_syncs_as_fully_as_the_one_that_writes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mail.db");
    let writer = open::Database::open(&path, BUSY_TIMEOUT).unwrap();
    let reader = ReadOnlyConnection::open(&path).unwrap().unwrap();
    for connection in [&writer.connection, &reader.connection] {
        let sql = "SELECT * FROM pragma_fullfsync, pragma_synchronous";
        assert_eq!(connection.query_row(sql, [], |row| <(i64, i64)>::try_from(row)).unwrap(), (1, 2));
    }
}
