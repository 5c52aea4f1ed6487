//! The first answer to each keyed send and to each reply that completed a delivery, kept so that a retry gets it again.

use jiff::Timestamp;
use rusqlite::{Row, params, types::Type};
use serde::{Serialize, de::DeserializeOwned};

use super::tx::{queries, text};
use crate::mail::error::Result;

queries!(Receipts from receipts);

fn parse<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let damaged =
        |error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error));
    serde_json::from_str(&text(row, column)?).map_err(damaged)
}

impl Receipts<'_> {
    /// The digest and the receipts stored under a key.
    pub fn of_key<T: DeserializeOwned>(
        &self,
        sender: &str,
        key: &str,
    ) -> Result<Option<(Vec<u8>, T)>> {
        let sql = "SELECT digest, receipts FROM send_keys WHERE sender = ? AND key = ?";
        self.first(sql, [sender, key], |row| Ok((row.get(0)?, parse(row, 1)?)))
    }

    pub fn keep_for_key(
        &self,
        sender: &str,
        key: &str,
        digest: &[u8],
        receipts: &impl Serialize,
    ) -> Result<()> {
        let sql =
            "INSERT INTO send_keys (sender, key, digest, receipts, at) VALUES (?, ?, ?, ?, ?)";
        let receipts = serde_json::json!(receipts).to_string();
        self.run(sql, params![sender, key, digest, receipts, self.now_ms()])
            .map(drop)
    }

    pub fn of_token<T: DeserializeOwned>(&self, token: &str) -> Result<Option<T>> {
        self.first(
            "SELECT receipts FROM completions WHERE token = ?",
            [token],
            |row| parse(row, 0),
        )
    }

    pub fn keep_for_token(&self, token: &str, receipts: &impl Serialize) -> Result<()> {
        let receipts = serde_json::json!(receipts).to_string();
        self.run(
            "INSERT INTO completions VALUES (?, ?, ?)",
            params![token, receipts, self.now_ms()],
        )
        .map(drop)
    }

    /// Deletes up to `limit` of each kind that are older than `cutoff`, and says whether more may remain.
    pub(super) fn forget(&self, cutoff: Timestamp, limit: i64) -> Result<bool> {
        let deleted = [
            "DELETE FROM send_keys WHERE rowid IN (SELECT rowid FROM send_keys WHERE at < ? LIMIT ?)",
            "DELETE FROM completions WHERE token IN (SELECT token FROM completions WHERE at < ? LIMIT ?)",
        ]
        .map(|sql| self.run(sql, [cutoff.as_millisecond(), limit]));
        deleted.into_iter().try_fold(false, |has_more, count| {
            Ok(count? as i64 == limit || has_more)
        })
    }
}
