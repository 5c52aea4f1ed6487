//! Rows of `watch_sessions`.

use jiff::Timestamp;
use rusqlite::params;

use super::{
    Tx,
    migrations::WATCH_TIME_KEYS,
    tx::{maybe_text, text},
};
use crate::mail::error::Result;

/// One watch, as it should now be recorded.
#[derive(Clone)]
pub struct Session {
    pub id: String,
    pub agent: String,
    pub started_at: String,
    pub last_seen: String,
    /// Why it ended; None while it is armed.
    pub ended: Option<&'static str>,
}

pub struct RecordedWatch {
    pub id: String,
    pub started_at: String,
    pub last_seen: String,
    pub released_at: Option<String>,
    /// Seconds since `last_seen`; infinite if that cannot be parsed.
    pub age: f64,
}

impl Tx<'_> {
    /// Inserts or updates the watch's row, which another tool's cleanup may have deleted. The agent is
    /// updated too, because `join` can rename an agent while it waits.
    pub fn record_watch(&self, session: &Session) -> Result<()> {
        self.run(
            "INSERT INTO watch_sessions (id, agent, started_at, last_seen, state, released_at, released_reason)
             VALUES (?1, ?2, ?3, ?4, iif(?5 ISNULL, 'armed', 'released'), iif(?5 ISNULL, NULL, ?4), ?5)
             ON CONFLICT (id) DO UPDATE
             SET agent = ?2, last_seen = ?4, state = excluded.state, released_at = excluded.released_at, released_reason = ?5",
            params![session.id, session.agent, session.started_at, session.last_seen, session.ended],
        )?;
        Ok(())
    }

    /// Ends the watch `id` on behalf of its process, at the time `now`.
    pub fn release_watch(&self, id: &str, now: &str) -> Result<()> {
        let sql = "UPDATE watch_sessions SET state = 'released', last_seen = ?2, released_at = ?2, released_reason = 'stopped'
                   WHERE id = ?1 AND state = 'armed'";
        self.run(sql, [id, now]).map(drop)
    }

    /// Whether `agent` has any watch. Asking this first saves most commands from compiling the larger
    /// query of `latest_watch`.
    pub fn has_watched(&self, agent: &str) -> Result<bool> {
        Ok(self.number(
            "SELECT 1 FROM watch_sessions WHERE agent = ? LIMIT 1",
            [agent],
        )? == 1)
    }

    /// The latest of `agent`'s armed, or else ended, watches, leaving out the session `except`.
    /// A time more than `ahead` seconds in the future comes from before a clock change, and ranks last.
    pub fn latest_watch(
        &self,
        agent: &str,
        armed: bool,
        except: &str,
        now: Timestamp,
        ahead: f64,
    ) -> Result<Option<RecordedWatch>> {
        let now = now.as_millisecond() as f64 / 1000.0 / 86400.0 + 2440587.5;
        let [seconds, fraction] = WATCH_TIME_KEYS;
        let bound = format!("AND {seconds} <= (?4 - 2440587.5) * 86400 + {ahead} + 1");
        let latest = |condition: &str| {
            let sql = format!(
                "SELECT last_seen, released_at, abs(?4 - julianday(last_seen)) * 86400, id, started_at
                 FROM watch_sessions INDEXED BY watches_by_time
                 WHERE agent = ?1 AND (state = 'armed') = ?2 AND id IS NOT ?3 {condition}
                 ORDER BY {seconds} DESC, {fraction} DESC LIMIT 1"
            );
            self.first(&sql, params![agent, armed, except, now], |row| {
                let age = row.get::<_, Option<f64>>(2)?.unwrap_or(f64::INFINITY);
                Ok(RecordedWatch {
                    last_seen: text(row, 0)?,
                    released_at: maybe_text(row, 1)?,
                    age,
                    id: text(row, 3)?,
                    started_at: text(row, 4)?,
                })
            })
        };
        match latest("")? {
            Some(far) if far.age > ahead => Ok(latest(&format!(
                "{bound} AND julianday(last_seen) <= ?4 + {ahead} / 86400.0"
            ))?
            .or(Some(far))),
            near => Ok(near),
        }
    }
}
