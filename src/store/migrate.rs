//! Format versions, and the steps between them. A released step is never edited.

use std::path::Path;

use super::{
    Tx,
    failure::{self, ANOTHER_PATH},
    tx::text,
};
use crate::mail::error::{Error, Result};

/// `PRAGMA user_version` of the files that we write. The Python tool's files, and empty ones, have 0.
pub const FORMAT: i64 = 1;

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

pub fn upgrade(tx: &Tx, format: i64) -> Result<()> {
    if format < 1 {
        to_format_1(tx)?;
    }
    Ok(())
}

impl Tx<'_> {
    /// Asks the file: the connection's cached schema may predate another process's migration.
    pub(super) fn knows_table(&self, name: &str) -> Result<bool> {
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

fn to_format_1(tx: &Tx) -> Result<()> {
    if tx.knows_table("messages")? {
        rebuild_messages(tx)?;
    } else {
        tx.connection.execute_batch(include_str!("schema/1-messages.sql"))?;
    }
    Ok(tx.connection.execute_batch(concat!(
        include_str!("schema/python.sql"),
        include_str!("schema/1-tables.sql"),
        include_str!("schema/1-triggers.sql"),
        "PRAGMA user_version = 1"
    ))?)
}

/// Gives `messages` its `seq`, keeping any columns, indexes and triggers that the user has added.
fn rebuild_messages(tx: &Tx) -> Result<()> {
    let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let columns = message_columns(tx)?;
    let attached =
        "SELECT sql FROM sqlite_schema WHERE tbl_name = 'messages' AND type <> 'table' AND sql NOT NULL";
    let attached = tx.all(attached, [], |row| text(row, 0))?;

    // The legacy rename leaves views and foreign keys pointing at the name, and so at the new table.
    tx.connection.execute_batch(concat!(
        "PRAGMA legacy_alter_table = ON;
         ALTER TABLE messages RENAME TO messages_format_0;
         PRAGMA legacy_alter_table = OFF;",
        include_str!("schema/1-messages.sql")
    ))?;
    for (name, kind) in columns.iter().filter(|(name, _)| !PYTHON_COLUMNS.contains(&name.as_str())) {
        tx.connection.execute(&format!("ALTER TABLE messages ADD COLUMN {} {kind}", quote(name)), [])?;
    }
    let names = columns.iter().map(|(name, _)| quote(name)).collect::<Vec<_>>().join(", ");
    tx.connection.execute_batch(&format!(
        "INSERT INTO messages ({names}) SELECT {names} FROM messages_format_0 ORDER BY rowid;
         DROP TABLE messages_format_0"
    ))?;
    for definition in attached {
        tx.connection.execute(&definition, [])?;
    }
    Ok(())
}
