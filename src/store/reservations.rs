//! Rows of `reservations` and `edits`. Times are Unix milliseconds.

use rusqlite::{Params, params};

use super::Tx;
use crate::{mail::error::Result, platform::work_path::WorkPath};

#[derive(Clone)]
pub struct Reservation {
    pub agent: String,
    pub path: WorkPath,
    /// Renewing does not change this.
    pub since: i64,
    pub expires: i64,
}

impl Tx<'_> {
    fn reservations(&self, condition: &str, params: impl Params) -> Result<Vec<Reservation>> {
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

    pub fn reservations_of(&self, agent: &str, now: i64) -> Result<Vec<Reservation>> {
        self.reservations("agent = ? AND expires > ?", params![agent, now])
    }

    pub fn reservations_of_others(&self, agent: &str, now: i64) -> Result<Vec<Reservation>> {
        self.reservations("agent <> ? AND expires > ?", params![agent, now])
    }

    pub fn put_reservation(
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

    pub fn end_reservation(&self, it: &Reservation) -> Result<()> {
        self.run(
            "DELETE FROM reservations WHERE agent = ? AND path = ?",
            [&it.agent, &it.path.in_repository],
        )
        .map(drop)
    }

    pub fn move_reservations_and_edits(&self, from: &str, to: &str) -> Result<()> {
        self.run(
            "UPDATE OR REPLACE reservations SET agent = ?2 WHERE agent = ?1",
            [from, to],
        )?;
        self.run(
            "UPDATE OR REPLACE edits SET agent = ?2 WHERE agent = ?1",
            [from, to],
        )
        .map(drop)
    }

    pub fn forget_expired_reservations(&self, now: i64) -> Result<()> {
        self.run("DELETE FROM reservations WHERE expires <= ?", [now])
            .map(drop)
    }

    /// The other agents whose edit of `path` is still recorded, each with the file that it edited.
    pub fn other_editors(
        &self,
        path: &WorkPath,
        agent: &str,
        now: i64,
    ) -> Result<Vec<(String, String)>> {
        let sql = "SELECT agent, on_disk FROM edits WHERE path = ? AND agent <> ? AND other = '' AND expires > ?";
        self.all(sql, params![path.in_repository, agent, now], |row| {
            row.try_into()
        })
    }

    pub fn is_warned(&self, path: &WorkPath, agent: &str, other: &str, now: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM edits WHERE path = ? AND agent = ? AND other = ? AND expires > ?";
        Ok(self.number(sql, params![path.in_repository, agent, other, now])? == 1)
    }

    /// Records an edit, or with an `other`, a warning.
    pub fn put_edit(&self, path: &WorkPath, agent: &str, other: &str, expires: i64) -> Result<()> {
        let values = params![path.in_repository, agent, other, path.on_disk, expires];
        self.run(
            "INSERT OR REPLACE INTO edits VALUES (?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    pub fn forget_expired_edits(&self, now: i64) -> Result<()> {
        self.run("DELETE FROM edits WHERE expires <= ?", [now])
            .map(drop)
    }
}
