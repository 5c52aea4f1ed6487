//! Noticing that a task is late, has an unreported outcome, or has a recipient that is gone or quiet.
//!
//! There is no daemon, so each process that looks at mail or waits for it does this on its way. It looks without
//! the lock first. If it finds anything, it looks again under the lock, so that a notice is raised only once.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;

use super::questions::{Answer, Questions};
use crate::{
    mail::{address::is_person, error::Result, task::Notice},
    mailbox::{
        Mailbox,
        team::state::{AgentState, StateReport},
    },
    store::{Tx, Version, tasks::TaskRow},
};

const GONE_AFTER_MS: i64 = 60 * 1000;
const QUIET_AFTER_MS: i64 = 10 * 60 * 1000;
/// The most notices that one transaction raises, so that other writers get their turn.
const BATCH: i64 = 500;
/// A look is no part of what its caller asked for, so it leaves a busy mailbox to the next one.
const BUSY_TIMEOUT: Duration = Duration::from_millis(100);

/// A death rings no bell, so a wait asks after the recipients of its agent's tasks at intervals.
const SURVEY_EVERY_MS: std::ops::RangeInclusive<i64> = 5_000..=50_000;
/// The interval grows with their number, which keeps an idle wait cheap.
const SURVEY_MS_PER_RECIPIENT: i64 = 200;

/// Whose tasks are examined for a recipient that is gone or quiet. Every look covers all deadlines and outcomes.
#[derive(Clone, Copy)]
pub(in crate::mailbox) enum Survey<'a> {
    Nobody,
    Sender(&'a str),
    Everyone,
}

/// What a look has found. Times are Unix milliseconds.
#[derive(Default)]
pub(in crate::mailbox) struct Agenda {
    /// With no notice, the task only needs its next alarm set.
    due: Vec<(TaskRow, Option<Notice>)>,
    /// Recipients whose death has no time yet.
    dead: Vec<String>,
    next_alarm: Option<i64>,
    /// When a recipient will have been gone or quiet for long enough, if nothing changes.
    next_stall: Option<i64>,
    recipients: i64,
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.dead.is_empty()
    }

    fn room(&self) -> i64 {
        (BATCH - self.due.len() as i64).max(0)
    }

    fn expect_stall(&mut self, at: i64) {
        self.next_stall = earliest(self.next_stall, Some(at));
    }
}

fn earliest(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    one.into_iter().chain(other).min()
}

impl Mailbox {
    pub(in crate::mailbox) fn agenda(&self, tx: &Tx, survey: Survey) -> Result<Agenda> {
        let (now, mut agenda) = (self.now().as_millisecond(), Agenda::default());
        if !tx.has_tasks()? {
            return Ok(agenda);
        }
        agenda.next_alarm = tx.first_alarm()?;
        if agenda.next_alarm.is_some_and(|alarm| alarm <= now) {
            for task in tx.alarmed_tasks(now, BATCH)? {
                let late =
                    Some(Notice::Late).filter(|late| task.is_late(now) && !task.was_told(*late));
                let notice = task.untold_outcome().or(late);
                agenda.due.push((task, notice));
            }
        }
        let pairs = match survey {
            Survey::Nobody => Vec::new(),
            Survey::Sender(agent) => tx.task_pairs(Some(agent))?,
            Survey::Everyone => tx.task_pairs(None)?,
        };
        let mut states = HashMap::new();
        for pair in pairs {
            if !states.contains_key(&pair.1) {
                states.insert(pair.1.clone(), self.state_of(tx, &pair.1)?);
            }
            find_stalled(tx, &pair, &states[&pair.1], now, &mut agenda)?;
        }
        agenda.recipients = states.len() as i64;
        Ok(agenda)
    }

    /// Raises the notices that are due, as part of a change.
    pub(in crate::mailbox) fn raise_notices(&self, tx: &Tx, survey: Survey) -> Result<()> {
        let Agenda { due, dead, .. } = self.agenda(tx, survey)?;
        dead.iter()
            .try_for_each(|agent| self.record_deaths(tx, agent))?;
        due.iter().try_for_each(|(task, notice)| match notice {
            Some(notice) => self.tell(tx, task, *notice),
            None => tx.note_told(task, None),
        })
    }

    /// Raises the notices that are due, in changes of their own, and gives what is left to look out for.
    fn clear_agenda(&self, survey: Survey) -> Result<Agenda> {
        loop {
            let agenda = self.store.read(|tx| self.agenda(tx, survey))?;
            if agenda.is_empty() {
                return Ok(agenda);
            }
            let started = std::time::Instant::now();
            self.with_busy_timeout(self.store.busy_timeout.get().min(BUSY_TIMEOUT), || {
                self.write_and_ring(|tx, _| self.raise_notices(tx, survey), |()| ())
            })?;
            if agenda.room() == 0 {
                crate::mailbox::let_others_write(started);
            }
        }
    }

