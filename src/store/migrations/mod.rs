//! Format versions, and the steps between them. A released step is never edited.

mod format_1;
mod format_2;
mod format_3;

use std::path::Path;

use rusqlite::{Batch, Connection, StatementStatus, fallible_iterator::FallibleIterator};

pub use self::format_3::BLANK_OLD_RECEIPTS;
use super::{
    Store, Tx,
    failure::{self, ANOTHER_PATH},
    long_job::{Job, LongJob},
    wipe::MARK_AS_WIPED,
};
use crate::mail::error::{Error, Result};

/// The SQL of each step. The first leads to format 1, the second from there to format 2, and so on.
const MIGRATIONS: &[fn(&Tx) -> Result<String>] = &[
    format_1::script,
    |_| Ok(format_2::script()),
    format_3::script,
];

/// `PRAGMA user_version` of the files that we write. The Python tool's files, and empty ones, have 0.
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

/// About how many of the statements of each step pass over all the mail.
const PASSES: [i64; MIGRATIONS.len()] = [9, 0, 6];

/// The triggers that are not ours.
pub const USER_TRIGGERS: &str = "SELECT 1 FROM sqlite_schema WHERE type = 'trigger'
    AND name NOT GLOB 'note_message_*' AND name NOT GLOB 'note_receipt_*' AND name NOT GLOB 'note_watch_*'";

/// The file's format, unless the file is some other program's or needs a newer version.
pub fn usable_format(tx: &Tx, path: &Path) -> Result<i64> {
    let format = tx.number("PRAGMA user_version", [])?;
    let foreign = || failure::storage(path, "it is a database, but not a mailbox", ANOTHER_PATH);
    if tx.knows_table("mailbox")? {
        // Every later format must keep this column, or this version would call its files foreign.
        let recorded = tx.first("SELECT format FROM mailbox", [], |row| row.get(0));
        let recorded: i64 = recorded.map_err(|_| foreign())?.ok_or_else(foreign)?;
        // A file restored from an SQL dump has lost its `user_version`.
        let format = if format == 0 { recorded } else { format };
        let usable = format == recorded && format <= FORMAT;
        return if usable {
            Ok(format)
        } else {
            Err(Error::NewerFormat {
                path: path.into(),
                format,
            })
        };
    }
    let is_python = format_1::has_python_columns(tx)?;
    match format {
        0 if is_python || tx.number("SELECT count(*) FROM sqlite_schema", [])? == 0 => Ok(0),
        _ if is_python && format > FORMAT => Err(Error::NewerFormat {
            path: path.into(),
            format,
        }),
        _ => Err(foreign()),
    }
}

/// Like `usable_format`, for a file that has already passed that check. It is quick if the format is ours.
pub fn current_format(tx: &Tx, path: &Path) -> Result<i64> {
    if tx.number("PRAGMA user_version", [])? == FORMAT {
        Ok(FORMAT)
    } else {
        usable_format(tx, path)
    }
}

/// Makes an empty file a mailbox. Unlike an upgrade, this has a transaction of its own, so that a first
/// command that is refused does not leave a file without tables.
pub fn create(connection: &Connection, path: &Path) -> Result<()> {
    let tx = Tx::begin(connection, "BEGIN IMMEDIATE")?;
    // Another process may have created the tables while this one waited for the lock.
    if usable_format(&tx, path)? == 0 && !tx.knows_table("messages")? {
        migrate(&tx, 0, FORMAT, |_| ())?;
        connection.execute_batch(MARK_AS_WIPED)?;
    }
    tx.commit()
}

/// Brings the file from `format` to ours within `tx`. A long upgrade returns the `LongJob` that announces
/// it, which the caller keeps until the commit.
pub fn upgrade<'a>(tx: &Tx, format: i64, store: &'a Store) -> Result<Option<LongJob<'a>>> {
    if format >= FORMAT {
        return Ok(None);
    }
    let size = if tx.knows_table("messages")? {
        tx.number(
            "SELECT (SELECT max(rowid) FROM messages) - (SELECT min(rowid) FROM messages)",
            [],
        )?
    } else {
        0
    };
    let job = store.long_job(Job::Upgrade, size);
    tx.cache_much()?;
    let passes: i64 = PASSES.iter().skip(format as usize).sum();
    let mut done = 0;
    migrate(tx, format, FORMAT, |steps| {
        // Only the statements that pass over the mail take any time.
        done += i64::from(steps > size.min(i32::MAX.into()) as i32);
        job.iter()
            .for_each(|job| job.report(done.min(passes), passes));
    })?;
    tx.connection.execute_batch("PRAGMA cache_size = -2000")?;
    Ok(job)
}

/// Runs the steps between two formats. `report` is given SQLite's step count for each statement.
fn migrate(tx: &Tx, from: i64, to: i64, mut report: impl FnMut(i32)) -> Result<()> {
    for (_, script) in (1..=to)
        .zip(MIGRATIONS)
        .filter(|(format, _)| *format > from)
    {
        let script = script(tx)?;
        let mut statements = Batch::new(tx.connection, &script);
        while let Some(mut statement) = statements.next()? {
            statement.raw_query().next()?;
            report(statement.get_status(StatementStatus::VmStep));
        }
    }
    Ok(tx.connection.execute_batch(&format!(
        "UPDATE mailbox SET format = {to}; PRAGMA user_version = {to}"
    ))?)
}

/// An empty mailbox of `format`, in memory.
pub fn empty_mailbox(format: i64) -> Result<Connection> {
    let mailbox = Connection::open_in_memory()?;
    let tx = Tx::begin(&mailbox, "BEGIN")?;
    migrate(&tx, 0, format, |_| ())?;
    tx.commit().map(|()| mailbox)
}

impl Tx<'_> {
    /// Whether the schema has an object called `name`. This reads the file, because the connection's
    /// cached schema may predate another process's migration.
    pub fn knows_table(&self, name: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM sqlite_schema WHERE name = ?", [name])? == 1)
    }
}
