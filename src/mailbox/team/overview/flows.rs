//! The mail between pairs of agents.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Agent, SAMPLE};
use crate::{
    mail::{address::EVERYONE, copy::State, error::Result, message::Envelope},
    store::Tx,
};

#[derive(Default, Clone, Copy)]
pub struct Direction {
    pub sent: i64,
    pub unacked: i64,
    /// The recipient has more unacknowledged mail than was looked at.
    pub is_partial: bool,
}

/// The mail between two agents: from the first to the second, and back.
pub struct Flow {
    pub agents: [String; 2],
    pub directions: [Direction; 2],
}

/// Returns the mail between pairs of agents: first pairs with unacknowledged mail, then the busiest.
pub(super) fn flows<'a>(
    tx: &Tx,
    agents: &[Agent],
    latest: impl Iterator<Item = &'a Envelope>,
) -> Result<Vec<Flow>> {
    let mut ways = BTreeMap::<[String; 2], Direction>::new();
    for message in latest {
        ways.entry([message.from.clone(), message.to.clone()])
            .or_default()
            .sent += 1;
    }
    let behind: Vec<_> = agents
        .iter()
        .map(|agent| &agent.status)
        .filter(|status| status.unacked > 0)
        .collect();
    let share = (SAMPLE / behind.len().max(1) as i64).max(20);
    for status in behind {
        let senders = tx.traffic().unacked_senders(&status.agent, share)?;
        let is_partial = tx
            .inbox(&status.agent)?
            .addressed()
            .count(State::is_unacked)
            > share;
        for (sender, unacked) in senders {
            let way = ways.entry([sender, status.agent.clone()]).or_default();
            way.unacked = unacked;
            way.is_partial = is_partial;
        }
    }
    let mut flows = Vec::new();
    while let Some(([from, to], there)) = ways.pop_first() {
        let back = ways.remove(&[to.clone(), from.clone()]).unwrap_or_default();
        flows.push(match back.sent > there.sent && to != EVERYONE {
            true => Flow {
                agents: [to, from],
                directions: [back, there],
            },
            false => Flow {
                agents: [from, to],
                directions: [there, back],
            },
        });
    }
    flows.sort_by_key(
        |Flow {
             directions: [a, b], ..
         }| Reverse((a.unacked + b.unacked, a.sent + b.sent)),
    );
    Ok(flows)
}
