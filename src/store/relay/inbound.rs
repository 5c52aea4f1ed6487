//! What is kept of arriving envelopes: the versions of copies, changes that came too early, and rejections.

use rusqlite::params;
use sha2::{Digest, Sha256};

use crate::{
    mail::{
        change::{Numbered, Rejection, Signer},
        error::Result,
        message::Seq,
    },
    store::tx::{queries, text},
};

/// The rank of a machine's claim to be the home, and the number of its change. The higher version wins.
pub type CopyVersion = (Option<i64>, i64);

const MAX_UNTRUSTED: i64 = 1000;
const MAX_UNTRUSTED_BYTES: i64 = 16 << 20;
const MAX_EARLY: i64 = 100_000;

queries!(Inbound from inbound);

impl Inbound<'_> {
    /// The version of the change that has decided the place of a copy, if any has.
    pub fn version(&self, seq: Seq, agent: &str) -> Result<Option<CopyVersion>> {
        let sql = "SELECT relay_rank, relay_number FROM copies WHERE seq = ? AND agent = ? AND relay_number NOT NULL";
        self.first(sql, params![seq, agent], |row| row.try_into())
    }

    pub fn put_version(&self, seq: Seq, agent: &str, (rank, number): CopyVersion) -> Result<()> {
        let sql = "UPDATE copies SET relay_rank = ?, relay_number = ? WHERE seq = ? AND agent = ?";
        self.run(sql, params![rank, number, seq, agent]).map(drop)
    }

    /// Keeps a change to a message that is not here, since the message may yet come.
    pub fn keep_early(&self, id: &str, change: &Numbered) -> Result<()> {
        self.run(
            "INSERT INTO relay_early VALUES (?, ?)",
            [id, &serde_json::json!(change).to_string()],
        )?;
        self.run(
            "DELETE FROM relay_early WHERE rowid <= last_insert_rowid() - ?",
            [MAX_EARLY],
        )
        .map(drop)
    }

    pub fn take_early(&self, id: &str) -> Result<Vec<Numbered>> {
        let kept = self.all(
            "SELECT change FROM relay_early WHERE id = ? ORDER BY rowid",
            [id],
            |row| text(row, 0),
        )?;
        if !kept.is_empty() {
            self.run("DELETE FROM relay_early WHERE id = ?", [id])?;
        }
        Ok(kept
            .iter()
            .filter_map(|change| serde_json::from_str(change).ok())
            .collect())
    }

    /// Keeps an envelope whose signer may turn out to be a member. No other rejected envelope can ever be applied.
    pub fn keep_untrusted(
        &self,
        Signer { machine, key }: &Signer,
        payload: &[u8],
        stream_time: Option<i64>,
    ) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO relay_untrusted VALUES (NULL, ?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![
                machine,
                key,
                stream_time,
                Sha256::digest(payload).as_slice(),
                payload
            ],
        )
        .map(drop)
    }

    /// Drops the oldest untrusted envelopes that are beyond the bounds.
    pub fn trim_untrusted(&self) -> Result<()> {
        let sql = "DELETE FROM relay_untrusted WHERE id IN (
                     SELECT id FROM (
                       SELECT id, row_number() OVER newer AS count, sum(length(payload)) OVER newer AS bytes
                       FROM relay_untrusted WINDOW newer AS (ORDER BY id DESC)
                     ) WHERE count > ? OR bytes > ?)";
        self.run(sql, [MAX_UNTRUSTED, MAX_UNTRUSTED_BYTES])
            .map(drop)
    }

    pub fn count_rejection(&self, reason: Rejection) -> Result<()> {
        let sql = "UPDATE relay SET rejections = json_set(rejections, '$.' || ?1, ifnull(rejections ->> ?1, 0) + 1)";
        self.run(sql, [reason.name()]).map(drop)
    }

    pub fn rejections(&self, reason: Rejection) -> Result<i64> {
        self.number("SELECT rejections ->> ? FROM relay", [reason.name()])
    }

    pub fn count_kept(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM relay_untrusted", [])
    }

    /// Who has signed how many of the untrusted envelopes that are kept, the busiest first.
    pub fn strangers(&self, limit: i64) -> Result<Vec<(Signer, i64)>> {
        let sql = "SELECT machine, key, count(*) FROM relay_untrusted
                   GROUP BY key, machine ORDER BY 3 DESC LIMIT +?";
        self.all(sql, [limit], |row| {
            Ok((
                Signer {
                    machine: text(row, 0)?,
                    key: text(row, 1)?,
                },
                row.get(2)?,
            ))
        })
    }

    /// The oldest envelope of this signer that was rejected as untrusted, with its id and the server's time.
    pub fn first_untrusted(&self, signer: &Signer) -> Result<Option<(i64, i64, Vec<u8>)>> {
        let sql = "SELECT id, ifnull(stream_time, 0), CAST(payload AS BLOB) FROM relay_untrusted
                   WHERE key = ? AND machine = ? ORDER BY id LIMIT 1";
        self.first(sql, [&signer.key, &signer.machine], |row| row.try_into())
    }

    pub fn drop_all_untrusted(&self, signer: &Signer) -> Result<()> {
        let sql = "DELETE FROM relay_untrusted WHERE key = ? AND machine = ?";
        self.run(sql, [&signer.key, &signer.machine]).map(drop)
    }

    pub fn drop_untrusted(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM relay_untrusted WHERE id = ?", [id])
            .map(drop)
    }
}
