//! Checking the file's schema and derived tables, and rebuilding them.

use rusqlite::ErrorCode;

use super::{Store, Tx, long_job::Job, migrations, search::DROP_INDEX, tx::text};
use crate::mail::error::{Error, Result};

const WRONG_COPIES: &str = include_str!("schema/wrong_copies.sql");
const IS_ORPHAN: &str = "NOT EXISTS (SELECT 1 FROM messages WHERE seq = copies.seq AND recipient IN (copies.agent, '*'))";

/// A table, column, index, view or trigger.
pub struct Object {
    pub kind: String,
    pub name: String,
    pub(super) definition: String,
}

/// Every object that a mailbox of `format` should have, in the order of creation.
pub(super) fn objects(format: i64, is_relayed: bool) -> Result<Vec<Object>> {
    let model = migrations::empty_mailbox(format)?;
    model.execute_batch(if is_relayed { super::relay::SCHEMA } else { "" })?;
    let sql = "WITH ours AS (SELECT rowid, * FROM sqlite_schema WHERE sql NOT NULL AND name NOT LIKE 'sqlite%')
               SELECT type, name, sql, rowid, -1 FROM ours
               UNION ALL SELECT 'column', t.name || '.' || c.name, format('ALTER TABLE %s ADD %s %s', t.name, c.name, c.type)
                 || ifnull(iif(c.\"notnull\", ' NOT NULL', '') || ' DEFAULT ' || c.dflt_value, ''), t.rowid, cid
               FROM ours AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' ORDER BY 4, 5";
    Tx::begin(&model, "BEGIN")?.all(sql, [], |row| {
        Ok(Object {
            kind: text(row, 0)?,
            name: text(row, 1)?,
            definition: text(row, 2)?,
        })
    })
}

impl Tx<'_> {
    /// Gives this connection a cache of 256 MiB, for a job that passes over all the mail. Ids are random, so
    /// with the usual cache it would read each page of their index many times.
    pub fn cache_much(&self) -> Result<()> {
        Ok(self
            .connection
            .execute_batch("PRAGMA cache_size = -262144")?)
    }

    /// SQLite's first few complaints about the file.
    pub fn damage(&self) -> Result<Vec<String>> {
        #[cfg(test)]
        super::INTEGRITY_CHECKS.set(super::INTEGRITY_CHECKS.get() + 1);
        match self.all("PRAGMA integrity_check(3)", [], |row| text(row, 0)) {
            Err(Error::Sqlite(error))
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) =>
            {
                Ok(vec![error.to_string()])
            }
            verdict => Ok(verdict?.into_iter().filter(|line| line != "ok").collect()),
        }
    }

    /// The objects of `format` that are missing or have been changed.
    pub fn drift(&self, format: i64) -> Result<Vec<Object>> {
        let mut drifted = Vec::new();
        for object in objects(format, self.machine()?.is_some())? {
            if let Some((table, column)) = object.name.split_once('.') {
                let sql = "SELECT max(name = ?2) = 0 FROM pragma_table_info(?1)";
                drifted.extend((self.number(sql, [table, column])? == 1).then_some(object));
                continue;
            }
            let found = self.first(
                "SELECT sql FROM sqlite_schema WHERE name = ?",
                [&object.name],
                |row| text(row, 0),
            )?;
            // Users add columns, and the Python tool formats the SQL of its indexes differently.
            let may_differ = object.kind == "table" || object.name.starts_with("idx_");
            if found.is_none_or(|found| !may_differ && found != object.definition) {
                drifted.push(object);
            }
        }
        Ok(drifted)
    }

    /// How many copies, counters and agents' broadcast ranges differ from a recount.
    pub fn miscounts(&self) -> Result<[i64; 3]> {
        // Each pass reads `copies` in the order of its key. Through another index it takes several times as long.
        let copies = format!(
            "SELECT (SELECT count(*) FROM ({WRONG_COPIES})) + count(*)
             FROM copies INDEXED BY sqlite_autoindex_copies_1 WHERE {IS_ORPHAN}"
        );
        let counters = "SELECT count(*) FROM (
              SELECT 1 FROM (
                SELECT agent, place, stamps, broadcast, n FROM tally
                UNION ALL SELECT agent, place, stamps, broadcast, -count(*)
                FROM copies INDEXED BY sqlite_autoindex_copies_1 GROUP BY 1, 2, 3, 4
              ) GROUP BY agent, place, stamps, broadcast HAVING sum(n) <> 0)";
        // An agent's gaps must hold each broadcast that it has not touched, and no other.
        let ranges = "SELECT count(*) FROM (
              SELECT agent, count(*) AS touched FROM copies WHERE broadcast AND agent <> '*' GROUP BY +agent
            ) AS t WHERE (SELECT count(*) - touched FROM messages WHERE recipient = '*') <> (
              SELECT total(iif(EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND agent = t.agent), 0.001, 1))
              FROM gaps CROSS JOIN messages AS m INDEXED BY idx_messages_recipient
              WHERE agent = t.agent AND recipient = '*' AND seq > low AND seq < high)";
        Ok([
            self.number(&copies, [])?,
            self.number(counters, [])?,
            self.number(ranges, [])?,
        ])
    }

    /// How many rows of `tasks` and `urgent` are missing or wrong.
    pub fn wrong_tasks(&self) -> Result<i64> {
        self.number(include_str!("schema/wrong_tasks.sql"), [])
    }

    fn restore_objects(&self, format: i64) -> Result<()> {
        for Object {
            kind,
            name,
            definition,
        } in self.drift(format)?
        {
            let removal = if kind == "column" {
                String::new()
            } else {
                format!("DROP {kind} IF EXISTS {name};")
            };
            self.connection.execute_batch(&(removal + &definition))?;
        }
        Ok(())
    }

    fn recount(&self) -> Result<()> {
        Ok(self.connection.execute_batch(&format!(
            "DELETE FROM copies WHERE {IS_ORPHAN};
             UPDATE copies SET broadcast = NOT broadcast
             WHERE broadcast IS NOT (SELECT recipient = '*' FROM messages WHERE seq = copies.seq);
             INSERT INTO filing {WRONG_COPIES};
             {} {} {DROP_INDEX}",
            include_str!("schema/recount.sql"),
            include_str!("schema/retask.sql")
        ))?)
    }
}

impl Store {
    /// Builds every index again from its table, and says whether the file is then sound. If it is not,
    /// nothing is changed, as writing to a damaged file can destroy what could still be salvaged.
    pub fn reindex(&self, veto: impl Fn() -> Result<()>) -> Result<bool> {
        let outcome = self.write(|tx| {
            tx.connection
                .execute_batch(&format!("{DROP_INDEX} REINDEX"))?;
            if tx.damage()?.is_empty() {
                veto()
            } else {
                Err(Error::Closed)
            }
        });
        match outcome {
            Err(error) if error.retryable() => Err(error),
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// Rebuilds all that is derived, in one transaction, and then compacts the file.
    pub fn repair(&self, veto: impl Fn() -> Result<()>) -> Result<()> {
        let rebuild = |tx: &Tx, format| {
            tx.cache_much()?;
            // A migration builds on the objects of the format before it, so those come back first.
            if format > 0 {
                tx.restore_objects(format)?;
            }
            drop(migrations::upgrade(tx, format, self)?);
            let job = self.long_job(Job::Repair, tx.last_seq()?);
            tx.recount().and_then(|()| veto()).map(|()| job)
        };
        let job = self.write_without_upgrade(self.durability, rebuild, |_| ())?;
        job.iter().for_each(|job| job.report(1, 2));
        self.compact()
    }
}
