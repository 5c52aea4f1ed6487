//! Letting the stream choose between connected machines that each use an address for the first time.
//!
//! Such a machine publishes a bid, and claims the address once it has read that back with no other's before it. A bid
//! binds nobody: if it is lost or late, the claims are weighed as during a partition.
//!
//! Every use waits in the same way while a restored mailbox is getting its own changes back.

use std::time::{Duration, Instant};

use super::{machines::is_relay_connected, relay::BELL, restore::is_recovering};
use crate::{
    mail::error::{Error, Result},
    mailbox::Mailbox,
    store::{
        Tx,
        relay::{Bid, Residence},
    },
};

/// How long a first use waits for the stream.
const PATIENCE_MS: i64 = 3000;
const POLL: Duration = Duration::from_millis(2);

#[derive(PartialEq)]
enum Step {
    /// The agent may act, or be refused because its home is elsewhere.
    Act,
    Bid,
    Wait,
}

fn is_unclaimed(tx: &Tx, agent: &str) -> Result<bool> {
    Ok(matches!(
        tx.homes().residence(agent)?,
        Residence::Unclaimed(_)
    ))
}

fn next_step(tx: &Tx, agent: &str) -> Result<Step> {
    if is_recovering(tx)? {
        return Ok(Step::Wait);
    }
    if !is_unclaimed(tx, agent)? {
        return Ok(Step::Act);
    }
    let mut others = tx.machines().list()?.into_iter();
    let has_rival = others.any(|row| !row.is_silent(tx.now_ms()));
    if !has_rival || !is_relay_connected(tx)? {
        return Ok(Step::Act);
    }
    Ok(match tx.homes().bid(agent)? {
        None => Step::Bid,
        Some(bid) if (tx.now_ms() - bid.at).abs() < PATIENCE_MS => Step::Wait,
        Some(_) => Step::Act,
    })
}

/// Whether the agent may go on to act. If it may not yet, this machine has bid for it.
pub(in crate::mailbox) fn may_act(tx: &Tx, agent: &str) -> Result<bool> {
    let step = next_step(tx, agent)?;
    if step == Step::Bid {
        let on_its_way = Bid {
            is_own: true,
            at: tx.now_ms(),
        };
        tx.homes().put_bid(agent, &on_its_way)?;
        tx.homes().queue_bid(agent)?;
    }
    Ok(step == Step::Act)
}

/// This machine's bid has come back. Unless another came first, the address is at home here.
pub(super) fn note_own(tx: &Tx, agent: &str) -> Result<()> {
    if is_unclaimed(tx, agent)? && tx.homes().bid(agent)?.is_some_and(|bid| bid.is_own) {
        tx.act_as(agent)?;
        tx.ring_after_commit(agent);
        tx.ring_after_commit(BELL);
    }
    Ok(())
}

/// Another machine's bid has come, and its claim will follow.
pub(super) fn note_rival(tx: &Tx, agent: &str) -> Result<()> {
    if is_unclaimed(tx, agent)? && tx.homes().bid(agent)?.is_none_or(|bid| bid.is_own) {
        let bid = Bid {
            is_own: false,
            at: tx.now_ms(),
        };
        tx.homes().put_bid(agent, &bid)?;
    }
    Ok(())
}

impl Mailbox {
    /// Waits as for a busy mailbox, and for no longer.
    pub(in crate::mailbox) fn wait_to_act(&self, agent: &str) -> Result<()> {
        let start = Instant::now();
        while self.store.read(|tx| next_step(tx, agent))? == Step::Wait {
            if start.elapsed() >= self.store.busy_timeout.get() {
                return Err(self.waiting_for_relay());
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    pub(in crate::mailbox) fn waiting_for_relay(&self) -> Error {
        Error::Busy {
            path: self.path().into(),
            cause: "its relay is finding out whether this mail is handled elsewhere, or has been"
                .into(),
        }
    }

    /// Whether a use of `agent` here has to wait. One whose bid has lost is refused.
    pub(in crate::mailbox) fn must_wait_to_act(&self, agent: &str) -> Result<bool> {
        self.store.read(|tx| {
            tx.homes().check(agent)?;
            Ok(next_step(tx, agent)? != Step::Act)
        })
    }
}
