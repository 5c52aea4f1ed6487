//! What is remembered of each runtime conversation.

use rusqlite::{Params, params};

use super::{Tx, tx::text};
use crate::mail::{
    address::is_for_conversation,
    conversation::{Activity, Conversation},
    error::Result,
};

const COLUMNS: &str = "id, agent, joined, runtime, host, live, wakes, seen, announced, refused, woken, waiter, \
    activity, since, turn, subagents, needs_primer, folder, urged";

impl Tx<'_> {
    /// Hooks print a conversation's address and act as it, and a sandboxed agent can store anything here. So a row
    /// counts only if a conversation may have its address.
    fn conversations(&self, condition: &str, params: impl Params) -> Result<Vec<Conversation>> {
        let rows = self.all(
            &format!("SELECT {COLUMNS} FROM conversations WHERE {condition}"),
            params,
            |row| {
                Ok(Conversation {
                    id: row.get(0)?,
                    agent: row.get(1)?,
                    joined: row.get(2)?,
                    runtime: row.get(3)?,
                    host: row.get(4)?,
                    live: row.get(5)?,
                    wakes: row.get(6)?,
                    seen: row.get(7)?,
                    announced: row.get(8)?,
                    refused: row.get(9)?,
                    woken: row.get(10)?,
                    waiter: row.get(11)?,
                    activity: Activity::parse(&text(row, 12)?),
                    since: row.get(13)?,
                    turn: row.get(14)?,
                    subagents: row.get(15)?,
                    needs_primer: row.get(16)?,
                    folder: row.get(17)?,
                    urged: row.get(18)?,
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
        self.conversations("agent = ? AND live", [agent])
    }

    /// Of the conversations in the process `host`, other than `except`, a live one before an ended one.
    pub fn latest_conversation_in(&self, host: &str, except: &str) -> Result<Option<Conversation>> {
        let latest = "host = ? AND host <> '' AND id <> ? ORDER BY live DESC, seen DESC LIMIT 1";
        Ok(self.conversations(latest, [host, except])?.pop())
    }

    /// The conversation of `agent` that was active last. A row that only `join` has made does not count.
    pub fn latest_conversation_of(&self, agent: &str) -> Result<Option<Conversation>> {
        Ok(self
            .conversations(
                "agent = ? AND runtime <> '' ORDER BY seen DESC LIMIT 1",
                [agent],
            )?
            .pop())
    }

    pub fn live_conversations_at(&self, folder: &str, runtime: &str) -> Result<Vec<Conversation>> {
        self.conversations(
            "live AND folder = ? AND runtime = ? ORDER BY seen DESC",
            [folder, runtime],
        )
    }

    pub fn put_conversation(&self, it: &Conversation) -> Result<()> {
        let values = params![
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
            it.waiter,
            it.activity.name(),
            it.since,
            it.turn,
            it.subagents,
            it.needs_primer,
            it.folder,
            it.urged,
        ];
        let places = vec!["?"; values.len()].join(", ");
        self.run(
            &format!("INSERT OR REPLACE INTO conversations ({COLUMNS}) VALUES ({places})"),
            values,
        )?;
        Ok(())
    }
}
