//! The full-text index. Each search brings it up to date, rather than a trigger, so sending pays
//! nothing for it and other writers need no FTS5.
//!
//! The index keeps its own copy of the text. FTS5 needs that to take a deleted message's words out of the index,
//! rather than only mark them as deleted.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{named_params, params};

use super::{
    agents::Scope,
    messages::{AFTER_ENVELOPE, ENVELOPE, envelope},
    tx::{queries, text},
    visibility::IS_VISIBLE,
};
use crate::mail::{
    address::EVERYONE,
    error::Result,
    message::{Envelope, Seq},
    words::spaced,
};

/// The next search builds the index again.
pub(super) const DROP_INDEX: &str =
    "DROP TABLE IF EXISTS search; DELETE FROM search_stale; UPDATE mailbox SET searchable = 0;";

#[derive(Clone, Copy)]
pub struct Criteria<'a> {
    pub text: &'a str,
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub before: Seq,
    pub limit: i64,
}

/// The FTS5 query for plain `text`: a phrase for each word. `spaced` leaves no syntax in them.
/// None if the text has no letter or digit.
pub fn phrases(text: &str) -> Option<String> {
    let words = text
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric));
    let phrases: Vec<_> = words.map(|word| format!("\"{}\"", spaced(word))).collect();
    (!phrases.is_empty()).then(|| phrases.join(" "))
}

queries!(SearchIndex from search_index);

