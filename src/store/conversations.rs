//! What is remembered of each runtime conversation.

use rusqlite::{Params, params};

use super::Tx;
use crate::mail::{error::Result, message::Seq};

#[derive(Clone, Default)]
pub struct Conversation {
    pub id: String,
    pub agent: String,
    /// `join` chose the agent.
    pub joined: bool,
    pub runtime: String,
    /// See `wake::host`.
    pub host: String,
    /// It has started and not ended, as far as anyone has said.
    pub live: bool,
    /// Its runtime wakes it when it is idle.
    pub wakes: bool,
    /// Unix milliseconds.
    pub seen: i64,
    /// The newest message of which it has been told while working, at a stop, and by a wake-up.
    pub announced: Seq,
    pub refused: Seq,
    pub woken: Seq,
    /// Names the one process that may wake it.
    pub waiter: String,
}

impl Tx<'_> {
    fn conversations(&self, condition: &str, params: impl Params) -> Result<Vec<Conversation>> {
        let sql = format!(
            "SELECT id, agent, joined, runtime, host, live, wakes, seen, announced, refused, woken, waiter
             FROM conversations WHERE {condition}"
        );
        self.all(&sql, params, |row| {
            let (id, agent, joined, runtime, host, live, wakes, seen, announced, refused, woken, waiter) =
                row.try_into()?;
            Ok(Conversation {
                id,
                agent,
                joined,
                runtime,
                host,
                live,
                wakes,
                seen,
                announced,
                refused,
                woken,
                waiter,
            })
        })
    }

    pub fn conversation(&self, id: &str) -> Result<Option<Conversation>> {
        Ok(self.conversations("id = ?", [id])?.pop())
    }

    pub fn live_conversations(&self, agent: &str) -> Result<Vec<Conversation>> {
        self.conversations("agent = ? AND live", [agent])
    }

    pub fn latest_conversation_in(&self, host: &str, except: &str) -> Result<Option<Conversation>> {
        Ok(self
            .conversations("host = ? AND host <> '' AND id <> ? ORDER BY seen DESC LIMIT 1", [host, except])?
            .pop())
    }

    pub fn put_conversation(&self, it: &Conversation) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO conversations
               (id, agent, joined, runtime, host, live, wakes, seen, announced, refused, woken, waiter)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                it.id,
                it.agent,
                it.joined,
                it.runtime,
                it.host,
                it.live,
                it.wakes,
                it.seen,
                it.announced,
                it.refused,
                it.woken,
                it.waiter
            ],
        )?;
        Ok(())
    }
}
