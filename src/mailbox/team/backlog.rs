//! What hooks count for a conversation: its mail by kind, and the work that it finds when it starts.

use crate::{
    mail::{copy::State, error::Result},
    store::{
        Tx,
        inbox::{Filter, Page},
    },
};

/// Only the newest messages are looked at, so that a hook's cost does not grow with the inbox.
const MAX_SORTED: i64 = 100;

#[derive(Clone, Copy, Default)]
pub struct Kinds {
    pub tasks: i64,
    pub outcomes: i64,
    pub notices: i64,
    pub others: i64,
}

impl Kinds {
    pub(super) fn of(tx: &Tx, agent: &str, wanted: Filter) -> Result<Self> {
        let newest = Page {
            newest_first: true,
            ..Page::oldest(MAX_SORTED)
        };
        let mut kinds = Self::default();
        for (seq, _) in tx.page(&tx.inbox(agent)?, wanted, &newest)? {
            let headers = tx.envelope(seq)?.headers;
            *match (headers.task, headers.outcome, headers.notice) {
                (Some(_), ..) => &mut kinds.tasks,
                (_, Some(_), _) => &mut kinds.outcomes,
                (.., Some(_)) => &mut kinds.notices,
                _ => &mut kinds.others,
            } += 1;
        }
        Ok(kinds)
    }

    pub fn total(self) -> i64 {
        self.tasks + self.outcomes + self.notices + self.others
    }
}

/// What an agent has in hand. A conversation that has just started may know nothing of it.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    /// The started tasks that it has to finish. Those of a consumer do not count.
    pub started: i64,
    /// How many of those it has acknowledged, so that `read --unacked` leaves them out.
    pub acknowledged: i64,
    /// Unacknowledged, as are the outcomes and the other messages that are no tasks.
    pub notices: i64,
    pub outcomes: i64,
    pub others: i64,
    /// The open tasks that it has given.
    pub given: i64,
}

impl Backlog {
    pub(super) fn of(tx: &Tx, agent: &str) -> Result<Self> {
        if !is_active_here(tx, agent)? {
            return Ok(Self::default());
        }
        let unacked = Kinds::of(tx, agent, &State::is_open)?;
        let (started, acknowledged) = tx.count_started(agent)?;
        Ok(Self {
            started,
            acknowledged,
            notices: unacked.notices,
            outcomes: unacked.outcomes,
            others: unacked.others,
            given: tx.count_given(agent)?,
        })
    }

    pub(super) fn is_empty(self) -> bool {
        !self.needs_turn() && self.given == 0
    }

    /// The tasks that it has given need nothing from it until mail comes.
    pub fn needs_turn(self) -> bool {
        self.started + self.notices + self.outcomes > 0
    }
}

/// Whether the agent is to be told of its mail here. A retired one would read, and so be brought back.
pub(super) fn is_active_here(tx: &Tx, agent: &str) -> Result<bool> {
    Ok(tx.homes().elsewhere(agent)?.is_none() && tx.agents().get(agent)?.retired.is_none())
}
