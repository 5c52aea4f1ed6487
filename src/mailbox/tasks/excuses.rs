//! Whether a worker has a good reason to stop: it waits for an answer, or for a task that it has given.
//!
//! A wait excuses it only while the chain of waits ends at the person, or at an agent that is making progress. Each
//! link must have begun after the one before it, so no chain is a circle.

use std::{collections::HashMap, rc::Rc};

use super::stalls::{Stalls, Standing};
use crate::mail::{
    agent_state::AgentState,
    duty::Duty,
    error::Result,
    message::Seq,
    stall::{MINUTE_MS, NEVER},
    task::TaskState,
    task_progress::TaskProgress,
};

/// How many of an agent's newest tasks in each open state count as waits.
const MAX_TASKS_AWAITED: i64 = 50;
/// A longer chain excuses nobody.
const MAX_CHAIN: usize = 20;
const MAX_NAMED: usize = 10;
/// A worker whose helper has stalled is woken by a notice, and has this long to show that it is dealing with that.
const TO_TAKE_OVER_MS: i64 = MINUTE_MS;
/// An agent that goes on working for this long after it has asked is not held up by its question.
const WORKS_ON_MS: i64 = 10 * MINUTE_MS;
/// When the excuse ended of an agent that has never had one.
const LONG_AGO: i64 = i64::MIN;

/// Something that an agent waits for.
enum Awaited {
    Answer(Duty),
    Outcome(TaskProgress),
}

impl Awaited {
    /// Who is to give it.
    fn agent(&self) -> &str {
        match self {
            Self::Answer(duty) => &duty.agent,
            Self::Outcome(task) => &task.recipient,
        }
    }

    /// The message that has asked for it.
    fn seq(&self) -> Seq {
        match self {
            Self::Answer(duty) => duty.question.unwrap_or_default(),
            Self::Outcome(task) => task.seq,
        }
    }

    fn holds_up(&self, task: Seq) -> bool {
        match self {
            Self::Answer(duty) => duty.is_question_about(task),
            Self::Outcome(given) => given.seq > task,
        }
    }
}

/// An agent that has come to rest, or has just been woken from that, may be waiting however long it worked first.
fn may_have_hung(Standing { report, row }: &Standing, now: i64) -> bool {
    let is_just_woken = report.since > row.progress && report.since > Some(now - WORKS_ON_MS);
    !matches!(report.state, AgentState::Idle | AgentState::Away) && !is_just_woken
}

/// What `Stalls` has looked up about waits.
#[derive(Default)]
pub(super) struct Excuses {
    awaited: HashMap<String, Rc<[Awaited]>>,
    /// By the message that began the wait.
    good_until: HashMap<Seq, i64>,
}

