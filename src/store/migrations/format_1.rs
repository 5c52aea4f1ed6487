//! The step to format 1, from an empty file or one of the Python tool's.

use crate::{
    mail::error::Result,
    store::{Tx, tx::text},
};

const MESSAGES: &str = include_str!("1-messages.sql");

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

/// The name of each column of `messages`, and the rest of a definition that would add it again.
fn message_columns(tx: &Tx) -> Result<Vec<(String, String)>> {
    let sql = r#"SELECT name, type || ifnull(iif("notnull", ' NOT NULL', '') || ' DEFAULT ' || dflt_value, '')
                 FROM pragma_table_info('messages')"#;
    tx.all(sql, [], |row| Ok((text(row, 0)?, text(row, 1)?)))
}

pub fn has_python_columns(tx: &Tx) -> Result<bool> {
    let columns = message_columns(tx)?;
    Ok(PYTHON_COLUMNS
        .iter()
        .all(|needed| columns.iter().any(|(name, _)| name == needed)))
}

pub fn script(tx: &Tx) -> Result<String> {
    let messages = if tx.knows_table("messages")? {
        rebuild_messages(tx)?
    } else {
        MESSAGES.into()
    };
    let rest = [
        include_str!("1-python.sql"),
        include_str!("1-tables.sql"),
        include_str!("1-triggers.sql"),
    ];
    Ok(format!("{messages}{}", rest.concat()))
}

/// The SQL that gives `messages` its `seq`, keeping any columns, indexes and triggers that the user has added.
fn rebuild_messages(tx: &Tx) -> Result<String> {
    let quote = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let columns = message_columns(tx)?;
    let names = columns
        .iter()
        .map(|(name, _)| quote(name))
        .collect::<Vec<_>>()
        .join(", ");
    let added = columns
        .iter()
        .filter(|(name, _)| !PYTHON_COLUMNS.contains(&name.as_str()));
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
