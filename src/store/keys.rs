//! The first answer to each keyed send, kept so that a retry gets it again.

use jiff::Timestamp;
use rusqlite::{params, types::Type};
use serde::{Serialize, de::DeserializeOwned};

use super::{Tx, tx::text};
use crate::mail::error::Result;

impl Tx<'_> {
    /// The digest and the receipts stored under a key.
    pub fn keyed_send<T: DeserializeOwned>(
        &self,
        sender: &str,
        key: &str,
    ) -> Result<Option<(Vec<u8>, T)>> {
        let sql = "SELECT digest, receipts FROM send_keys WHERE sender = ? AND key = ?";
        let damaged =
            |error| rusqlite::Error::FromSqlConversionFailure(1, Type::Text, Box::new(error));
        self.first(sql, [sender, key], |row| {
            Ok((
                row.get(0)?,
                serde_json::from_str(&text(row, 1)?).map_err(damaged)?,
            ))
        })
    }

    pub fn keep_send(
        &self,
        sender: &str,
        key: &str,
        digest: &[u8],
        receipts: &impl Serialize,
        now: Timestamp,
    ) -> Result<()> {
        let sql =
            "INSERT INTO send_keys (sender, key, digest, receipts, at) VALUES (?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![
                sender,
                key,
                digest,
                serde_json::json!(receipts).to_string(),
                now.as_millisecond()
            ],
        )
        .map(drop)
    }
}