impl Stalls<'_> {
    /// Until when the task's recipient is excused at least. A time that has passed is when its last excuse ended.
    pub(super) fn excused_until(&mut self, task: &TaskProgress) -> Result<i64> {
        self.best_excuse(&task.recipient, |awaited| awaited.holds_up(task.seq), 0)
    }

    /// Whether the task waits for an answer from its own sender, who has been or will be reminded of that.
    pub(super) fn waits_for_sender(&mut self, task: &TaskProgress) -> Result<bool> {
        let is_such = |awaited: &Awaited| match awaited {
            Awaited::Answer(duty) => {
                duty.agent == task.sender
                    && duty.is_question_about(task.seq)
                    && (duty.check_at.is_some() || task.told.escalated)
            }
            Awaited::Outcome(_) => false,
        };
        Ok(self.awaited_by(&task.recipient)?.iter().any(is_such))
    }

    /// How many things the agent waits for.
    pub(super) fn count_waits(&mut self, agent: &str) -> Result<i64> {
        Ok(self.awaited_by(agent)?.len() as i64)
    }

    /// By name, some of the agents for which `agent` waits with good reason, if it has an open task.
    pub fn waiting_for(&mut self, agent: &str) -> Result<Vec<String>> {
        let mut names = Vec::<String>::new();
        let oldest = self.tx.tasks().oldest_open(agent)?;
        let is_excusable = self
            .of_agent(agent, 0)?
            .is_some_and(|stall| stall.is_excusable());
        let Some(oldest) = oldest.filter(|_| is_excusable) else {
            return Ok(names);
        };
        for awaited in self
            .awaited_by(agent)?
            .iter()
            .filter(|awaited| awaited.seq() > oldest)
        {
            let is_new =
                names.len() < MAX_NAMED && !names.iter().any(|name| name == awaited.agent());
            if is_new && self.good_until(awaited, 0)? > self.tx.now_ms() {
                names.push(awaited.agent().into());
            }
        }
        names.sort();
        Ok(names)
    }

    fn awaited_by(&mut self, agent: &str) -> Result<Rc<[Awaited]>> {
        if let Some(known) = self.excuses.awaited.get(agent) {
            return Ok(known.clone());
        }
        let standing = self.standing(agent)?;
        let may_have_hung = may_have_hung(&standing, self.tx.now_ms());
        let mut questions = self.tx.duties().questions_of(agent)?;
        questions.retain(|duty| {
            !may_have_hung || standing.row.progress <= Some(duty.since.saturating_add(WORKS_ON_MS))
        });
        let questions = questions.into_iter().map(Awaited::Answer);
        let tasks = self
            .tx
            .tasks()
            .given_by(agent, MAX_TASKS_AWAITED)?
            .into_iter()
            .map(Awaited::Outcome);
        let all: Rc<[_]> = questions
            .chain(tasks)
            .filter(|awaited| awaited.agent() != agent)
            .collect();
        self.excuses.awaited.insert(agent.into(), all.clone());
        Ok(all)
    }

    /// One good wait is enough, so this stops at the first.
    fn best_excuse(
        &mut self,
        agent: &str,
        counts: impl Fn(&Awaited) -> bool,
        depth: usize,
    ) -> Result<i64> {
        let mut until = LONG_AGO;
        for awaited in self
            .awaited_by(agent)?
            .iter()
            .filter(|awaited| counts(awaited))
        {
            until = until.max(self.good_until(awaited, depth)?);
            if until > self.tx.now_ms() {
                break;
            }
        }
        Ok(until)
    }

    /// The wait for a waiting task is as good as the best wait for a task before it.
    fn good_while_waiting(&mut self, task: &TaskProgress, depth: usize) -> Result<i64> {
        // Such a task may be older than this one, so the chain can come back here.
        self.excuses.good_until.insert(task.seq, LONG_AGO);
        let mut until = LONG_AGO;
        for earlier in self.tx.prerequisites().open_before(task)? {
            if depth < MAX_CHAIN && until <= self.tx.now_ms() && earlier.recipient != task.sender {
                until = until.max(self.good_until(&Awaited::Outcome(earlier), depth + 1)?);
            }
        }
        self.excuses.good_until.insert(task.seq, until);
        Ok(until)
    }

    fn good_until(&mut self, awaited: &Awaited, depth: usize) -> Result<i64> {
        if let Some(known) = self.excuses.good_until.get(&awaited.seq()) {
            return Ok(*known);
        }
        let (since, grace) = match awaited {
            Awaited::Outcome(task) if task.state == TaskState::Waiting => {
                return self.good_while_waiting(task, depth);
            }
            Awaited::Answer(duty) => {
                // A look records only the deaths of agents that have a task, or have been told of a duty.
                if self.standing(&duty.agent)?.report.has_unrecorded_death {
                    return Ok(LONG_AGO);
                }
                (duty.since, 0)
            }
            Awaited::Outcome(task) => (task.opened, TO_TAKE_OVER_MS),
        };
        let Some(stall) = self.of_agent(awaited.agent(), since)? else {
            return Ok(NEVER);
        };
        let mut until = stall.at;
        if stall.is_excusable() && until <= self.tx.now_ms() && depth < MAX_CHAIN {
            let is_next_link = |next: &Awaited| match awaited {
                Awaited::Answer(_) => next.seq() > awaited.seq(),
                Awaited::Outcome(task) => next.holds_up(task.seq),
            };
            until = until.max(self.best_excuse(awaited.agent(), is_next_link, depth + 1)?);
        }
        until = until.saturating_add(grace);
        self.excuses.good_until.insert(awaited.seq(), until);
        Ok(until)
    }
}
