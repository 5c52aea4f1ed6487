//! Whether a worker has a good reason to stop: it waits for an answer, or for a task that it has given.
//!
//! A wait excuses it only while the chain of waits ends at the person, or at an agent that is making progress. Each
//! link must have begun after the one before it, so no chain is a circle.

use std::{collections::HashMap, rc::Rc};

use super::stalls::Stalls;
use crate::mail::{
    duty::Duty, error::Result, message::Seq, stall::MINUTE_MS, task_progress::TaskProgress,
};

/// How many of an agent's newest tasks in each open state count as waits.
const MAX_TASKS_AWAITED: i64 = 50;
/// A longer chain excuses nobody.
const MAX_CHAIN: usize = 20;
const MAX_NAMED: usize = 10;
/// A worker whose helper has stalled is woken by a notice, and has this long to show that it is dealing with that.
const TO_TAKE_OVER_MS: i64 = MINUTE_MS;
/// Times are Unix milliseconds, and these two stand for never and for ever.
const NEVER: i64 = i64::MIN;
const FOR_EVER: i64 = i64::MAX;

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
        let questions = self
            .tx
            .duties()
            .questions_of(agent)?
            .into_iter()
            .map(Awaited::Answer);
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
        let mut until = NEVER;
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

    fn good_until(&mut self, awaited: &Awaited, depth: usize) -> Result<i64> {
        if let Some(known) = self.excuses.good_until.get(&awaited.seq()) {
            return Ok(*known);
        }
        let (since, grace) = match awaited {
            Awaited::Answer(duty) => (duty.asked_at(), 0),
            Awaited::Outcome(task) => (task.opened, TO_TAKE_OVER_MS),
        };
        let Some(stall) = self.of_agent(awaited.agent(), since)? else {
            return Ok(FOR_EVER);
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
