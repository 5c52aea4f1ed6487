//! Rows of `relay_sources`: for each machine's key, which of its changes are here, and which another member wants.

use rusqlite::{Params, Row, params};

use crate::{
    mail::{
        change::{Batch, OWN_KEY},
        error::Result,
        ranges::Ranges,
    },
    store::tx::{maybe_text, queries, text},
};

queries!(Sources from sources);

#[derive(Default)]
pub struct Source {
    /// What the log calls it. It is None until the row is stored.
    pub id: Option<i64>,
    pub key: String,
    /// The numbers that came under the machine's own signature.
    pub seen: Ranges,
    /// The numbers for which there is only the word of a member that passed them on. That word never keeps out the
    /// machine's own, so no member can silence another.
    pub passed_on: Ranges,
    /// The numbers that are here and that the stream is to be given: a member lacks them, or the server may.
    pub wanted: Ranges,
    /// The highest number that is known to have been used.
    pub highest: i64,
    /// Some changes were asked for too late.
    pub has_lost: bool,
}

impl Source {
    pub fn here(&self) -> Ranges {
        self.seen.with(&self.passed_on)
    }

    pub fn lacking_after(&self, after: i64) -> Ranges {
        Ranges::from((after, self.highest)).without(&self.here())
    }

    pub fn take(&mut self, batch: &Batch) {
        let numbers = batch.numbers();
        if batch.of.is_none() {
            self.seen = self.seen.with(&numbers);
        }
        self.passed_on = self.passed_on.with(&numbers).without(&self.seen);
        self.highest = self.highest.max(batch.through);
    }
}

pub(super) fn ranges(row: &Row, column: usize) -> rusqlite::Result<Ranges> {
    let parsed = maybe_text(row, column)?.and_then(|json| serde_json::from_str(&json).ok());
    Ok(parsed.unwrap_or_default())
}

pub(super) fn json(ranges: &Ranges) -> String {
    serde_json::json!(ranges).to_string()
}

impl Sources<'_> {
    fn select(&self, which: &str, params: impl Params) -> Result<Vec<Source>> {
        let sql = format!("SELECT * FROM relay_sources {which}");
        self.all(&sql, params, |row| {
            Ok(Source {
                id: row.get(0)?,
                key: text(row, 1)?,
                seen: ranges(row, 2)?,
                passed_on: ranges(row, 3)?,
                wanted: ranges(row, 4)?,
                highest: row.get(5)?,
                has_lost: row.get(6)?,
            })
        })
    }

    pub fn get(&self, key: &str) -> Result<Source> {
        let stored = self.select("WHERE key = ?", [key])?.pop();
        Ok(stored.unwrap_or_else(|| Source {
            key: key.into(),
            ..Source::default()
        }))
    }

    pub fn list(&self) -> Result<Vec<Source>> {
        self.select("", [])
    }

    /// Those of which anything is wanted, with this machine first.
    pub fn wanted(&self) -> Result<Vec<Source>> {
        self.select("WHERE wanted <> '[]' ORDER BY key", [])
    }

    /// Gives its id.
    pub fn put(&self, source: &Source) -> Result<i64> {
        let sql = "INSERT INTO relay_sources VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                   ON CONFLICT (id) DO UPDATE SET seen = ?3, passed_on = ?4, wanted = ?5, highest = ?6, lost = ?7";
        self.run(
            sql,
            params![
                source.id,
                source.key,
                json(&source.seen),
                json(&source.passed_on),
                json(&source.wanted),
                source.highest,
                source.has_lost
            ],
        )?;
        Ok(source.id.unwrap_or(self.connection.last_insert_rowid()))
    }

    /// This machine's changes so far become those of the key that it gives up, if that is known. Under its next key
    /// they would pass for another machine's, and be applied again.
    pub fn retire_own(&self, former_key: Option<&str>) -> Result<()> {
        let sql = "UPDATE OR IGNORE relay_sources SET key = ? WHERE key = ? AND ?1 NOT NULL";
        self.run(sql, params![former_key, OWN_KEY])?;
        let sql =
            "DELETE FROM relay_log WHERE source = (SELECT id FROM relay_sources WHERE key = ?)";
        self.run(sql, [OWN_KEY])?;
        self.run("DELETE FROM relay_sources WHERE key = ?", [OWN_KEY])?;
        self.run("UPDATE machines SET confirmed = NULL", [])?;
        self.run("UPDATE relay SET published = 0", []).map(drop)
    }
}