impl SearchIndex<'_> {
    pub fn searchable(&self) -> Result<Seq> {
        self.number("SELECT searchable FROM mailbox", [])
    }

    /// How many messages have changed or gone since they were indexed.
    pub fn count_stale(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM search_stale", [])
    }

    pub fn discard(&self) -> Result<()> {
        Ok(self.connection.execute_batch(DROP_INDEX)?)
    }

    /// Records that the message has gone or changed, if the index has it.
    pub(super) fn note_stale(&self, seq: Seq) -> Result<()> {
        self.run(
            "INSERT OR IGNORE INTO search_stale SELECT ?1 FROM mailbox WHERE ?1 <= searchable",
            [seq],
        )
        .map(drop)
    }

    /// As `note_stale`, for a message whose words another program may or may not have changed.
    pub(super) fn note_if_edited(&self, seq: Seq) -> Result<()> {
        if seq > self.searchable()? {
            return Ok(());
        }
        let words = |sql| self.first(sql, [seq], |row| Ok([text(row, 0)?, text(row, 1)?]));
        let stored = words("SELECT subject, body FROM messages WHERE seq = ?")?;
        let indexed = words("SELECT subject, body FROM search WHERE rowid = ?")?;
        if stored.map(|stored| stored.map(|part| spaced(&part).to_string())) == indexed {
            Ok(())
        } else {
            self.note_stale(seq)
        }
    }

    /// Brings up to `batch` changed or deleted messages up to date, and says whether more may remain.
    pub fn reindex_stale(&self, batch: i64) -> Result<bool> {
        let stale: Vec<Seq> =
            self.all("SELECT seq FROM search_stale LIMIT +?", [batch], |row| {
                row.get(0)
            })?;
        for seq in &stale {
            self.run("DELETE FROM search WHERE rowid = ?", [seq])?;
            self.run("DELETE FROM search_stale WHERE seq = ?", [seq])?;
            self.index(seq - 1, *seq, 1)?;
        }
        Ok(stale.len() as i64 == batch)
    }

    /// Indexes up to `batch` more messages, going no further than `end`. Returns how far the index reaches.
    pub fn index_more(&self, end: Seq, batch: i64) -> Result<Seq> {
        if !self.knows_table("search")? {
            self.connection
                .execute_batch("CREATE VIRTUAL TABLE search USING fts5(
                   subject, body, columnsize = 0, tokenize = \"unicode61 remove_diacritics 2 categories 'L* N* M*'\");
                 INSERT INTO search (search, rank) VALUES ('secure-delete', 1)")?;
        }
        let reached = self.index(self.searchable()?, end, batch)?;
        self.run(
            "UPDATE mailbox SET searchable = max(searchable, ?)",
            [reached],
        )?;
        Ok(reached)
    }

    fn index(&self, after: Seq, end: Seq, batch: i64) -> Result<Seq> {
        let sql = "SELECT seq, subject, body FROM messages WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT +?";
        let rows = self.all(sql, [after, end, batch], |row| {
            Ok((row.get(0)?, text(row, 1)?, text(row, 2)?))
        })?;
        for (seq, subject, body) in &rows {
            let sql = "INSERT INTO search (rowid, subject, body) VALUES (?, ?, ?)";
            self.run(sql, params![seq, spaced(subject), spaced(body)])?;
        }
        Ok(rows
            .last()
            .filter(|_| rows.len() as i64 == batch)
            .map_or(end, |(seq, ..)| *seq))
    }

    /// The matching messages with their bodies, newest first.
    pub fn find(&self, criteria: &Criteria) -> Result<Vec<(Envelope, String)>> {
        let has_index = criteria.from.or(criteria.to).is_some() || phrases(criteria.text).is_some();
        let Some(project) = self.project().filter(|_| !has_index) else {
            return self.matches(criteria);
        };
        // Going by the project's agents saves passing over the history of every other project.
        let agents = self.agents().known_or_addressed(Scope::Project(project))?;
        let senders = agents.iter().map(|agent| Criteria {
            from: Some(agent),
            ..*criteria
        });
        let recipients = agents.iter().map(String::as_str).chain([EVERYONE]);
        let mut found = BTreeMap::new();
        for party in senders.chain(recipients.map(|agent| Criteria {
            to: Some(agent),
            ..*criteria
        })) {
            found.extend(
                self.matches(&party)?
                    .into_iter()
                    .map(|hit| (hit.0.seq, hit)),
            );
        }
        Ok(found
            .into_values()
            .rev()
            .take(criteria.limit as usize)
            .collect())
    }

    fn matches(&self, criteria: &Criteria) -> Result<Vec<(Envelope, String)>> {
        let Criteria {
            from,
            to,
            since,
            before,
            limit,
            ..
        } = criteria;
        let floor = self.traffic().floor(*since)?;
        let phrases = phrases(criteria.text);
        let (source, key) = match phrases {
            Some(_) if !self.knows_table("search")? => return Ok(Vec::new()),
            Some(_) => (
                "search(:text) CROSS JOIN messages AS m ON seq = search.rowid WHERE 1",
                "search.rowid",
            ),
            None => (
                "messages AS m WHERE (:text = '' OR instr(m.subject, :text) OR instr(m.body, :text))",
                "seq",
            ),
        };
        let equals = |column: &str, given: &Option<&str>| match given {
            Some(_) => format!("{column} = :{column}"),
            None => format!(":{column} ISNULL"),
        };
        let sql = format!(
            "SELECT {}, m.body FROM {source} AND {key} >= :floor AND {key} < :before AND {} AND {} AND {IS_VISIBLE}
               AND NOT EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND agent = m.recipient AND folder IN ('withdrawn', 'waiting'))
               AND (:since ISNULL OR julianday(created) >= julianday(:since))
             ORDER BY {key} DESC LIMIT +:limit",
            ENVELOPE.replace("subject", "m.subject"),
            equals("sender", from),
            equals("recipient", to),
        );
        let params = named_params! {
            ":text": phrases.as_deref().unwrap_or(criteria.text.trim()), ":sender": from, ":recipient": to,
            ":since": since.map(|since| since.to_string()), ":floor": floor, ":before": before, ":limit": limit,
            ":project": self.project(),
        };
        self.all(&sql, params, |row| {
            Ok((envelope(row)?, text(row, AFTER_ENVELOPE)?))
        })
    }
}
