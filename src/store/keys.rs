//! The first answer to each keyed send, kept so that a retry gets it again.

use jiff::Timestamp;
use rusqlite::params;

use super::Tx;
use crate::mail::error::Result;

impl Tx<'_> {
    /// The digest and the receipts stored under a key.
    pub fn keyed_send(&self, sender: &str, key: &str) -> Result<Option<(Vec<u8>, String)>> {
        let sql = "SELECT digest, receipts FROM send_keys WHERE sender = ? AND key = ?";
        self.first(sql, [sender, key], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn keep_send(
        &self,
        sender: &str,
        key: &str,
        digest: &[u8],
        receipts: &str,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO send_keys (sender, key, digest, receipts, at) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![sender, key, digest, receipts, now.as_millisecond()]).map(drop)
    }
}
