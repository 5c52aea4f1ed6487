//! Whom `any` chooses.

use super::Prepared;
use crate::{
    mail::{
        copy::State,
        draft::{Draft, To},
        error::Result,
        message::Envelope,
        task_error::TaskError,
    },
    mailbox::team::{
        state::{AgentState, state_of},
        who::LISTED_FOR_MS,
    },
    platform::snapshot::SnapshotReader,
    store::{Tx, agents::Scope},
};

/// The states of the agents that `any` may choose, the best first.
const AVAILABLE: [AgentState; 3] = [AgentState::Idle, AgentState::Working, AgentState::Unknown];
const MAX_STATES_SHOWN: usize = 30;

/// The lowest is the most likely to start soonest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    state: usize,
    open_tasks: i64,
    unread: i64,
}

/// What a waiting task leaves to be chosen.
#[derive(Default, PartialEq)]
struct Choice {
    sender: String,
    among: Vec<String>,
    former_recipient: Option<String>,
}

impl Choice {
    fn of(waiting: &Envelope) -> Self {
        let headers = &waiting.headers;
        Self {
            sender: waiting.from.clone(),
            among: headers.task.clone().unwrap_or_default().any,
            former_recipient: headers.reassigned_from.clone().map(|former| former.agent),
        }
    }
}

#[derive(Default)]
pub(in crate::mailbox) struct FreeAgents {
    choice: Choice,
    free: Vec<(Load, String)>,
    /// The other candidates, each with why it is not free.
    others: Vec<(String, &'static str)>,
}

impl FreeAgents {
    pub(super) fn among(tx: &Tx, draft: &Prepared, mut candidates: Vec<String>) -> Result<Self> {
        // A project keeps every name that it has ever had. Those that have left the roster are the last resort.
        let roster = tx
            .agents()
            .current(Scope::All, tx.now_ms() - LISTED_FOR_MS)?;
        let is_forgotten = |agent: &String| roster.binary_search(agent).is_err();
        candidates.sort_by_cached_key(is_forgotten);
        let mut found = Self::default();
        for agent in candidates {
            if is_forgotten(&agent) && !found.free.is_empty() {
                break;
            }
            let state = state_of(tx, &agent)?.state;
            match AVAILABLE.iter().position(|available| *available == state) {
                Some(_) if agent == draft.sender() => found.others.push((agent, "the sender")),
                Some(_) if Some(&agent) == draft.former_recipient.as_ref() => {
                    found.others.push((agent, "the one that had it"))
                }
                Some(state) => {
                    let load = Load {
                        state,
                        open_tasks: tx.tasks().count_open(&agent)?,
                        unread: tx.inbox(&agent)?.addressed().count(State::is_unread),
                    };
                    found.free.push((load, agent));
                }
                None => found.others.push((agent, state.name())),
            }
        }
        Ok(found)
    }

    /// Those that the task `waiting` could go to if it were sent now.
    pub fn for_waiting(tx: &Tx, waiting: &Envelope) -> Result<Self> {
        let choice = Choice::of(waiting);
        let draft = Draft {
            from: Some(choice.sender.clone()),
            to: Some(To::Many(choice.among.clone())),
            task: true,
            any: true,
            ..Draft::default()
        };
        let mut draft = Prepared::new(draft, &mut SnapshotReader::new(tx.file()));
        draft.former_recipient = choice.former_recipient.clone();
        let candidates = draft.candidates(tx)?;
        Ok(Self {
            choice,
            ..Self::among(tx, &draft, candidates)?
        })
    }

    pub fn is_choice_of(&self, waiting: &Envelope) -> bool {
        self.choice == Choice::of(waiting)
    }

    /// The best of them, which then counts as having one more task.
    pub fn choose(&mut self) -> Option<String> {
        let (load, agent) = self.free.iter_mut().min_by_key(|(load, _)| *load)?;
        load.open_tasks += 1;
        load.unread += 1;
        Some(agent.clone())
    }

    pub(super) fn refusal(mut self) -> TaskError {
        let shown = MAX_STATES_SHOWN.min(self.others.len());
        TaskError::NobodyFree {
            more: self.others.drain(shown..).count(),
            agents: self.others,
        }
    }
}
