//! When a task counts as stalled, because its recipient is gone or quiet.

use std::collections::{HashMap, hash_map::Entry};

use super::questions::{Answer, Questions};
use crate::{
    mail::{
        address::is_person,
        agent_state::{AgentState, StateReport},
        error::Result,
        task::Notice,
        task_progress::{GONE_AFTER_MS, QUIET_AFTER_MS, TaskProgress},
    },
    mailbox::team::state::state_of,
    store::Tx,
};

/// The notice that is due at the time `at`, in Unix milliseconds, if nothing changes.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub notice: Notice,
    pub at: i64,
}

/// Remembers what it has looked up within one transaction, since many tasks share a recipient.
#[derive(Default)]
pub(super) struct Stalls {
    states: HashMap<String, StateReport>,
    /// By the agent that asks and the agent that is asked.
    questions: HashMap<(String, String), Questions>,
}

impl Stalls {
    pub fn state_of(&mut self, tx: &Tx, agent: &str) -> Result<&StateReport> {
        Ok(match self.states.entry(agent.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(state_of(tx, agent)?),
        })
    }

    /// For an agent whose state has just been changed.
    pub fn forget(&mut self, agent: &str) {
        self.states.remove(agent);
    }

    /// The earliest stall of any task that `agent` has.
    pub fn of_agent(&mut self, tx: &Tx, agent: &str) -> Result<Option<Stall>> {
        let report = self.state_of(tx, agent)?;
        let since = report.since.unwrap_or(tx.now_ms());
        let (notice, at) = match report.state {
            AgentState::Retired => (Notice::Gone, tx.now_ms()),
            _ if is_person(agent) => return Ok(None),
            AgentState::Gone => (Notice::Gone, since + GONE_AFTER_MS),
            AgentState::Idle | AgentState::Away | AgentState::Blocked => {
                (Notice::Quiet, since + QUIET_AFTER_MS)
            }
            AgentState::Working | AgentState::Unknown => return Ok(None),
        };
        Ok(Some(Stall { notice, at }))
    }

    /// The stall of an open task, unless its sender has been told of it.
    pub fn of_task(&mut self, tx: &Tx, task: &TaskProgress) -> Result<Option<Stall>> {
        let stall = self.of_agent(tx, &task.recipient)?;
        let stall = stall.filter(|stall| task.state.is_open() && !task.was_told(stall.notice));
        let Some(Stall {
            notice: Notice::Quiet,
            at,
        }) = stall
        else {
            return Ok(stall);
        };
        let mut at = at.max(task.opened + QUIET_AFTER_MS);
        // An agent at a prompt for its person could not act on an answer.
        if at <= tx.now_ms() && self.state_of(tx, &task.recipient)?.state != AgentState::Blocked {
            match self.questions_of(tx, task)?.answer_about(task) {
                Some(Answer::Owed) => return Ok(None),
                Some(Answer::GivenAt(answered)) => at = at.max(answered + QUIET_AFTER_MS),
                None => {}
            }
        }
        Ok(Some(Stall {
            notice: Notice::Quiet,
            at,
        }))
    }

    /// What the task's recipient has lately asked of its sender.
    pub fn questions_of(&mut self, tx: &Tx, task: &TaskProgress) -> Result<&Questions> {
        Ok(
            match self
                .questions
                .entry((task.recipient.clone(), task.sender.clone()))
            {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    unknown.insert(Questions::between(tx, &task.recipient, &task.sender)?)
                }
            },
        )
    }
}
