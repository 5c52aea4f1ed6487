//! The relay's tables: adding and removing them, homes, and how far the stream has been read.

mod inbound;
mod outbox;

use jiff::Timestamp;
use rusqlite::params;

use super::{
    Tx,
    tx::{maybe_text, text},
};
use crate::mail::error::Result;

pub(super) const SCHEMA: &str = include_str!("../schema/relay.sql");

/// Of two claims to an address, the higher rank wins, and then the name that sorts first.
#[derive(Clone, PartialEq)]
pub struct Home {
    pub machine: String,
    pub rank: i64,
}

/// A place in the stream. The server's time tells whether that number still stands for the same envelope.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub seq: i64,
    pub time: Option<i64>,
}

pub struct RelayState {
    pub position: Position,
    /// The highest number that the position has had in this stream.
    pub furthest: i64,
    /// The server's time of the latest envelope ever read. Reading up to it again rejects nothing anew.
    pub judged_time: i64,
    pub incoming: i64,
    pub missed: i64,
    pub missed_at: Option<i64>,
    /// Why the relay is not connected, if it is running.
    pub problem: Option<String>,
}

impl Tx<'_> {
    /// This machine's name, if the mailbox is relayed.
    pub fn machine(&self) -> Result<Option<String>> {
        Ok(self.first("SELECT machine FROM mailbox", [], |row| maybe_text(row, 0))?.flatten())
    }

    pub fn add_relay(&self, machine: &str, projects: &[String]) -> Result<()> {
        if !self.knows_table("relay")? {
            self.connection.execute_batch(SCHEMA)?;
        }
        self.run("UPDATE mailbox SET machine = ?", [machine])?;
        self.run("DELETE FROM relay_projects", [])?;
        projects.iter().try_for_each(|name| {
            self.run("INSERT OR IGNORE INTO relay_projects VALUES (?)", [name]).map(drop)
        })
    }

    /// What has been seen is kept, so that a later relay does not bring back mail that was cleaned up.
    pub fn remove_relay(&self) -> Result<()> {
        for (kind, name) in super::health::objects(true)?.iter().rev().map(|it| (&it.kind, &it.name)) {
            if name.starts_with("relay") && name != "relay_seen" && kind != "column" {
                self.connection.execute_batch(&format!("DROP {kind} IF EXISTS {name}"))?;
            }
        }
        self.run("UPDATE mailbox SET machine = NULL", []).map(drop)
    }

    /// Runs `job` without queueing its changes for other machines.
    pub fn unrelayed<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.machine()?.is_none() {
            return job();
        }
        self.run("UPDATE relay SET quiet = 1", [])?;
        let answer = job()?;
        self.run("UPDATE relay SET quiet = 0", []).map(|_| answer)
    }

    /// Whether the address is in one of the chosen projects.
    pub fn is_relayed(&self, address: &str) -> Result<bool> {
        let sql = "SELECT count(*) = 0 OR max(instr(?, name || ':') = 1) FROM relay_projects";
        Ok(self.number(sql, [address])? == 1)
    }

    pub fn home(&self, agent: &str) -> Result<Option<Home>> {
        let sql = "SELECT machine, rank FROM relay_homes WHERE agent = ?";
        self.first(sql, [agent], |row| Ok(Home { machine: text(row, 0)?, rank: row.get(1)? }))
    }

    pub fn put_home(&self, agent: &str, home: &Home) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO relay_homes VALUES (?, ?, ?)",
            params![agent, home.machine, home.rank],
        )?;
        self.make_known(agent)
    }

    pub fn relay_state(&self) -> Result<RelayState> {
        let sql = "SELECT position, position_time, furthest, judged_time, incoming, missed, missed_at, problem FROM relay";
        let row = self.first(sql, [], |row| row.try_into())?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        let (seq, time, furthest, judged_time, incoming, missed, missed_at, problem) = row;
        Ok(RelayState {
            position: Position { seq, time },
            furthest,
            judged_time,
            incoming,
            missed,
            missed_at,
            problem,
        })
    }

    pub fn put_position(&self, Position { seq, time }: Position, incoming: i64) -> Result<()> {
        let sql = "UPDATE relay SET position = ?1, position_time = ?2, furthest = max(furthest, ?1),
                     judged_time = max(judged_time, ifnull(?2, 0)), incoming = ?3";
        self.run(sql, params![seq, time, incoming]).map(drop)
    }

    pub fn forget_furthest(&self) -> Result<()> {
        self.run("UPDATE relay SET furthest = 0", []).map(drop)
    }

    /// `envelopes` is 0 where their number is not known.
    pub fn note_missed(&self, envelopes: i64, now: Timestamp) -> Result<()> {
        self.run("UPDATE relay SET missed = missed + ?, missed_at = ?", [envelopes, now.as_millisecond()])
            .map(drop)
    }

    pub fn put_problem(&self, problem: Option<&str>) -> Result<()> {
        self.run("UPDATE relay SET problem = ?", [problem]).map(drop)
    }
}
