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
    let ours = match format {
        FORMAT => tx.knows_table("mailbox")?,
        0 => tx.number("SELECT count(*) FROM sqlite_schema", [])? == 0 || has_python_columns(tx)?,
        _ => has_python_columns(tx)?,
    };
    if !ours {
        return Err(failure::storage(path, "it is a database, but not a mailbox", ANOTHER_PATH));
    }
    let compatible = "SELECT format = ?1 AND oldest_format <= ?2 FROM mailbox";
    if (0..=FORMAT).contains(&format)
        || tx.knows_table("mailbox")? && tx.number(compatible, [format, FORMAT])? == 1
    {
        return Ok(format);
    }
    Err(Error::NewerFormat { path: path.into(), format })
}

pub fn upgrade(tx: &Tx, format: i64) -> Result<()> {
    if format < 1 {
        to_format_1(tx)?;
    }
    Ok(())
}

impl Tx<'_> {
    pub(super) fn knows_table(&self, name: &str) -> Result<bool> {
        Ok(self.connection.table_exists(None, name)?)
    }
}

/// The name and declared type of each column of `messages`.
fn message_columns(tx: &Tx) -> Result<Vec<(String, String)>> {
    tx.all("SELECT name, type FROM pragma_table_info('messages')", [], |row| {
        Ok((text(row, 0)?, text(row, 1)?))
    })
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

    // The legacy rename leaves views pointing at the name, and so at the new table.
    tx.connection.execute_batch(concat!(
        "PRAGMA legacy_alter_table = ON;
         ALTER TABLE messages RENAME TO messages_format_0;
         PRAGMA legacy_alter_table = OFF;",
        include_str!("schema/1-messages.sql")
    ))?;
    for (name, kind) in columns.iter().filter(|(name, _)| !PYTHON_COLUMNS.contains(&name.as_str())) {
        tx.connection
            .execute(&format!("ALTER TABLE messages ADD COLUMN {} {}", quote(name), quote(kind)), [])?;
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
