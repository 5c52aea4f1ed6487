//! Rows of `relay_homes`: the one machine on which each relayed address reads its mail.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        change::Change,
        error::{Error, Result},
    },
    store::tx::{queries, text},
};

queries!(Homes from homes);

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

/// The first bid for an address that has no home.
#[derive(Serialize, Deserialize)]
pub struct Bid {
    /// It is this machine's and on its way, and no other has come.
    pub is_own: bool,
    /// In Unix milliseconds.
    pub at: i64,
}

/// For how long a bid counts. Its machine has claimed the address long before that, or has died.
const BID_MS: i64 = 10_000;

pub enum Residence {
    /// Also where there is no relay, or none for its project.
    Here,
    /// This machine, whose name this is, may claim it.
    Unclaimed(String),
    Away(String),
}

impl Homes<'_> {
    pub fn get(&self, agent: &str) -> Result<Option<Home>> {
        let sql = "SELECT machine, rank FROM relay_homes WHERE agent = ?";
        self.first(sql, [agent], |row| {
            Ok(Home {
                machine: text(row, 0)?,
                rank: row.get(1)?,
            })
        })
    }

    pub fn put(&self, agent: &str, home: &Home) -> Result<()> {
        let former = self.get(agent)?.map(|former| former.machine);
        if Some(&home.machine) == self.machine().as_ref() && former != self.machine() {
            self.notices().take_over(agent, former.is_some())?;
        }
        self.run(
            "INSERT OR REPLACE INTO relay_homes VALUES (?, ?, ?)",
            params![agent, home.machine, home.rank],
        )?;
        if self.relay().has_address(agent)? {
            self.agents().note_sign(agent, None)
        } else {
            Ok(())
        }
    }

    pub fn residence(&self, agent: &str) -> Result<Residence> {
        let Some(machine) = self.machine() else {
            return Ok(Residence::Here);
        };
        Ok(match self.get(agent)? {
            _ if !self.relay().has_address(agent)? => Residence::Here,
            Some(home) if home.machine == machine => Residence::Here,
            Some(home) => Residence::Away(home.machine),
            None => Residence::Unclaimed(machine),
        })
    }

    /// The address's home, if that is another machine.
    pub fn elsewhere(&self, agent: &str) -> Result<Option<String>> {
        Ok(if let Residence::Away(home) = self.residence(agent)? {
            Some(home)
        } else {
            None
        })
    }

    /// Refuses an address whose home is another machine. Otherwise, if it has none yet, gives this one's name.
    pub fn check(&self, agent: &str) -> Result<Option<String>> {
        match self.residence(agent)? {
            Residence::Here => Ok(None),
            Residence::Unclaimed(machine) => Ok(Some(machine)),
            Residence::Away(home) => Err(Error::NotHome {
                agent: agent.into(),
                home,
            }),
        }
    }

    /// Records a claim of this machine's, and queues it for the others.
    pub fn claim(&self, agent: &str, home: &Home) -> Result<()> {
        self.put(agent, home)?;
        self.announce(agent, home.rank)
    }

    pub fn announce(&self, agent: &str, rank: i64) -> Result<()> {
        self.outbox()
            .queue(
                Some(agent),
                None,
                &Change::Home {
                    agent: agent.into(),
                    rank,
                },
            )
            .map(drop)
    }

    pub fn bid(&self, agent: &str) -> Result<Option<Bid>> {
        let sql = "SELECT value FROM relay, json_each(bids) WHERE key = ? AND abs(? - (value ->> 'at')) < ?";
        let json = self.first(sql, params![agent, self.now_ms(), BID_MS], |row| {
            text(row, 0)
        })?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// Also drops the bids that no longer count.
    pub fn put_bid(&self, agent: &str, bid: &Bid) -> Result<()> {
        let sql = "UPDATE relay SET bids = (SELECT json_group_object(key, json(value)) FROM (
                     SELECT key, value FROM json_each(bids) WHERE key <> ?1 AND abs(?2 - (value ->> 'at')) < ?3
                     UNION ALL SELECT ?1, ?4))";
        let json = serde_json::json!(bid).to_string();
        self.run(sql, params![agent, self.now_ms(), BID_MS, json])
            .map(drop)
    }

    pub fn queue_bid(&self, agent: &str) -> Result<()> {
        let change = Change::Bid {
            agent: agent.into(),
        };
        self.outbox().queue(Some(agent), None, &change).map(drop)
    }

    pub fn announce_all(&self) -> Result<()> {
        let sql = "SELECT agent, rank FROM relay_homes WHERE machine = ?";
        let homes = self.all(sql, [self.machine()], |row| {
            Ok((text(row, 0)?, row.get(1)?))
        })?;
        homes
            .iter()
            .try_for_each(|(agent, rank)| self.announce(agent, *rank))
    }
}
