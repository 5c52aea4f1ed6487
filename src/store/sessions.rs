//! Rows of `sessions`. A session is one process's hold on an address: a runtime's conversation, or a watch.
//!
//! Other programs see watches, and keep their own, in `watch_sessions`. A watch's session follows its row there.

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use rusqlite::{Params, params};

use super::tx::{maybe_text, queries, text};
use crate::mail::{
    address::is_for_conversation,
    conversation::{Activity, Conversation},
    error::Result,
    event::EventKind,
};

queries!(Sessions from sessions);

/// One of our own watches, as it should now be recorded.
#[derive(Clone)]
pub struct OwnWatch {
    pub id: String,
    pub agent: String,
    /// This process, as `platform::host` names it.
    pub host: &'static str,
    pub started_at: String,
    pub last_seen: String,
    /// Why it ended; None while it is armed.
    pub ended: Option<&'static str>,
}

/// Any program's watch. Times are Unix milliseconds, or None if the stored text is no time.
pub struct Watch {
    pub id: Option<String>,
    /// Empty for another program's.
    pub host: String,
    pub since: Option<i64>,
    pub seen: Option<i64>,
}

impl Watch {
    /// How far its last heartbeat is from `now`, either way.
    pub fn age(&self, now: i64) -> i64 {
        self.seen.map_or(i64::MAX, |seen| (now - seen).abs())
    }
}

