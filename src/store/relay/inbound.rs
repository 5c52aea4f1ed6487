//! What is kept of arriving envelopes: the numbers seen, changes that came too early, and rejections.

use std::cmp::Ordering;

use jiff::Timestamp;
use rusqlite::params;
use sha2::{Digest, Sha256};

use crate::{
    mail::{
        change::{Numbered, Rejection, Signer},
        error::Result,
        message::Seq,
    },
    store::{Tx, tx::text},
};

const MAX_REJECTED: i64 = 1000;
const MAX_REJECTED_BYTES: i64 = 16 << 20;
const MAX_EARLY: i64 = 100_000;

impl Tx<'_> {
    /// The ranges `(after, through]` of the numbers seen from a key. With nothing missed there is one.
    pub fn seen(&self, key: &str) -> Result<Vec<(i64, i64)>> {
        self.all(
            "SELECT after, through FROM relay_seen WHERE key = ? ORDER BY through",
            [key],
            |row| row.try_into(),
        )
    }

    /// Adds a range, joining it with those that it touches.
    pub fn see(&self, key: &str, after: i64, through: i64) -> Result<()> {
        let sql = "DELETE FROM relay_seen WHERE key = ? AND through >= ? AND after <= ? RETURNING after, through";
        let touched: Vec<(i64, i64)> =
            self.all(sql, params![key, after, through], |row| row.try_into())?;
        let (after, through) = touched
            .iter()
            .fold((after, through), |(a, b), (c, d)| (a.min(*c), b.max(*d)));
        self.run(
            "INSERT INTO relay_seen (key, after, through) VALUES (?, ?, ?)",
            params![key, after, through],
        )
        .map(drop)
    }

    /// Compares a version of a copy's place with the one that is known, and records it if it is higher.
    pub fn raise_version(
        &self,
        seq: Seq,
        agent: &str,
        rank: Option<i64>,
        n: i64,
    ) -> Result<Ordering> {
        let sql = "SELECT rank, n FROM relay_versions WHERE seq = ? AND agent = ?";
        let known: Option<(Option<i64>, i64)> =
            self.first(sql, params![seq, agent], |row| row.try_into())?;
        let order = Some((rank, n)).cmp(&known);
        if order.is_gt() {
            self.run(
                "INSERT OR REPLACE INTO relay_versions VALUES (?, ?, ?, ?)",
                params![seq, agent, rank, n],
            )?;
        }
        Ok(order)
    }

    /// Mail from before the relay is no other machine's to change.
    pub fn is_since_relay(&self, seq: Seq) -> Result<bool> {
        Ok(seq > self.number("SELECT since FROM relay", [])?)
    }

    /// Keeps a change to a message that is not here, since its sender may yet be trusted.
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
        now: Timestamp,
    ) -> Result<()> {
        let digest = Sha256::digest(payload);
        self.run(
            "INSERT OR IGNORE INTO relay_rejected (reason, machine, key, at, stream_time, digest, size, payload)
             VALUES ('untrusted', ?1, ?2, ?3, ?4, ?5, length(?6), ?6)",
            params![machine, key, now.as_millisecond(), stream_time, digest.as_slice(), payload],
        )?;
        Ok(())
    }

    /// Drops the oldest rejected envelopes that are beyond the bounds.
    pub fn trim_rejected(&self) -> Result<()> {
        let sql = "DELETE FROM relay_rejected WHERE id IN (
                     SELECT id FROM (
                       SELECT id, row_number() OVER newer AS count, sum(size) OVER newer AS bytes
                       FROM relay_rejected WINDOW newer AS (ORDER BY id DESC)
                     ) WHERE count > ? OR bytes > ?)";
        self.run(sql, [MAX_REJECTED, MAX_REJECTED_BYTES]).map(drop)
    }

    /// Drops the envelopes that versions 0.6 and 0.7 kept, which may hold mail in clear and which this one cannot apply.
    /// Their envelopes give the version right after the signature, and they recorded no folder.
    pub fn drop_old_envelopes(&self) -> Result<()> {
        if self.machine()?.is_none() || self.settings_folder()?.is_some() {
            return Ok(());
        }
        let sql = r#"DELETE FROM relay_rejected
                     WHERE reason <> 'untrusted' OR CAST(substr(payload, 1, 120) AS TEXT) GLOB '*{"version":[12],*'"#;
        self.run(sql, []).map(drop)
    }

    pub fn count_rejection(&self, reason: Rejection) -> Result<()> {
        self.run(
            "INSERT INTO relay_rejections VALUES (?, 1) ON CONFLICT DO UPDATE SET n = n + 1",
            [reason.name()],
        )
        .map(drop)
    }

    pub fn rejections(&self, reason: Rejection) -> Result<i64> {
        self.number(
            "SELECT n FROM relay_rejections WHERE reason = ?",
            [reason.name()],
        )
    }

    pub fn count_kept(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM relay_rejected", [])
    }

    /// Who has signed how many of the untrusted envelopes that are kept, the busiest first.
    pub fn strangers(&self, limit: i64) -> Result<Vec<(Signer, i64)>> {
        let sql = "SELECT machine, key, count(*) FROM relay_rejected WHERE reason = 'untrusted'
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
        let sql = "SELECT id, ifnull(stream_time, 0), CAST(payload AS BLOB) FROM relay_rejected
                   WHERE reason = 'untrusted' AND key = ? AND machine = ? ORDER BY id LIMIT 1";
        self.first(sql, [&signer.key, &signer.machine], |row| row.try_into())
    }

    pub fn drop_untrusted(&self, signer: &Signer) -> Result<()> {
        let sql =
            "DELETE FROM relay_rejected WHERE reason = 'untrusted' AND key = ? AND machine = ?";
        self.run(sql, [&signer.key, &signer.machine]).map(drop)
    }

    pub fn drop_rejected(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM relay_rejected WHERE id = ?", [id])
            .map(drop)
    }
}
