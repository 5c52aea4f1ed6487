//! Acting as an agent: the only way for an operation to mark, claim or settle mail.
//!
//! On relayed mailboxes each address has one home machine, which alone may do those things. A value of
//! [`Acting`] can be had only by passing that check, so no operation can forget it.

use jiff::Timestamp;

use super::{
    Tx,
    copies::{RecipientCopy, Stamps},
    relay::Home,
};
use crate::{
    mail::{
        error::{Error, Result},
        message::{Envelope, Place, Seq},
    },
    platform::local_time::stamp,
};

pub enum Residence {
    /// Also where there is no relay, or none for its project.
    Here,
    /// This machine, whose name this is, may claim it.
    Unclaimed(String),
    Away(String),
}

/// One agent's right to change its own mail, for the length of a write transaction.
pub struct Acting<'a> {
    pub tx: &'a Tx<'a>,
    pub now: Timestamp,
    agent: String,
}

impl<'a> Tx<'a> {
    pub fn residence(&self, agent: &str) -> Result<Residence> {
        let Some(machine) = self.machine()? else {
            return Ok(Residence::Here);
        };
        Ok(match self.home(agent)? {
            _ if !self.is_relayed(agent)? => Residence::Here,
            Some(home) if home.machine == machine => Residence::Here,
            Some(home) => Residence::Away(home.machine),
            None => Residence::Unclaimed(machine),
        })
    }

    /// The address's home, if that is another machine.
    pub fn home_elsewhere(&self, agent: &str) -> Result<Option<String>> {
        Ok(if let Residence::Away(home) = self.residence(agent)? {
            Some(home)
        } else {
            None
        })
    }

    /// Refuses an address whose home is another machine. Otherwise, if it has none yet, gives this one's name.
    pub fn check_home(&self, agent: &str) -> Result<Option<String>> {
        match self.residence(agent)? {
            Residence::Here => Ok(None),
            Residence::Unclaimed(machine) => Ok(Some(machine)),
            Residence::Away(home) => Err(Error::NotHome {
                agent: agent.into(),
                home,
            }),
        }
    }

    /// As `check_home`, and makes this machine the home if there is none. The earliest such claim ranks highest.
    pub fn act_as(&'a self, agent: &str, now: Timestamp) -> Result<Acting<'a>> {
        if let Some(machine) = self.check_home(agent)? {
            self.claim_home(
                agent,
                &Home {
                    machine,
                    rank: -now.as_microsecond(),
                },
            )?;
        }
        Ok(Acting {
            tx: self,
            now,
            agent: agent.into(),
        })
    }

    /// Records a claim of this machine's, and queues it for the others.
    pub fn claim_home(&self, agent: &str, home: &Home) -> Result<()> {
        self.put_home(agent, home)?;
        self.announce_home(agent, home.rank)
    }
}

impl Acting<'_> {
    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn copy(&self, seq: Seq) -> Result<RecipientCopy> {
        self.tx.copy(seq, &self.agent)
    }

    /// An acknowledgement ends a delivery, but leaves a task open.
    pub fn stamp(&self, message: &Envelope, stamps: Stamps) -> Result<()> {
        if stamps.acked && message.is_open_task() {
            let copy = self.copy(message.seq)?;
            if copy.state.place == Place::InProgress {
                self.put(copy.moved(Place::Inbox))?;
            }
        }
        self.set_stamps(message, stamps)
    }

    /// Acknowledges a message that a consumer holds. The triggers end its delivery, and make a task done.
    pub fn complete(&self, message: &Envelope) -> Result<()> {
        self.set_stamps(message, Stamps::BOTH)
    }

    fn set_stamps(&self, message: &Envelope, stamps: Stamps) -> Result<()> {
        let now = stamp(self.now);
        self.tx.stamp_at(
            message,
            &self.agent,
            stamps.read.then_some(&now),
            stamps.acked.then_some(&now),
        )
    }

    pub fn mark_unread(&self, message: &Envelope) -> Result<()> {
        self.tx.mark_unread(message, &self.agent)
    }

    /// Stores the place and the delivery of this agent's copy.
    pub fn put(&self, copy: RecipientCopy) -> Result<()> {
        self.tx.put(&RecipientCopy {
            agent: self.agent.clone(),
            ..copy
        })
    }

    /// A broadcast goes for this agent only.
    pub fn delete(&self, message: &Envelope) -> Result<()> {
        if message.is_broadcast() {
            return self.put(self.copy(message.seq)?.moved(Place::Deleted));
        }
        self.tx.keep_position(message, self.now)?;
        self.tx.erase(message)
    }
}
