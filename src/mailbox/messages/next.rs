//! What an agent should do next. Following the steps always comes to an end, and never settles unseen mail.

use crate::{
    mail::{address::Address, copy::State, error::Result, message::Envelope, terms::Call},
    mailbox::{
        Mailbox,
        team::{conversation::will_be_woken, presence::WatchState},
    },
    store::{Tx, inbox::Inbox, tasks::OpenTasks},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    Read,
    ReadUnacked,
    Ack(Vec<String>),
    AckAll,
    Watch,
}

impl Next {
    pub fn call(&self, agent: &str) -> Call {
        match self {
            Self::Read => Call::by(agent, "read"),
            Self::ReadUnacked => Call::by(agent, "read").option("unacked", true),
            Self::Ack(ids) => Call::by(agent, "ack").argument("ids", ids.clone()),
            Self::AckAll => Call::by(agent, "ack").option("all", true),
            Self::Watch => Call::by(agent, "watch"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct NextSteps {
    /// A watch is armed now.
    pub reachable: bool,
    pub next: Vec<Next>,
}

/// The counts that decide the next steps.
#[derive(Clone, Copy)]
pub(in crate::mailbox) struct InboxCounts {
    pub tasks: OpenTasks,
    unread: i64,
    /// This and `settleable` leave out open tasks, which need `finish` and not `ack`.
    open: i64,
    settleable: i64,
    reachable: bool,
    /// The agent's runtime wakes it, so the agent need not watch.
    woken: bool,
    /// The agent's home is another machine, so it may do nothing with its mail here.
    away: bool,
}

impl InboxCounts {
    fn count(&mut self, state: &State, by: i64) {
        self.unread += by * i64::from(state.is_unread());
        self.open += by * i64::from(state.is_open());
        self.settleable += by * i64::from(state.is_settleable());
    }

    fn steps(self, settling: Vec<Next>) -> NextSteps {
        let read = (self.unread > 0).then_some(Next::Read);
        let watch = (!self.reachable && !self.woken).then_some(Next::Watch);
        let next = read
            .into_iter()
            .chain(settling)
            .chain(watch)
            .filter(|_| !self.away)
            .collect();
        NextSteps {
            reachable: self.reachable,
            next,
        }
    }

    pub fn next_steps(self) -> NextSteps {
        self.steps(if self.open > 0 {
            vec![Next::AckAll]
        } else {
            Vec::new()
        })
    }

    /// The steps once the messages shown have gone from the first state to the second.
    pub fn after_showing<'a>(
        mut self,
        shown: impl Iterator<Item = (&'a Envelope, &'a State, State)>,
    ) -> NextSteps {
        let mut ids = Vec::new();
        let mut seen = 0;
        for (message, before, after) in shown {
            if message.is_open_task() {
                self.unread += i64::from(after.is_unread()) - i64::from(before.is_unread());
                continue;
            }
            self.count(before, -1);
            self.count(&after, 1);
            seen += i64::from(after.is_settleable());
            ids.extend(after.is_open().then(|| message.id.clone()));
        }
        if seen == self.settleable {
            return self.next_steps();
        }
        // `ack --all` would settle mail that a restarted agent has never seen.
        let ack = (!ids.is_empty()).then_some(Next::Ack(ids));
        self.steps(ack.into_iter().chain([Next::ReadUnacked]).collect())
    }
}

impl Mailbox {
    pub(in crate::mailbox) fn inbox_counts(
        &self,
        tx: &Tx,
        agent: &str,
        inbox: &Inbox,
    ) -> Result<InboxCounts> {
        let tasks = tx.tasks().open_of(agent)?;
        Ok(InboxCounts {
            tasks,
            unread: inbox.count(State::is_unread),
            open: inbox.count(State::is_open) - tasks.unacked,
            settleable: inbox.count(State::is_settleable) - tasks.read,
            reachable: self.liveness(tx, agent)?.watch_state == WatchState::Armed,
            woken: will_be_woken(tx, agent)?,
            away: tx.homes().elsewhere(agent)?.is_some(),
        })
    }

    /// What to tell a sender that has watched before, has no watch armed now, and will not be woken by its runtime.
    pub fn steps_if_lapsed(&self, agent: &str) -> Result<Option<NextSteps>> {
        self.store.read(|tx| {
            let state = self.liveness(tx, agent)?.watch_state;
            let has_lapsed = matches!(state, WatchState::Released | WatchState::Stale)
                && !will_be_woken(tx, agent)?
                && tx.homes().elsewhere(agent)?.is_none();
            Ok(has_lapsed.then(|| NextSteps {
                reachable: false,
                next: vec![Next::Watch],
            }))
        })
    }

    pub fn next_steps(&self, agent: &Address) -> Result<NextSteps> {
        self.store.read(|tx| {
            Ok(self
                .inbox_counts(tx, agent, &tx.inbox(agent)?)?
                .next_steps())
        })
    }
}
