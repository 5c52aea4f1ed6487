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
    /// The numbers that are here, whoever published them.
    pub seen: Ranges,
    /// Those of them that the stream is to be given: a member lacks them, or the server may.
    pub wanted: Ranges,
    /// The highest number that is known to have been used.
    pub highest: i64,
    /// When it last turned out that some changes were asked for too late, in Unix milliseconds.
    pub lost_at: Option<i64>,
    /// The machine has been restored, and lacks some of its own changes.
    pub maker_lacks: bool,
}

impl Source {
    pub fn lacking_after(&self, after: i64) -> Ranges {
        Ranges::from((after, self.highest)).without(&self.seen)
    }

    pub fn take(&mut self, batch: &Batch) {
        self.seen = self.seen.with(&batch.numbers());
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
                wanted: ranges(row, 3)?,
                highest: row.get(4)?,
                lost_at: row.get(5)?,
                maker_lacks: row.get(6)?,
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

    /// Those of which anything is wanted.
    pub fn wanted(&self) -> Result<Vec<Source>> {
        self.select("WHERE wanted <> '[]'", [])
    }

    /// Gives its id.
    pub fn put(&self, source: &Source) -> Result<i64> {
        let sql = "INSERT INTO relay_sources VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                   ON CONFLICT (id) DO UPDATE SET seen = ?3, wanted = ?4, highest = ?5, lost_at = ?6, maker_lacks = ?7";
        self.run(
            sql,
            params![
                source.id,
                source.key,
                json(&source.seen),
                json(&source.wanted),
                source.highest,
                source.lost_at,
                source.maker_lacks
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
