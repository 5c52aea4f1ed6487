//! When a task counts as stalled: its recipient has ended, or has made no progress and waits for nobody who does.

use std::{collections::HashMap, rc::Rc};

use super::excuses::Excuses;
use crate::{
    mail::{
        address::is_person,
        agent_state::{AgentState, StateReport},
        error::Result,
        stall::{NEVER, Stall, StallKind},
        task::Notice,
        task_progress::{TaskEvent, TaskProgress},
    },
    mailbox::team::state::{record_deaths, state_of},
    store::{Tx, agents::Agent},
};

/// An agent's state, and its row.
pub(super) struct Standing {
    pub report: StateReport,
    pub row: Agent,
}

impl Standing {
    /// Whether it has died or recovered, and `Stalls::catch_up` has yet to record that.
    pub fn has_news(&self) -> bool {
        self.report.has_unrecorded_death || self.row.has_progressed_since_report()
    }
}

/// Remembers what it has looked up within one transaction, since many tasks share a recipient.
pub(in crate::mailbox) struct Stalls<'a> {
    pub(super) tx: &'a Tx<'a>,
    standings: HashMap<String, Rc<Standing>>,
    pub(super) excuses: Excuses,
}

impl<'a> Stalls<'a> {
    pub fn new(tx: &'a Tx<'a>) -> Self {
        Self {
            tx,
            standings: HashMap::new(),
            excuses: Excuses::default(),
        }
    }

    pub(super) fn standing(&mut self, agent: &str) -> Result<Rc<Standing>> {
        if let Some(known) = self.standings.get(agent) {
            return Ok(known.clone());
        }
        let standing = Rc::new(Standing {
            report: state_of(self.tx, agent)?,
            row: self.tx.agents().get(agent)?,
        });
        self.standings.insert(agent.into(), standing.clone());
        Ok(standing)
    }

    /// The stall of an agent that has had something to do `since` that time, whatever it may be waiting for. A person
    /// has none.
    pub(super) fn of_agent(&mut self, agent: &str, since: i64) -> Result<Option<Stall>> {
        if is_person(agent) {
            return Ok(None);
        }
        let Standing { report, row } = &*self.standing(agent)?;
        // An agent cannot get on before its answer has come. If it is blocked, the answer changes nothing.
        let wait_ended = row
            .wait_ended
            .filter(|_| report.state != AgentState::Blocked && !report.is_retrying());
        let since = row.progress.max(wait_ended).unwrap_or(since).max(since);
        let mut stall = Stall::of(report, since, self.tx.now_ms());
        if stall.kind != StallKind::Ended {
            stall.at = self.tx.clock().after_sleep(stall.at);
        }
        Ok(Some(stall))
    }

    /// When the agent will have been gone for long enough to be reported, if it has left.
    pub(super) fn gone_at(&mut self, agent: &str) -> Result<Option<i64>> {
        let stall = self.of_agent(agent, 0)?;
        Ok(stall
            .filter(|stall| stall.kind == StallKind::Ended)
            .map(|stall| stall.at))
    }

    /// The stall of an open task, whether or not it has been reported. One that waits on the person has none.
    pub fn of_task(&mut self, task: &TaskProgress) -> Result<Option<Stall>> {
        let now = self.tx.now_ms();
        let stall = self.of_agent(&task.recipient, task.opened)?;
        let Some(mut stall) = stall.filter(|_| task.state.is_with_recipient()) else {
            return Ok(None);
        };
        if stall.kind == StallKind::Ended {
            return Ok(Some(stall));
        }
        if stall.is_excusable() && stall.at <= now {
            stall.at = stall.at.max(self.excused_until(task)?);
        }
        Ok(match self.of_lease(task)? {
            // A lease that runs out first says more than silence does.
            Some(lease) if lease.began <= stall.at.max(now) => Some(lease),
            _ => Some(stall).filter(|stall| stall.at < NEVER),
        })
    }

    /// The stall that comes if nobody renews the task's lease, or takes the task up.
    pub(super) fn of_lease(&mut self, task: &TaskProgress) -> Result<Option<Stall>> {
        let copy = self.tx.copies().get(task.seq, &task.recipient)?;
        let Some(ends) = copy.due.filter(|_| copy.state.is_leased()) else {
            return Ok(None);
        };
        let report = &self.standing(&task.recipient)?.report;
        // A conversation does not renew its claims, and another machine's renewals may not have arrived.
        let conversation = report
            .conversation
            .as_ref()
            .filter(|latest| latest.live && report.state.is_live());
        let may_be_held = match conversation {
            Some(live) => {
                live.activity.is_in_turn() || self.excused_until(task)? > self.tx.now_ms()
            }
            None => {
                report.is_on_silent_machine()
                    || (report.remote.is_some() && report.state == AgentState::Working)
            }
        };
        let mut stall = Stall::of_lease(ends);
        stall.at = self.tx.clock().after_sleep(stall.at);
        Ok((!may_be_held && !is_person(&task.recipient)).then_some(stall))
    }

    /// The stall of an open task, unless its sender has been told of it or will be told that it owes an answer.
    pub(super) fn unreported(&mut self, task: &TaskProgress) -> Result<Option<Stall>> {
        let stall = self
            .of_task(task)?
            .filter(|stall| task.is_news(stall.notice()));
        let is_for_want_of_answer =
            stall.is_some_and(Stall::is_excusable) && self.waits_for_sender(task)?;
        Ok(stall.filter(|_| !is_for_want_of_answer))
    }

    /// Records that the agent has died, or that it has made progress since its tasks were reported.
    pub(super) fn catch_up(&mut self, agent: &str) -> Result<()> {
        let standing = self.standing(agent)?;
        if !standing.has_news() {
            return Ok(());
        }
        record_deaths(self.tx, agent)?;
        *self = Self::new(self.tx);
        if standing.row.has_progressed_since_report() {
            self.end_episodes(agent, standing.row.reported)?;
            *self = Self::new(self.tx);
        }
        Ok(())
    }

    /// Progress ends each episode, except that of a death or a lease that was reported and still stands. It may be
    /// the progress of an orphaned process, or of another consumer.
    fn end_episodes(&mut self, agent: &str, reported: Option<i64>) -> Result<()> {
        let mut has_episode = false;
        for task in self.tx.tasks().open_for(agent)? {
            let is_as_reported =
                |stall: Stall| stall.notice() == Notice::Gone && Some(stall.began) <= reported;
            if task.told.gone && self.of_task(&task)?.is_some_and(is_as_reported) {
                has_episode = true;
            } else if task.told.has_episode() {
                self.tx.tasks().apply(task.seq, TaskEvent::Recovered)?;
                // It may have stalled again since.
                self.tx.tasks().apply(task.seq, TaskEvent::CheckBy(0))?;
            }
        }
        self.tx.agents().set_reported(agent, has_episode)
    }
}