    /// Runs `job` on a snapshot that has the notices that are due. A mailbox that is busy, or cannot be written
    /// to, still answers.
    pub(in crate::mailbox) fn read_after_look<T>(
        &self,
        survey: Survey,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        let answer = self.store.read(|tx| {
            self.agenda(tx, survey)?
                .is_empty()
                .then(|| job(tx))
                .transpose()
        })?;
        answer.map_or_else(
            || {
                let _ = self.clear_agenda(survey);
                self.store.read(&job)
            },
            Ok,
        )
    }
}

/// Adds the tasks from one agent to another, whose state is `report`, if that is gone or quiet.
fn find_stalled(
    tx: &Tx,
    pair: &(String, String),
    report: &StateReport,
    now: i64,
    agenda: &mut Agenda,
) -> Result<()> {
    let since = report.since.unwrap_or(now);
    let (notice, at, opened_by) = match report.state {
        AgentState::Gone if report.has_unrecorded_death => {
            agenda.dead.push(pair.1.clone());
            return Ok(());
        }
        AgentState::Retired => (Notice::Gone, now, i64::MAX),
        // A person takes as long as they take. Only a deadline says otherwise.
        _ if is_person(&pair.1) => return Ok(()),
        AgentState::Gone => (Notice::Gone, since + GONE_AFTER_MS, i64::MAX),
        AgentState::Idle | AgentState::Away | AgentState::Blocked => {
            (Notice::Quiet, since + QUIET_AFTER_MS, now - QUIET_AFTER_MS)
        }
        AgentState::Working | AgentState::Unknown => return Ok(()),
    };
    if at > now {
        agenda.expect_stall(at);
        return Ok(());
    }
    let mut stalled = tx.untold_tasks(pair, notice, opened_by, agenda.room())?;
    if notice == Notice::Quiet {
        if stalled.is_empty() {
            let young = tx.untold_tasks(pair, notice, i64::MAX, 1)?;
            young
                .iter()
                .for_each(|task| agenda.expect_stall(task.opened + QUIET_AFTER_MS));
            return Ok(());
        }
        // An agent at a prompt for its person could not act on an answer.
        if report.state != AgentState::Blocked {
            let questions = Questions::between(tx, &pair.1, &pair.0)?;
            stalled.retain(|task| match questions.answer_about(task) {
                Some(Answer::Owed) => false,
                Some(Answer::GivenAt(at)) if at + QUIET_AFTER_MS > now => {
                    agenda.expect_stall(at + QUIET_AFTER_MS);
                    false
                }
                _ => true,
            });
        }
    }
    agenda
        .due
        .extend(stalled.into_iter().map(|task| (task, Some(notice))));
    Ok(())
}

/// The looks that one wait makes. Times are Unix milliseconds.
#[derive(Default)]
pub(in crate::mailbox) struct Lookout {
    version: Option<Version>,
    next_alarm: Option<i64>,
    /// No survey is due in this span. A clock that jumps out of it either way makes one due.
    rest: std::ops::Range<i64>,
}

impl Lookout {
    /// Looks if that is due, and says whether it did.
    pub fn look(&mut self, mailbox: &Mailbox, agent: &str, version: Version) -> bool {
        let now = mailbox.now().as_millisecond();
        let surveys = !self.rest.contains(&now);
        if !surveys
            && self.version == Some(version)
            && self.next_alarm.is_none_or(|alarm| now < alarm)
        {
            return false;
        }
        self.version = Some(version);
        match mailbox.clear_agenda(if surveys {
            Survey::Sender(agent)
        } else {
            Survey::Nobody
        }) {
            Ok(agenda) => {
                self.next_alarm = agenda.next_alarm;
                if surveys {
                    let (least, most) = SURVEY_EVERY_MS.into_inner();
                    let interval = (agenda.recipients * SURVEY_MS_PER_RECIPIENT).clamp(least, most);
                    self.rest = now..agenda.next_stall.unwrap_or(i64::MAX).min(now + interval);
                }
            }
            // The wait's own check reports a failure that matters to it.
            Err(error) => {
                let pause = if error.retryable() {
                    BUSY_TIMEOUT.as_millis() as i64
                } else {
                    *SURVEY_EVERY_MS.start()
                };
                (self.next_alarm, self.rest) = (None, now..now + pause);
            }
        }
        true
    }

    /// When the next look is due, unless the mailbox changes first.
    pub fn due(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(earliest(self.next_alarm, Some(self.rest.end))?).ok()
    }
}
