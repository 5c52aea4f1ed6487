//! Acting as an agent: the only way for an operation to mark, claim or settle mail.
//!
//! On relayed mailboxes each address has one home machine, which alone may do those things. A value of
//! [`Acting`] can be had only by passing that check, so no operation can forget it.

use super::{Tx, relay::Home};
use crate::mail::{
    copy::{CopyEvent, RecipientCopy},
    error::Result,
    message::{Envelope, Seq},
};

/// One agent's right to change its own mail, for the length of a write transaction.
pub struct Acting<'a> {
    pub tx: &'a Tx<'a>,
    agent: String,
}

impl<'a> Tx<'a> {
    /// As `Homes::check`, and makes this machine the home if there is none. The earliest such claim ranks highest.
    pub fn act_as(&'a self, agent: &str) -> Result<Acting<'a>> {
        if let Some(machine) = self.homes().check(agent)? {
            self.homes().claim(
                agent,
                &Home {
                    machine,
                    rank: -self.now.as_microsecond(),
                },
            )?;
        }
        Ok(Acting {
            tx: self,
            agent: agent.into(),
        })
    }
}

impl Acting<'_> {
    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn copy(&self, seq: Seq) -> Result<RecipientCopy> {
        self.tx.copies().get(seq, &self.agent)
    }

    /// Changes this agent's copy of `message`, and gives the copy as it then is.
    pub fn apply(&self, message: &Envelope, event: CopyEvent) -> Result<RecipientCopy> {
        self.tx.copies().apply(message, &self.agent, event)
    }

    /// A broadcast goes for this agent only.
    pub fn delete(&self, messages: &[Envelope]) -> Result<()> {
        let (broadcasts, direct): (Vec<_>, Vec<_>) =
            messages.iter().partition(|message| message.is_broadcast());
        for broadcast in broadcasts {
            self.apply(broadcast, CopyEvent::Delete)?;
        }
        self.tx.outbox().forget_reasons(&direct)?;
        direct
            .into_iter()
            .try_for_each(|message| self.tx.delete_for_everyone(message))
    }
}
