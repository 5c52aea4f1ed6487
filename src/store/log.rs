//! The latest messages of everyone, or of some agents.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::params;

use super::{Tx, agents::Scope};
use crate::mail::{error::Result, message::Seq};

impl Tx<'_> {
    /// The last `limit` messages from `since` on, oldest first. With `parties`, only those to or from one of them.
    pub fn latest(
        &self,
        parties: Option<&[String]>,
        since: Option<Timestamp>,
        limit: i64,
    ) -> Result<Vec<Seq>> {
        let (floor, since, mut found) = (
            self.floor(since)?,
            since.map(|it| it.to_string()),
            BTreeSet::new(),
        );
        let mut add = |condition: &str, party: &str| {
            let sql = format!(
                "SELECT seq FROM messages WHERE {condition} = ?1 AND seq >= ?2 AND (?3 ISNULL OR julianday(created) >= julianday(?3))
                 ORDER BY seq DESC LIMIT +?4"
            );
            found.extend(self.all(&sql, params![party, floor, since, limit], |row| {
                row.get::<_, Seq>(0)
            })?);
            while found.len() as i64 > limit {
                found.pop_first();
            }
            Result::<()>::Ok(())
        };
        match parties {
            None => add("''", "")?,
            Some(parties) => parties
                .iter()
                .try_for_each(|it| add("sender", it).and_then(|()| add("recipient", it)))?,
        }
        Ok(found.into_iter().collect())
    }

    /// The tasks that were cancelled unseen, among the last `limit` cancelled tasks of each sender.
    pub fn withdrawn_tasks(&self, limit: i64) -> Result<Vec<Seq>> {
        let sql = "SELECT message FROM (
                     SELECT message, recipient FROM tasks WHERE sender = ? AND state = 'cancelled' ORDER BY message DESC LIMIT +?
                   ) WHERE (SELECT place FROM copies WHERE seq = message AND agent = recipient) = 'deleted'";
        let mut found = Vec::new();
        for sender in self.all_agents(Scope::All)? {
            found.extend(self.all(sql, params![sender, limit], |row| row.get::<_, Seq>(0))?);
        }
        Ok(found)
    }
}
