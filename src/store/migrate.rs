//! Format versions, and the steps between them. A released step is never edited.

use std::path::Path;

use rusqlite::{Batch, Connection, StatementStatus, fallible_iterator::FallibleIterator};

use super::{
    Store, Tx,
    failure::{self, ANOTHER_PATH},
    long_job::{Job, LongJob},
    tx::text,
};
use crate::mail::error::{Error, Result};

/// `PRAGMA user_version` of the files that we write. The Python tool's files, and empty ones, have 0.
pub const FORMAT: i64 = 1;

const MESSAGES: &str = include_str!("schema/1-messages.sql");
/// About how many of the statements of an upgrade pass over all the mail.
const PASSES: i64 = 9;

const PYTHON_COLUMNS: [&str; 12] = [
    "id",
    "sender",
    "recipient",
    "subject",
    "body",
    "refs",
    "reply_to",
    "type",
    "ttl_hours",
    "created",
    "read_at",
    "acked_at",
];

/// The file's format, unless the file is some other program's or needs a newer version.
pub fn usable_format(tx: &Tx, path: &Path) -> Result<i64> {
    let format = tx.number("PRAGMA user_version", [])?;
    let foreign = || failure::storage(path, "it is a database, but not a mailbox", ANOTHER_PATH);
    if tx.knows_table("mailbox")? {
        let recorded = tx.first("SELECT format, oldest_format FROM mailbox", [], |row| row.try_into());
        let (recorded, oldest): (i64, i64) = recorded.map_err(|_| foreign())?.ok_or_else(foreign)?;
        // A file restored from an SQL dump has lost its `user_version`.
        let format = if format == 0 { recorded } else { format };
        let usable = format == recorded && oldest <= FORMAT;
        return if usable { Ok(format) } else { Err(Error::NewerFormat { path: path.into(), format }) };
    }
    let is_python = has_python_columns(tx)?;
    match format {
        0 if is_python || tx.number("SELECT count(*) FROM sqlite_schema", [])? == 0 => Ok(0),
        _ if is_python && format > FORMAT => Err(Error::NewerFormat { path: path.into(), format }),
        _ => Err(foreign()),
    }
}

/// As `usable_format`, but quick for a file that has passed that once and still has our version.
pub fn current_format(tx: &Tx, path: &Path) -> Result<i64> {
    if tx.number("PRAGMA user_version", [])? == FORMAT { Ok(FORMAT) } else { usable_format(tx, path) }
}

/// The job, if it is a long one, is to be kept until the commit.
pub fn upgrade<'a>(tx: &Tx, format: i64, store: &'a Store) -> Result<Option<LongJob<'a>>> {
    if format >= FORMAT {
        return Ok(None);
    }
    let size = if tx.knows_table("messages")? {
        tx.number("SELECT max(rowid) - min(rowid) FROM messages", [])?
    } else {
        0
    };
    let job = store.long_job(Job::Upgrade, size);
    // Ids are random, so building their index in a small cache would read and write each page many times.
    tx.connection.execute_batch("PRAGMA cache_size = -262144")?;
    let script = to_format_1(tx)?;
    let (mut statements, mut done) = (Batch::new(tx.connection, &script), 0);
    while let Some(mut statement) = statements.next()? {
        statement.raw_query().next()?;
        // Only the statements that pass over the mail take any time.
        done += i64::from(statement.get_status(StatementStatus::VmStep) > size.min(i32::MAX.into()) as i32);
        job.iter().for_each(|job| job.report(done.min(PASSES), PASSES));
    }
    tx.connection.execute_batch("PRAGMA cache_size = -2000")?;
    Ok(job)
}

/// Upgrades a database of format 0 that is ours alone.
pub fn upgrade_copy(copy: &Connection) -> Result<()> {
    copy.execute_batch("PRAGMA foreign_keys = OFF")?;
    let tx = Tx::begin(copy, "BEGIN")?;
    copy.execute_batch(&to_format_1(&tx)?)?;
    tx.commit()
}

impl Tx<'_> {
    /// Asks the file: the connection's cached schema may predate another process's migration.
    pub fn knows_table(&self, name: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM sqlite_schema WHERE name = ?", [name])? == 1)
    }
}

/// The name of each column of `messages`, and the rest of a definition that would add it again.
fn message_columns(tx: &Tx) -> Result<Vec<(String, String)>> {
    let sql = r#"SELECT name, type || ifnull(iif("notnull", ' NOT NULL', '') || ' DEFAULT ' || dflt_value, '')
                 FROM pragma_table_info('messages')"#;
    tx.all(sql, [], |row| Ok((text(row, 0)?, text(row, 1)?)))
}

fn has_python_columns(tx: &Tx) -> Result<bool> {
    let columns = message_columns(tx)?;
    Ok(PYTHON_COLUMNS.iter().all(|needed| columns.iter().any(|(name, _)| name == needed)))
}

fn to_format_1(tx: &Tx) -> Result<String> {
    let messages = if tx.knows_table("messages")? { rebuild_messages(tx)? } else { MESSAGES.into() };
    let rest = [
        include_str!("schema/python.sql"),
        include_str!("schema/1-tables.sql"),
        include_str!("schema/1-triggers.sql"),
    ];
    Ok(format!("{messages}{}PRAGMA user_version = 1", rest.concat()))
}

/// The SQL that gives `messages` its `seq`, keeping any columns, indexes and triggers that the user has added.
fn rebuild_messages(tx: &Tx) -> Result<String> {
    let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let columns = message_columns(tx)?;
    let names = columns.iter().map(|(name, _)| quote(name)).collect::<Vec<_>>().join(", ");
    let added = columns.iter().filter(|(name, _)| !PYTHON_COLUMNS.contains(&name.as_str()));
    let added: String = added
        .map(|(name, kind)| format!("ALTER TABLE messages ADD COLUMN {} {kind};", quote(name)))
        .collect();
    let attached = "SELECT sql || char(10) || ';' FROM sqlite_schema WHERE tbl_name = 'messages' AND type <> 'table' AND sql NOT NULL";
    let attached = tx.all(attached, [], |row| text(row, 0))?.concat();
    // The legacy rename leaves views and foreign keys pointing at the name, and so at the new table.
    Ok(format!(
        "PRAGMA legacy_alter_table = ON;
         ALTER TABLE messages RENAME TO messages_format_0;
         PRAGMA legacy_alter_table = OFF;
         {MESSAGES} {added}
         INSERT INTO messages ({names}) SELECT {names} FROM messages_format_0 ORDER BY rowid;
         DROP TABLE messages_format_0;
         {attached}"
    ))
}
