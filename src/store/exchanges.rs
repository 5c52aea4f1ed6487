//! Rows of `exchanges`: how fast two conversations have been writing to each other.

use rusqlite::params;

use super::tx::{queries, text};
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

queries!(Exchanges from exchanges);

impl Exchanges<'_> {
    pub fn get(&self, one: &str, other: &str) -> Result<Exchange> {
        let sql = format!(
            "SELECT times, muted_after, expires FROM exchanges WHERE {PAIR} AND expires > ?3"
        );
        let found = self.first(&sql, params![one, other, self.now_ms()], |row| {
            let times = serde_json::from_str(&text(row, 0)?).unwrap_or_default();
            Ok(Exchange {
                times,
                muted_after: row.get(1)?,
                expires: row.get(2)?,
            })
        })?;
        Ok(found.unwrap_or_default())
    }

    pub fn put(&self, one: &str, other: &str, exchange: &Exchange) -> Result<()> {
        let times = serde_json::json!(exchange.times).to_string();
        let sql = "INSERT OR REPLACE INTO exchanges VALUES (min(?1, ?2), max(?1, ?2), ?3, ?4, ?5)";
        self.run(
            sql,
            params![one, other, times, exchange.muted_after, exchange.expires],
        )
        .map(drop)
    }

    /// Says whether there was one.
    pub fn forget(&self, one: &str, other: &str) -> Result<bool> {
        Ok(self.run(&format!("DELETE FROM exchanges WHERE {PAIR}"), [one, other])? > 0)
    }

    pub fn forget_expired(&self) -> Result<()> {
        self.run("DELETE FROM exchanges WHERE expires <= ?", [self.now_ms()])
            .map(drop)
    }

    /// Gives the agents with which `agent` had one.
    pub fn forget_all_of(&self, agent: &str) -> Result<Vec<String>> {
        let sql =
            "DELETE FROM exchanges WHERE ?1 IN (one, other) RETURNING iif(one = ?1, other, one)";
        self.all(sql, [agent], |row| text(row, 0))
    }

    /// When the first of `agent`'s muted exchanges ends.
    pub fn first_unmuting(&self, agent: &str) -> Result<Option<i64>> {
        let sql = "SELECT min(expires) FROM exchanges WHERE ? IN (one, other) AND muted_after NOT NULL AND expires > ?";
        Ok(self
            .first(sql, params![agent, self.now_ms()], |row| row.get(0))?
            .flatten())
    }
}