/// A time in `watch_sessions`. One with no offset is in UTC, as SQLite's `datetime` writes it.
fn watch_time(text: &str) -> Option<i64> {
    let in_utc = || {
        Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    text.parse()
        .ok()
        .or_else(in_utc)
        .map(Timestamp::as_millisecond)
}

impl Sessions<'_> {
    pub fn has_conversed(&self, agent: &str) -> Result<bool> {
        Ok(self.has_any("conversation", true, agent)?
            || self.has_any("conversation", false, agent)?)
    }

    pub fn has_watched(&self, agent: &str) -> Result<bool> {
        Ok(self.has_any("watch", true, agent)? || self.has_any("watch", false, agent)?)
    }

    /// Asking this first spares most commands from compiling a larger query.
    fn has_any(&self, kind: &str, is_live: bool, agent: &str) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM sessions WHERE kind = ? AND live = ? AND agent = ?",
            params![kind, is_live, agent],
        )
    }

    /// Hooks print a conversation's address and act as it, and a sandboxed agent can store anything here. So a row
    /// counts only if a conversation may have its address.
    fn conversations(&self, condition: &str, params: impl Params) -> Result<Vec<Conversation>> {
        let rows = self.all(
            &format!("SELECT * FROM sessions WHERE kind = 'conversation' AND {condition}"),
            params,
            |row| {
                Ok(Conversation {
                    id: text(row, 1)?,
                    agent: row.get(2)?,
                    host: row.get(3)?,
                    live: row.get(4)?,
                    since: row.get(5)?,
                    seen: row.get(6)?,
                    runtime: row.get(7)?,
                    folder: row.get(8)?,
                    joined: row.get(9)?,
                    wakes: row.get(10)?,
                    activity: Activity::parse(&text(row, 11)?),
                    turn: row.get(12)?,
                    subagents: row.get(13)?,
                    needs_primer: row.get(14)?,
                    announced: row.get(15)?,
                    refused: row.get(16)?,
                    woken: row.get(17)?,
                    told_of_urgent: row.get(18)?,
                    waiter: row.get(19)?,
                    naming: None,
                })
            },
        )?;
        Ok(rows
            .into_iter()
            .filter(|conversation| is_for_conversation(&conversation.agent))
            .collect())
    }

    pub fn conversation(&self, id: &str) -> Result<Option<Conversation>> {
        Ok(self.conversations("id = ?", [id])?.pop())
    }

    pub fn live_conversations(&self, agent: &str) -> Result<Vec<Conversation>> {
        if !self.has_any("conversation", true, agent)? {
            return Ok(Vec::new());
        }
        self.conversations("live = 1 AND agent = ?", [agent])
    }

    /// A row that only `join` has made does not count.
    pub fn latest_ended_conversation(&self, agent: &str) -> Result<Option<Conversation>> {
        Ok(self
            .conversations(
                "live = 0 AND agent = ? AND runtime <> '' ORDER BY seen DESC LIMIT 1",
                [agent],
            )?
            .pop())
    }

    /// Of the conversations in the process `host`, other than `except`, a live one before an ended one.
    pub fn latest_conversation_in(&self, host: &str, except: &str) -> Result<Option<Conversation>> {
        let latest = |is_live: bool| {
            let condition =
                "live = ? AND host = ? AND host <> '' AND id <> ? ORDER BY seen DESC LIMIT 1";
            self.conversations(condition, params![is_live, host, except])
                .map(|mut found| found.pop())
        };
        latest(true)?.map_or_else(|| latest(false), |live| Ok(Some(live)))
    }

    pub fn live_conversations_at(&self, folder: &str, runtime: &str) -> Result<Vec<Conversation>> {
        self.conversations(
            "live = 1 AND folder = ? AND runtime = ? ORDER BY seen DESC",
            [folder, runtime],
        )
    }

    /// Whether a conversation has given up `agent` for another address.
    pub fn was_given_up(&self, agent: &str) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM sessions WHERE kind = 'conversation' AND id ISNULL AND agent = ?",
            [agent],
        )
    }

    pub fn put_conversation(&self, conversation: &Conversation) -> Result<()> {
        let before = self
            .conversation(&conversation.id)?
            .filter(|before| before.live);
        let before = before.map(|before| (before.agent, before.activity));
        if !conversation.live && before.is_some() {
            self.events()
                .record(EventKind::Ended, &conversation.agent, None)?;
        } else if conversation.live
            && before != Some((conversation.agent.clone(), conversation.activity))
        {
            self.events().record(
                EventKind::Turn(conversation.activity),
                &conversation.agent,
                None,
            )?;
        }
        self.put(Some(&conversation.id), conversation)
    }

    /// Records the session that has ended because its conversation has taken another address. The id goes on with
    /// the conversation, so this row has none.
    pub fn put_given_up(&self, ended: &Conversation) -> Result<()> {
        self.run(
            "DELETE FROM sessions WHERE kind = 'conversation' AND id ISNULL AND agent = ?",
            [&ended.agent],
        )?;
        self.events().record(EventKind::Ended, &ended.agent, None)?;
        self.put(None, ended)
    }

    fn put(&self, id: Option<&str>, conversation: &Conversation) -> Result<()> {
        let values = params![
            id,
            conversation.agent,
            conversation.host,
            conversation.live,
            conversation.since,
            conversation.seen,
            conversation.runtime,
            conversation.folder,
            conversation.joined,
            conversation.wakes,
            conversation.activity.name(),
            conversation.turn,
            conversation.subagents,
            conversation.needs_primer,
            conversation.announced,
            conversation.refused,
            conversation.woken,
            conversation.told_of_urgent,
            conversation.waiter,
        ];
        let places = vec!["?"; values.len()].join(", ");
        self.run(
            &format!("INSERT OR REPLACE INTO sessions VALUES ('conversation', {places})"),
            values,
        )?;
        self.agents()
            .note_sign(&conversation.agent, Some(conversation.seen))
    }

    /// Inserts or updates the watch's row, which another tool's cleanup may have deleted. The agent is
    /// updated too, because `join` can rename an agent while it waits.
    pub fn record_watch(&self, watch: &OwnWatch) -> Result<()> {
        self.run(
            "INSERT INTO watch_sessions (id, agent, started_at, last_seen, state, released_at, released_reason)
             VALUES (?1, ?2, ?3, ?4, iif(?5 ISNULL, 'armed', 'released'), iif(?5 ISNULL, NULL, ?4), ?5)
             ON CONFLICT (id) DO UPDATE
             SET agent = ?2, last_seen = ?4, state = excluded.state, released_at = excluded.released_at, released_reason = ?5",
            params![
                watch.id,
                watch.agent,
                watch.started_at,
                watch.last_seen,
                watch.ended
            ],
        )?;
        self.follow_watch(Some(&watch.id), Some(watch.host))
    }

    /// Ends the watch `id` on behalf of its process, at the time `at`.
    pub fn release_watch(&self, id: &str, at: &str) -> Result<()> {
        let sql = "UPDATE watch_sessions SET state = 'released', last_seen = ?2, released_at = ?2, released_reason = 'stopped'
                   WHERE id = ?1 AND state = 'armed'";
        if self.run(sql, [id, at])? > 0 {
            self.follow_watch(Some(id), None)
        } else {
            Ok(())
        }
    }

    /// Makes the session of the watch `id` agree with `watch_sessions`, where any number of rows may have no id.
    /// Without a `host`, the session keeps the one that it has.
    pub(super) fn follow_watch(&self, id: Option<&str>, host: Option<&str>) -> Result<()> {
        let sql = "DELETE FROM sessions WHERE kind = 'watch' AND id IS ? RETURNING host";
        let former_host = self
            .all(sql, [id], |row| text(row, 0))?
            .pop()
            .unwrap_or_default();
        let sql = "SELECT agent, state IS 'armed', started_at, last_seen FROM watch_sessions WHERE id IS ?";
        let watches = self.all(sql, [id], |row| {
            Ok((
                text(row, 0)?,
                row.get::<_, bool>(1)?,
                watch_time(&text(row, 2)?),
                watch_time(&text(row, 3)?),
            ))
        })?;
        for (agent, is_armed, since, seen) in watches {
            let sql = "INSERT INTO sessions (kind, id, agent, host, live, since, seen) VALUES ('watch', ?, ?, ?, ?, ?, ?)";
            self.run(
                sql,
                params![
                    id,
                    agent,
                    host.unwrap_or(&former_host),
                    is_armed,
                    since,
                    seen
                ],
            )?;
            self.agents().note_sign(&agent, seen)?;
        }
        Ok(())
    }

    /// The ids of the watches that have a row in only one of the two tables, or whose rows disagree.
    pub(super) fn wrong_watches(&self) -> Result<Vec<Option<String>>> {
        let sql = "WITH shared AS (SELECT id, agent, state IS 'armed' FROM watch_sessions),
                     ours AS (SELECT id, agent, live FROM sessions WHERE kind = 'watch')
                   SELECT id FROM (SELECT * FROM shared EXCEPT SELECT * FROM ours)
                   UNION SELECT id FROM (SELECT * FROM ours EXCEPT SELECT * FROM shared)
                   EXCEPT SELECT key FROM outside_writes WHERE kind = 'watch'";
        self.all(sql, [], |row| maybe_text(row, 0))
    }

    /// The latest of `agent`'s armed, or else ended, watches, leaving out the one with the id `except`.
    /// A time more than `ahead` milliseconds in the future comes from before a clock change, and ranks last.
    pub fn latest_watch(
        &self,
        agent: &str,
        is_armed: bool,
        except: &str,
        ahead: i64,
    ) -> Result<Option<Watch>> {
        let latest = |bound: &str| {
            let sql = format!("SELECT id, host, since, seen FROM sessions WHERE kind = 'watch' AND live = ?1 AND agent = ?2 AND id IS NOT ?3 {bound}
                 ORDER BY seen DESC LIMIT 1");
            self.first(&sql, params![is_armed, agent, except], |row| {
                Ok(Watch {
                    id: maybe_text(row, 0)?,
                    host: text(row, 1)?,
                    since: row.get(2)?,
                    seen: row.get(3)?,
                })
            })
        };
        let horizon = self.now_ms() + ahead;
        match latest("")? {
            Some(future) if future.seen > Some(horizon) => {
                Ok(latest(&format!("AND seen <= {horizon}"))?.or(Some(future)))
            }
            near => Ok(near),
        }
    }

    /// The `last_seen` and the `released_at` of one of `agent`'s watches, as they were written.
    pub fn watch_stamps(
        &self,
        agent: &str,
        watch: &Watch,
    ) -> Result<(Option<String>, Option<String>)> {
        let sql = "SELECT last_seen, released_at FROM watch_sessions WHERE id IS ? AND +agent = ? ORDER BY last_seen DESC";
        let stamps = self.first(sql, params![watch.id, agent], |row| {
            Ok((maybe_text(row, 0)?, maybe_text(row, 1)?))
        })?;
        Ok(stamps.unwrap_or_default())
    }

    /// Deletes up to `limit` watches that were last seen before `cutoff`, and gives how many that was.
    pub(super) fn forget_watches(&self, cutoff: Timestamp, limit: i64) -> Result<usize> {
        let sql = "DELETE FROM watch_sessions WHERE rowid IN (
                     SELECT rowid FROM watch_sessions WHERE julianday(last_seen) < julianday(?) LIMIT ?) RETURNING id";
        let ids = self.all(sql, params![cutoff.to_string(), limit], |row| {
            maybe_text(row, 0)
        })?;
        ids.iter()
            .try_for_each(|id| self.follow_watch(id.as_deref(), None))?;
        Ok(ids.len())
    }

    pub(super) fn forget_conversations(&self, cutoff: Timestamp) -> Result<()> {
        self.run(
            "DELETE FROM sessions WHERE kind = 'conversation' AND seen < ?",
            [cutoff.as_millisecond()],
        )
        .map(drop)
    }
}
