//! What an agent should do next. Following the steps always comes to an end, and never settles unseen mail.

use crate::{
    mail::{
        address::Address,
        conversation::Conversation,
        copy::State,
        error::Result,
        message::{Envelope, Seq},
        terms::Call,
    },
    mailbox::{
        Mailbox,
        team::{conversation::soon_waiting, presence::WatchState, turn_mail},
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
    /// A watch is armed now, or the agent is in a conversation that mail will wake.
    pub reachable: bool,
    pub next: Vec<Next>,
}

/// The turn of the conversation that is calling. Its end acknowledges the mail that only informs.
#[derive(Clone)]
pub(super) struct Turn {
    pub conversation: String,
    /// What it has read of that mail.
    pub read: Vec<Seq>,
    /// How many more messages it can take.
    pub room: usize,
}

impl Turn {
    /// Those of the `messages`, which are being read, that are left to the turn's end from now on.
    pub fn takes<'a>(&self, messages: impl Iterator<Item = &'a Envelope>) -> Vec<Seq> {
        let new =
            messages.filter(|message| message.only_informs() && !self.read.contains(&message.seq));
        new.map(|message| message.seq).take(self.room).collect()
    }
}

/// How an agent will learn of new mail.
#[derive(Clone, Copy)]
struct Reach {
    reachable: bool,
    /// No runtime will wake it, and it can afford to wait.
    needs_watch: bool,
}

/// The counts that decide the next steps.
#[derive(Clone)]
pub(in crate::mailbox) struct InboxCounts {
    pub tasks: OpenTasks,
    pub(super) turn: Option<Turn>,
    unread: i64,
    /// This and `settleable` leave out open tasks, which need `finish` and not `ack`, and what is left to the turn's end.
    open: i64,
    settleable: i64,
    reach: Reach,
    /// The agent's home is another machine, so it may do nothing with its mail here.
    away: bool,
}

impl InboxCounts {
    fn count(&mut self, state: &State, by: i64) {
        self.unread += by * i64::from(state.is_unread());
        self.open += by * i64::from(state.is_open());
        self.settleable += by * i64::from(state.is_settleable());
    }

    fn steps(&self, settling: impl IntoIterator<Item = Next>) -> NextSteps {
        let read = (self.unread > 0).then_some(Next::Read);
        let watch = self.reach.needs_watch.then_some(Next::Watch);
        let next = read
            .into_iter()
            .chain(settling)
            .chain(watch)
            .filter(|_| !self.away)
            .collect();
        NextSteps {
            reachable: self.reach.reachable,
            next,
        }
    }

    pub fn next_steps(&self) -> NextSteps {
        self.steps(match self.turn {
            // Only a read can tell the mail that needs an `ack` from the mail that does not.
            Some(_) => (self.settleable > 0).then_some(Next::ReadUnacked),
            None => (self.open > 0).then_some(Next::AckAll),
        })
    }

    /// The steps once the messages shown have gone from the first state to the second, and the turn has `taken` some.
    pub fn after_showing<'a>(
        mut self,
        shown: impl Iterator<Item = (&'a Envelope, &'a State, State)>,
        taken: &[Seq],
    ) -> NextSteps {
        let earlier = self.turn.take().map(|turn| turn.read);
        let mut ids = Vec::new();
        let mut seen = 0;
        for (message, before, after) in shown {
            if message.is_open_task() {
                self.unread += i64::from(after.is_unread()) - i64::from(before.is_unread());
                continue;
            } else if earlier.iter().flatten().any(|seq| *seq == message.seq) {
                continue;
            }
            self.count(before, -1);
            if !taken.contains(&message.seq) {
                self.count(&after, 1);
                seen += i64::from(after.is_settleable());
                ids.extend(after.is_open().then(|| message.id.clone()));
            }
        }
        // `ack --all` would settle mail that a restarted agent has never seen, or that is for the turn's end.
        let has_unseen = seen != self.settleable;
        let has_other_mail =
            earlier.is_some_and(|earlier| earlier.len() + taken.len() > 0 || self.unread > 0);
        if !has_unseen && !has_other_mail {
            return self.next_steps();
        }
        let ack = (!ids.is_empty()).then_some(Next::Ack(ids));
        self.steps(
            ack.into_iter()
                .chain(has_unseen.then_some(Next::ReadUnacked)),
        )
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
        let caller = self.origin.borrow().conversation(tx, agent)?;
        let watch_state = self.liveness(tx, agent)?.watch_state;
        let reach = self.reach(tx, agent, watch_state, caller.as_ref())?;
        let turn = match caller {
            Some(caller) => Some(Turn {
                read: turn_mail::unsettled(tx, &caller)?,
                room: caller.room_in_turn(),
                conversation: caller.id,
            }),
            None => None,
        };
        let left_to_turn = turn.as_ref().map_or(0, |turn| turn.read.len() as i64);
        Ok(InboxCounts {
            tasks,
            turn,
            unread: inbox.count(State::is_unread),
            open: inbox.count(State::is_open) - tasks.unacked - left_to_turn,
            settleable: inbox.count(State::is_settleable) - tasks.read - left_to_turn,
            reach,
            away: tx.homes().elsewhere(agent)?.is_some(),
        })
    }

    fn reach(
        &self,
        tx: &Tx,
        agent: &str,
        watch_state: WatchState,
        caller: Option<&Conversation>,
    ) -> Result<Reach> {
        let origin = self.origin.borrow();
        let is_armed = watch_state == WatchState::Armed;
        let waiting = soon_waiting(tx, agent)?;
        let is_woken = waiting.iter().any(|conversation| !conversation.is_braked());
        let is_one_shot = caller.map_or(origin.is_one_shot, |caller| caller.is_one_shot);
        Ok(Reach {
            reachable: is_armed || (is_woken && !origin.needs_own_waiter),
            needs_watch: !is_armed && waiting.is_empty() && !is_one_shot,
        })
    }

    /// What to tell a sender that has watched before, has no watch armed now, and will not be woken by its runtime.
    pub fn steps_if_lapsed(&self, agent: &str) -> Result<Option<NextSteps>> {
        self.store.read(|tx| {
            let state = self.liveness(tx, agent)?.watch_state;
            if !matches!(state, WatchState::Released | WatchState::Stale) {
                return Ok(None);
            }
            let caller = self.origin.borrow().conversation(tx, agent)?;
            let has_lapsed = self.reach(tx, agent, state, caller.as_ref())?.needs_watch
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
