//! An open transaction, and the few ways that queries use it.

use rusqlite::{Connection, OptionalExtension, Params, Row, types::ValueRef};

use crate::mail::error::Result;

/// A transaction that rolls back when it is dropped, even by a panic.
pub struct Tx<'a> {
    pub(super) connection: &'a Connection,
    pub(super) project: Option<String>,
}

impl<'a> Tx<'a> {
    pub(super) fn begin(connection: &'a Connection, statement: &str) -> Result<Self> {
        connection.prepare_cached(statement)?.execute([])?;
        Ok(Self {
            connection,
            project: None,
        })
    }

    pub(super) fn commit(self) -> Result<()> {
        self.run("COMMIT", []).map(drop)
    }

    /// Makes a commit that changes nothing sync all the same. The answer to a repeated request promises
    /// that the first one is stored, but its writer may have been killed before syncing, or may not sync.
    pub fn force_sync(&self) -> Result<()> {
        self.run(
            "UPDATE mailbox SET displaced = iif(displaced IS 0, NULL, 0)",
            [],
        )
        .map(drop)
    }

    /// Returns how many rows changed.
    /// For a table that is made on first use. This passes over no rows, so it may be asked for each message.
    pub(super) fn has_table(&self, name: &str) -> Result<bool> {
        // A statement makes SQLite load the schema again if another connection has changed it.
        self.number("SELECT 1 FROM sqlite_schema LIMIT 1", [])?;
        Ok(self.connection.table_exists(None, name)?)
    }

    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        convert: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(params, convert)
            .optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, convert)?
            .collect::<Result<_, _>>()?)
    }

    /// The integer that `sql` selects, or 0 for no row or null.
    pub(super) fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self
            .first(sql, params, |row| row.get::<_, Option<i64>>(0))?
            .flatten()
            .unwrap_or(0))
    }
}

impl Drop for Tx<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            // If even this fails, closing the connection rolls back.
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

/// A column as text. Other writers may store any type there, and their mail must still be readable.
pub(super) fn maybe_text(row: &Row, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(match row.get_ref(column)? {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    })
}

pub(super) fn text(row: &Row, column: usize) -> rusqlite::Result<String> {
    maybe_text(row, column).map(Option::unwrap_or_default)
}
