//! The relay's tables: adding and removing them, homes, and how far the stream has been read.

mod inbound;
mod machines;
mod outbox;

use std::collections::BTreeSet;

use jiff::Timestamp;
use rusqlite::params;

pub use self::machines::MachineRow;
use super::{
    FORMAT, Tx,
    health::{Object, objects},
    tx::{maybe_text, text},
};
use crate::mail::error::Result;

pub(super) const SCHEMA: &str = include_str!("../schema/relay.sql");

/// A machine's claim to an address.
pub struct Home {
    pub machine: String,
    pub rank: i64,
}

impl Home {
    /// The higher rank wins, and then the name that sorts first.
    pub fn beats(&self, other: &Self) -> bool {
        (self.rank, &other.machine) > (other.rank, &self.machine)
    }
}

/// A place in the stream. The server's time tells whether that number still stands for the same envelope.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub seq: i64,
    pub time: Option<i64>,
}

pub struct RelayState {
    /// In Unix microseconds. What left the stream before then was never this machine's to miss.
    pub joined: i64,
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
        Ok(self
            .first("SELECT machine FROM mailbox", [], |row| maybe_text(row, 0))?
            .flatten())
    }

    /// `joined` is when the relay was first set up, in Unix microseconds.
    pub fn add_relay(&self, machine: &str, projects: &[String], joined: i64) -> Result<()> {
        let is_new = !self.knows_table("relay_outbox")?;
        self.connection
            .execute_batch(if is_new { SCHEMA } else { "" })?;
        self.add_machine_tables()?;
        self.run("UPDATE mailbox SET machine = ?", [machine])?;
        self.run("UPDATE relay SET joined = ?", [joined])?;
        self.run("DELETE FROM relay_projects", [])?;
        for name in projects {
            self.run("INSERT OR IGNORE INTO relay_projects VALUES (?)", [name])?;
        }
        if is_new {
            self.queue_since(joined)
        } else {
            Ok(())
        }
    }

    pub fn remove_relay(&self) -> Result<()> {
        for Object { kind, name, .. } in objects(FORMAT, true)?.iter().rev() {
            if name.starts_with("relay_")
                && kind != "column"
                && !["relay_seen", "relay_homes"].contains(&&**name)
            {
                self.connection
                    .execute_batch(&format!("DROP {kind} IF EXISTS {name}"))?;
            }
        }
        self.drop_machine_tables()?;
        self.run("UPDATE mailbox SET machine = NULL", []).map(drop)
    }

    /// Runs `job` without queueing its changes for other machines.
    pub fn unrelayed<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.machine()?.is_none() || self.number("SELECT quiet FROM relay", [])? == 1 {
            return job();
        }
        self.run("UPDATE relay SET quiet = 1", [])?;
        let answer = job()?;
        self.run("UPDATE relay SET quiet = 0", []).map(|_| answer)
    }

    /// The mailbox's copy of the chosen projects, by which the triggers queue changes.
    pub fn relayed_projects(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .all("SELECT name FROM relay_projects", [], |row| text(row, 0))?
            .into_iter()
            .collect())
    }

    /// Whether the address is in one of the chosen projects.
    pub fn is_relayed(&self, address: &str) -> Result<bool> {
        let sql = "SELECT count(*) = 0 OR max(instr(?, name || ':') = 1) FROM relay_projects";
        Ok(self.number(sql, [address])? == 1)
    }

    pub fn home(&self, agent: &str) -> Result<Option<Home>> {
        let sql = "SELECT machine, rank FROM relay_homes WHERE agent = ?";
        self.first(sql, [agent], |row| {
            Ok(Home {
                machine: text(row, 0)?,
                rank: row.get(1)?,
            })
        })
    }

    pub fn put_home(&self, agent: &str, home: &Home) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO relay_homes VALUES (?, ?, ?)",
            params![agent, home.machine, home.rank],
        )?;
        if self.is_relayed(agent)? {
            self.make_known(agent)
        } else {
            Ok(())
        }
    }

    pub fn relay_state(&self) -> Result<RelayState> {
        let sql = "SELECT joined, position, position_time, furthest, judged_time, incoming, missed, missed_at, problem FROM relay";
        let row = self
            .first(sql, [], |row| row.try_into())?
            .ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        let (joined, seq, time, furthest, judged_time, incoming, missed, missed_at, problem) = row;
        Ok(RelayState {
            joined,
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
        let sql =
            "UPDATE relay SET position = ?1, position_time = ?2, furthest = max(furthest, ?1),
                     judged_time = max(judged_time, ifnull(?2, 0)), incoming = ?3";
        self.run(sql, params![seq, time, incoming]).map(drop)
    }

    pub fn forget_furthest(&self) -> Result<()> {
        self.run("UPDATE relay SET furthest = 0", []).map(drop)
    }

    /// `envelopes` is 0 where their number is not known.
    pub fn note_missed(&self, envelopes: i64, now: Timestamp) -> Result<()> {
        self.run(
            "UPDATE relay SET missed = missed + ?, missed_at = ?",
            [envelopes, now.as_millisecond()],
        )
        .map(drop)
    }

    pub fn put_problem(&self, problem: Option<&str>) -> Result<()> {
        self.run("UPDATE relay SET problem = ?", [problem])
            .map(drop)
    }
}
