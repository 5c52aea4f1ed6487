//! Rows of `agents`: who is known to the mailbox, and what is known of each beyond its mail.

use std::collections::BTreeSet;

use rusqlite::{Params, params};

use super::tx::{queries, text};
use crate::mail::{error::Result, task::POSTMASTER};

/// `active` is raised only once it lags by this much, which spares most changes a write.
const ACTIVE_LAG_MS: i64 = 60 * 60 * 1000;

queries!(Agents from agents);

/// The names that a query covers.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Project(&'a str),
    Agent(&'a str),
}

impl Scope<'_> {
    fn bounds(self) -> [String; 2] {
        match self {
            Self::All => [String::new(), char::MAX.into()],
            Self::Project(project) => [format!("{project}:"), format!("{project}:{}", char::MAX)],
            Self::Agent(agent) => [agent.into(), agent.into()],
        }
    }
}

/// Times are Unix milliseconds.
#[derive(Clone, Default, PartialEq)]
pub struct Agent {
    pub name: String,
    /// It has sent, read, claimed, watched, joined, reserved or begun a conversation.
    pub is_known: bool,
    /// About when it gave its latest sign of any kind.
    pub active: i64,
    /// When it last did something that leaves no other trace, such as a `join`.
    pub seen: Option<i64>,
    pub role: Option<String>,
    pub retired: Option<i64>,
    /// The working tree and the runtime that the name is remembered for.
    pub folder: Option<String>,
    pub runtime: Option<String>,
    /// Of the names that are remembered for one working tree, the lowest is given first.
    pub rank: Option<i64>,
    /// The remembered name came from `join`, and was not made up.
    pub joined: bool,
}

impl Agents<'_> {
    fn select(&self, condition: &str, params: impl Params) -> Result<Vec<Agent>> {
        self.all(
            &format!("SELECT * FROM agents WHERE {condition}"),
            params,
            |row| {
                let (name, is_known, active, seen, role, retired, folder, runtime, rank, joined) =
                    row.try_into()?;
                Ok(Agent {
                    name,
                    is_known,
                    active,
                    seen,
                    role,
                    retired,
                    folder,
                    runtime,
                    rank,
                    joined,
                })
            },
        )
    }

    /// An agent with no row gets an empty one.
    pub fn get(&self, name: &str) -> Result<Agent> {
        let stored = self.select("name = ?", [name])?.pop();
        Ok(stored.unwrap_or_else(|| Agent {
            name: name.into(),
            ..Agent::default()
        }))
    }

    pub fn remembered_for(&self, folder: &str, runtime: &str) -> Result<Vec<Agent>> {
        self.select(
            "folder = ? AND runtime = ? ORDER BY rank",
            [folder, runtime],
        )
    }

    pub fn put(&self, agent: &Agent) -> Result<()> {
        let Agent {
            name,
            is_known,
            active,
            seen,
            role,
            retired,
            folder,
            runtime,
            rank,
            joined,
        } = agent;
        let active = seen.unwrap_or(0).max(*active);
        let values = params![
            name, is_known, active, seen, role, retired, folder, runtime, rank, joined
        ];
        self.run(
            "INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    /// Makes the agent known, by a sign that it gave at the time `at`, if that can be told.
    pub fn note_sign(&self, name: &str, at: Option<i64>) -> Result<()> {
        let agent = self.get(name)?;
        let at = at.unwrap_or(0);
        if agent.is_known && at <= agent.active.saturating_add(ACTIVE_LAG_MS) {
            return Ok(());
        }
        self.put(&Agent {
            is_known: true,
            active: agent.active.max(at),
            ..agent
        })
    }

    /// The `created` of the last message that the agent sent.
    pub fn last_sent(&self, name: &str) -> Result<Option<String>> {
        self.first(
            "SELECT created FROM messages WHERE sender = ? ORDER BY seq DESC LIMIT 1",
            [name],
            |row| text(row, 0),
        )
    }

    /// The known agents, by name.
    pub fn known(&self, scope: Scope) -> Result<Vec<String>> {
        self.names(
            "SELECT name FROM agents WHERE name BETWEEN ? AND ? AND known",
            scope.bounds(),
        )
    }

    /// The known agents, and those that only have mail, by name.
    pub fn known_or_addressed(&self, scope: Scope) -> Result<Vec<String>> {
        let sql = "SELECT name FROM agents WHERE name BETWEEN ?1 AND ?2 AND known
                   UNION ALL SELECT agent FROM tally WHERE agent BETWEEN ?1 AND ?2";
        self.names(sql, scope.bounds())
    }

    /// By name, the agents that may have given a sign `since` that time, that may be there, or for which anything waits.
    /// The cost does not depend on how many others there have been.
    pub fn current(&self, scope: Scope, since: i64) -> Result<Vec<String>> {
        let sql = "SELECT * FROM (
                     SELECT name FROM agents INDEXED BY agents_by_activity WHERE active >= ?3 AND known
                     UNION ALL SELECT agent FROM sessions INDEXED BY sessions_by_agent WHERE kind = 'conversation' AND live = 1
                     UNION ALL SELECT agent FROM tally INDEXED BY tally_waiting 
                       WHERE folder = 'inbox' AND (stamps % 2 = 0 OR delivery <> 'none' OR stamps = 1 AND agent GLOB '*:human')
                     UNION ALL SELECT agent FROM remote_agents
                   ) WHERE name BETWEEN ?1 AND ?2";
        let [first, last] = scope.bounds();
        let mut names = BTreeSet::from_iter(self.names(
            sql,
            params![first, last, since.saturating_sub(ACTIVE_LAG_MS)],
        )?);
        let with_tasks = self
            .tasks()
            .pairs(None, usize::MAX)?
            .into_iter()
            .map(|pair| pair.recipient);
        names.extend(with_tasks.filter(|name| (&first..=&last).contains(&name)));
        Ok(names.into_iter().collect())
    }

    /// The postmaster sends mail, and broadcasts have copies, but neither is an agent.
    fn names(&self, sql: &str, params: impl Params) -> Result<Vec<String>> {
        let mut names = self.all(sql, params, |row| text(row, 0))?;
        names.retain(|name| name != POSTMASTER && name != crate::mail::address::EVERYONE);
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }
}
