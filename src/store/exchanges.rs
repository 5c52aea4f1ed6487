//! Rows of `exchanges`: how fast two conversations have been writing to each other.

use rusqlite::params;

use super::{Tx, tx::text};
use crate::mail::{error::Result, message::Seq};

/// Times are Unix milliseconds.
#[derive(Default)]
pub struct Exchange {
    /// Of the latest messages, in either direction.
    pub times: Vec<i64>,
    /// Their mail to each other after this message wakes neither.
    pub muted_after: Option<Seq>,
    pub expires: i64,
}

const PAIR: &str = "one = min(?1, ?2) AND other = max(?1, ?2)";

impl Tx<'_> {
    pub fn exchange(&self, a: &str, b: &str, now: i64) -> Result<Exchange> {
        let sql = format!(
            "SELECT times, muted_after, expires FROM exchanges WHERE {PAIR} AND expires > ?3"
        );
        let found = self.first(&sql, params![a, b, now], |row| {
            let times = serde_json::from_str(&text(row, 0)?).unwrap_or_default();
            Ok(Exchange {
                times,
                muted_after: row.get(1)?,
                expires: row.get(2)?,
            })
        })?;
        Ok(found.unwrap_or_default())
    }

    pub fn put_exchange(&self, a: &str, b: &str, exchange: &Exchange) -> Result<()> {
        let times = serde_json::json!(exchange.times).to_string();
        let sql = "INSERT OR REPLACE INTO exchanges VALUES (min(?1, ?2), max(?1, ?2), ?3, ?4, ?5)";
        self.run(
            sql,
            params![a, b, times, exchange.muted_after, exchange.expires],
        )
        .map(drop)
    }

    /// Says whether there was one.
    pub fn forget_exchange(&self, a: &str, b: &str) -> Result<bool> {
        Ok(self.run(&format!("DELETE FROM exchanges WHERE {PAIR}"), [a, b])? > 0)
    }

    pub fn forget_expired_exchanges(&self, now: i64) -> Result<()> {
        self.run("DELETE FROM exchanges WHERE expires <= ?", [now])
            .map(drop)
    }

    /// Gives the agents with which `agent` had one.
    pub fn forget_exchanges_of(&self, agent: &str) -> Result<Vec<String>> {
        let sql =
            "DELETE FROM exchanges WHERE ?1 IN (one, other) RETURNING iif(one = ?1, other, one)";
        self.all(sql, [agent], |row| text(row, 0))
    }

    /// When the first of `agent`'s muted exchanges ends.
    pub fn first_unmuting(&self, agent: &str, now: i64) -> Result<Option<i64>> {
        let sql = "SELECT min(expires) FROM exchanges WHERE ? IN (one, other) AND muted_after NOT NULL AND expires > ?";
        Ok(self
            .first(sql, params![agent, now], |row| row.get(0))?
            .flatten())
    }
}
