//! True answers for a reader that cannot write.
//!
//! Other programs' writes must be applied before we answer. A reader that may not write the file, or cannot have its
//! lock, applies them to a copy in memory instead.

use std::{cell::RefCell, time::Duration};

use rusqlite::{Connection, backup::Backup, config::DbConfig};

use super::Tx;
use crate::mail::error::Result;

/// Roughly what it takes to copy a kilobyte, and to apply one note.
const TIME_PER_KILOBYTE: Duration = Duration::from_micros(1);
const TIME_PER_NOTE: Duration = Duration::from_micros(20);

/// The copy with the `data_version` at which it was taken, so that it serves until the file changes.
#[derive(Default)]
pub struct PrivateCopy(RefCell<Option<(i64, Connection)>>);

impl PrivateCopy {
    /// About how long it would take to make a copy of the file that `source` reads.
    pub fn cost(source: &Tx) -> Result<Duration> {
        let bytes =
            source.number("PRAGMA page_count", [])? * source.number("PRAGMA page_size", [])?;
        Ok(TIME_PER_KILOBYTE * (bytes >> 10) as u32
            + TIME_PER_NOTE * source.outside().count()? as u32)
    }

    /// Runs `job` on the snapshot of `source`, with other programs' writes applied.
    pub fn read<T>(&self, source: &Tx, job: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let version = source.number("PRAGMA data_version", [])?;
        let copy = match self.0.take().filter(|(taken_at, _)| *taken_at == version) {
            Some((_, copy)) => copy,
            None => take(source)?,
        };
        let answer = begin(&copy, source).and_then(|tx| job(&tx));
        self.0.replace(Some((version, copy)));
        answer
    }

    /// Frees the copy's memory.
    pub fn forget(&self) {
        self.0.take();
    }
}

fn take(source: &Tx) -> Result<Connection> {
    let mut copy = Connection::open_in_memory()?;
    copy.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    copy.pragma_update(None, "page_size", source.number("PRAGMA page_size", [])?)?;
    copy.pragma_update(None, "temp_store", "MEMORY")?;
    Backup::new(source.connection, &mut copy)?.step(-1)?;
    let tx = begin(&copy, source)?;
    tx.outside().apply_all()?;
    tx.commit().map(|()| copy)
}

fn begin<'a>(copy: &'a Connection, source: &Tx<'a>) -> Result<Tx<'a>> {
    let tx = Tx::begin(copy, "BEGIN")?.within(source.context());
    tx.load_header().map(|_| tx)
}
