//! Rows of `members`: roles, retirement, and the names that are remembered for working trees.

use rusqlite::{Params, params};

use super::{Tx, tx::text};
use crate::mail::error::Result;

/// Times are Unix milliseconds.
#[derive(Clone, Default, PartialEq)]
pub struct Member {
    pub agent: String,
    pub role: Option<String>,
    pub retired: Option<i64>,
    /// When it last did something that leaves no other trace, such as a `join`.
    pub seen: Option<i64>,
    /// The working tree and the runtime that the name is remembered for.
    pub folder: Option<String>,
    pub runtime: Option<String>,
    /// Of the names that are remembered for one working tree, the lowest is given first.
    pub rank: Option<i64>,
    /// The remembered name came from `join`, and was not made up.
    pub joined: bool,
}

impl Tx<'_> {
    fn members(&self, condition: &str, params: impl Params) -> Result<Vec<Member>> {
        self.all(
            &format!("SELECT * FROM members WHERE {condition}"),
            params,
            |row| {
                let (agent, role, retired, seen, folder, runtime, rank, joined) = row.try_into()?;
                Ok(Member {
                    agent,
                    role,
                    retired,
                    seen,
                    folder,
                    runtime,
                    rank,
                    joined,
                })
            },
        )
    }

    /// An agent with no row gets an empty one.
    pub fn member(&self, agent: &str) -> Result<Member> {
        let stored = self.members("agent = ?", [agent])?.pop();
        Ok(stored.unwrap_or_else(|| Member {
            agent: agent.into(),
            ..Member::default()
        }))
    }

    pub fn members_of_folder(&self, folder: &str, runtime: &str) -> Result<Vec<Member>> {
        self.members(
            "folder = ? AND runtime = ? ORDER BY rank",
            [folder, runtime],
        )
    }

    pub fn put_member(&self, it: &Member) -> Result<()> {
        let values = params![
            it.agent, it.role, it.retired, it.seen, it.folder, it.runtime, it.rank, it.joined
        ];
        self.run(
            "INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    /// The `created` of the last message that `agent` sent.
    pub fn last_sent(&self, agent: &str) -> Result<Option<String>> {
        self.first(
            "SELECT created FROM messages WHERE sender = ? ORDER BY seq DESC LIMIT 1",
            [agent],
            |row| text(row, 0),
        )
    }

    /// When the message of a live lease that `agent` holds was first presented.
    pub fn leased_since(&self, agent: &str, now: i64) -> Result<Option<i64>> {
        let sql = "SELECT ifnull(first_presented, ?2) FROM copies INDEXED BY copies_by_lane
                   WHERE agent = ?1 AND place = 'in_progress' AND due > ?2 LIMIT 1";
        self.first(sql, params![agent, now], |row| row.get(0))
    }
}
