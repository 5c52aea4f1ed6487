//! Rows of `reservations` and `edits`. Times are Unix milliseconds.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Params, params};

use super::tx::queries;
use crate::{mail::error::Result, platform::work_path::WorkPath};

queries!(Reservations from reservations);
queries!(Edits from edits);

#[derive(Clone)]
pub struct Reservation {
    pub agent: String,
    pub path: WorkPath,
    /// Renewing does not change this.
    pub since: i64,
    pub expires: i64,
}

impl Reservations<'_> {
    fn select(&self, condition: &str, params: impl Params) -> Result<Vec<Reservation>> {
        self.all(
            &format!("SELECT * FROM reservations WHERE {condition}"),
            params,
            |row| {
                let (agent, in_repository, on_disk, shown, since, expires) = row.try_into()?;
                Ok(Reservation {
                    agent,
                    path: WorkPath {
                        shown,
                        in_repository,
                        on_disk,
                    },
                    since,
                    expires,
                })
            },
        )
    }

    /// Those that have not expired.
    pub fn all_in_force(&self) -> Result<Vec<Reservation>> {
        self.select("expires > ?", [self.now_ms()])
    }

    /// The agent's that have not expired.
    pub fn of(&self, agent: &str) -> Result<Vec<Reservation>> {
        self.select("agent = ? AND expires > ?", params![agent, self.now_ms()])
    }

    pub fn has_any_of(&self, agent: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM reservations WHERE agent = ?", [agent])
    }

    pub fn has_any_but_of(&self, agent: &str) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM reservations WHERE agent <> ? AND expires > ?",
            params![agent, self.now_ms()],
        )
    }

    /// Other agents' unexpired reservations that cover one of `paths`, or with `or_inside` that overlap one, by agent
    /// and path. Each key ends in a slash, so those of the folders above a path are its prefixes that do.
    pub fn around(
        &self,
        paths: &[WorkPath],
        agent: &str,
        or_inside: bool,
    ) -> Result<Vec<Reservation>> {
        let mut ranges = BTreeSet::new();
        for path in paths {
            for (column, key) in [("path", &path.in_repository), ("on_disk", &path.on_disk)] {
                ranges.extend(
                    key.match_indices('/')
                        .map(|(at, _)| (column, &key[..=at], false)),
                );
                ranges.extend(or_inside.then_some((column, key.as_str(), true)));
            }
        }
        let mut found = BTreeMap::new();
        for (column, key, with_inside) in ranges {
            let last = if with_inside {
                format!("{key}{}", char::MAX)
            } else {
                key.into()
            };
            let condition = format!("{column} BETWEEN ? AND ? AND agent <> ? AND expires > ?");
            for held in self.select(&condition, params![key, last, agent, self.now_ms()])? {
                found.insert((held.agent.clone(), held.path.in_repository.clone()), held);
            }
        }
        let matters = |held: &Reservation| {
            paths
                .iter()
                .any(|path| held.path.covers(path) || (or_inside && path.covers(&held.path)))
        };
        Ok(found.into_values().filter(matters).collect())
    }

    pub fn put(
        &self,
        Reservation {
            agent,
            path,
            since,
            expires,
        }: &Reservation,
    ) -> Result<()> {
        let values = params![
            agent,
            path.in_repository,
            path.on_disk,
            path.shown,
            since,
            expires
        ];
        self.run(
            "INSERT OR REPLACE INTO reservations VALUES (?, ?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    pub fn end(&self, Reservation { agent, path, .. }: &Reservation) -> Result<()> {
        self.run(
            "DELETE FROM reservations WHERE agent = ? AND path = ?",
            [agent, &path.in_repository],
        )
        .map(drop)
    }

    pub fn end_all_of(&self, agent: &str) -> Result<()> {
        self.run("DELETE FROM reservations WHERE agent = ?", [agent])
            .map(drop)
    }

    pub fn hand_over(&self, from: &str, to: &str) -> Result<()> {
        self.run(
            "UPDATE OR REPLACE reservations SET agent = ?2 WHERE agent = ?1",
            [from, to],
        )
        .map(drop)
    }

    pub fn forget_expired(&self) -> Result<()> {
        self.run(
            "DELETE FROM reservations WHERE expires <= ?",
            [self.now_ms()],
        )
        .map(drop)
    }
}

impl Edits<'_> {
    /// The other agents whose edit of `path` is still recorded, each with the file that it edited.
    pub fn other_editors(&self, path: &WorkPath, agent: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT agent, on_disk FROM edits WHERE path = ? AND agent <> ? AND other = '' AND expires > ?";
        self.all(
            sql,
            params![path.in_repository, agent, self.now_ms()],
            |row| row.try_into(),
        )
    }

    pub fn is_warned(&self, path: &WorkPath, agent: &str, other: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM edits WHERE path = ? AND agent = ? AND other = ? AND expires > ?";
        self.exists(
            sql,
            params![path.in_repository, agent, other, self.now_ms()],
        )
    }

    /// Records an edit, or with an `other`, a warning.
    pub fn put(&self, path: &WorkPath, agent: &str, other: &str, expires: i64) -> Result<()> {
        let values = params![path.in_repository, agent, other, path.on_disk, expires];
        self.run(
            "INSERT OR REPLACE INTO edits VALUES (?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    pub fn hand_over(&self, from: &str, to: &str) -> Result<()> {
        self.run(
            "UPDATE OR REPLACE edits SET agent = ?2 WHERE agent = ?1",
            [from, to],
        )
        .map(drop)
    }

    pub fn forget_expired(&self) -> Result<()> {
        self.run("DELETE FROM edits WHERE expires <= ?", [self.now_ms()])
            .map(drop)
    }
}
