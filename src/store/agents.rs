//! Who is known to the mailbox.

use super::{Tx, tx::text};
use crate::mail::{error::Result, task::POSTMASTER};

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

impl Tx<'_> {
    pub fn is_known(&self, agent: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM agents WHERE name = ?", [agent])? == 1)
    }

    pub fn make_known(&self, agent: &str) -> Result<()> {
        self.run(
            "INSERT INTO agents (name) VALUES (?) ON CONFLICT DO NOTHING",
            [agent],
        )
        .map(drop)
    }

    /// The agents that have ever sent, read, claimed or watched, by name.
    pub fn known_agents(&self, scope: Scope) -> Result<Vec<String>> {
        self.names(
            "SELECT name FROM agents WHERE name BETWEEN ? AND ? ORDER BY name",
            scope,
        )
    }

    /// The known agents, and those that only have mail waiting, by name.
    pub fn all_agents(&self, scope: Scope) -> Result<Vec<String>> {
        let sql = "SELECT name FROM agents WHERE name BETWEEN ?1 AND ?2 AND name <> '*'
                   UNION SELECT agent FROM tally WHERE agent BETWEEN ?1 AND ?2 AND n > 0 AND agent <> '*'
                   ORDER BY 1";
        self.names(sql, scope)
    }

    /// The postmaster sends mail, but is no agent.
    fn names(&self, sql: &str, scope: Scope) -> Result<Vec<String>> {
        let mut names = self.all(sql, scope.bounds(), |row| text(row, 0))?;
        names.retain(|name| name != POSTMASTER);
        Ok(names)
    }
}
