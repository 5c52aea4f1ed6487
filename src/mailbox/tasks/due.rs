//! Finding the notices that are due: a task is late, has an unreported outcome, or has a recipient that is gone or quiet.
//!
//! There is no daemon, so each process that looks at mail or waits for it does this on its way. It looks without
//! the lock first. If it finds anything, it looks again under the lock, so that a notice is raised only once.
//!
//! A task that is known to need attention says in `check_at` when. Nothing is written when a process is killed or time
//! passes, so a look also polls the states of recipients.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{notices::tell, stalls::Stalls};
use crate::{
    mail::{
        error::Result,
        message::Seq,
        task::Notice,
        task_progress::{QUIET_AFTER_MS, TaskEvent, TaskProgress},
    },
    mailbox::{Mailbox, let_others_write, team::state::record_deaths},
    store::{Tx, tasks::Pair},
};

/// The most tasks that one transaction examines, so that a hook stays quick and other writers get their turn.
const BATCH: i64 = 25;
/// The most recipients that a hook or a read polls, so that its cost does not grow with the team.
const POLLED_IN_PASSING: usize = 50;
/// A look is no part of what its caller asked for, so it leaves a busy mailbox to the next one.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_millis(100);

/// Whose recipients a look polls. Every look covers all the tasks that are due to be examined.
#[derive(Clone, Copy)]
pub(in crate::mailbox) enum Poll<'a> {
    Nobody,
    SomeRecipientsOf(&'a str),
    AllRecipientsOf(&'a str),
    Everyone,
}

/// What a look has found. Times are Unix milliseconds.
#[derive(Default)]
pub(super) struct DueNotices {
    /// The tasks that are to be examined.
    tasks: BTreeMap<Seq, TaskProgress>,
    /// Recipients whose death has no time yet.
    dead: Vec<String>,
    pub next_check: Option<i64>,
    /// When a polled recipient will have been gone or quiet for long enough, if nothing changes.
    pub next_stall: Option<i64>,
    pub polled: usize,
}

impl DueNotices {
    fn find(tx: &Tx, poll: Poll, stalls: &mut Stalls) -> Result<Self> {
        let mut due = Self::default();
        if !tx.tasks().has_any()? {
            return Ok(due);
        }
        due.next_check = tx.tasks().first_check()?;
        if due.next_check.is_some_and(|at| at <= tx.now_ms()) {
            due.tasks.extend(
                tx.tasks()
                    .due_for_check(BATCH)?
                    .into_iter()
                    .map(|task| (task.seq, task)),
            );
        }
        let pairs = match poll {
            Poll::Nobody => Vec::new(),
            Poll::SomeRecipientsOf(sender) => tx.tasks().some_pairs(sender, POLLED_IN_PASSING)?,
            Poll::AllRecipientsOf(sender) => tx.tasks().pairs(Some(sender), usize::MAX)?,
            Poll::Everyone => tx.tasks().pairs(None, usize::MAX)?,
        };
        due.polled = pairs.len();
        for pair in pairs {
            if due.room() > 0 {
                due.add_stalled(tx, &pair, stalls)?;
            }
        }
        Ok(due)
    }

    fn add_stalled(&mut self, tx: &Tx, pair: &Pair, stalls: &mut Stalls) -> Result<()> {
        if stalls.state_of(tx, &pair.recipient)?.has_unrecorded_death {
            self.dead.push(pair.recipient.clone());
            return Ok(());
        }
        let Some(stall) = stalls.of_agent(tx, &pair.recipient)? else {
            return Ok(());
        };
        let now = tx.now_ms();
        if stall.at > now {
            self.expect_stall(stall.at);
            return Ok(());
        }
        let opened_by = if stall.notice == Notice::Quiet {
            now - QUIET_AFTER_MS
        } else {
            i64::MAX
        };
        let mut untold = tx
            .tasks()
            .untold(pair, stall.notice, opened_by, self.room())?;
        if untold.is_empty() && stall.notice == Notice::Quiet {
            untold = tx.tasks().untold(pair, stall.notice, i64::MAX, 1)?;
        }
        for task in untold {
            match stalls.of_task(tx, &task)? {
                Some(stall) if stall.at <= now => drop(self.tasks.insert(task.seq, task)),
                Some(stall) => self.expect_stall(stall.at),
                None => {}
            }
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.dead.is_empty()
    }

    fn room(&self) -> i64 {
        BATCH - self.tasks.len() as i64
    }

    fn expect_stall(&mut self, at: i64) {
        self.next_stall = Some(self.next_stall.map_or(at, |known| known.min(at)));
    }
}

/// Raises one batch of the notices that are due, as part of a change, and says whether more may remain.
pub(in crate::mailbox) fn raise_notices(tx: &Tx, poll: Poll) -> Result<bool> {
    let mut stalls = Stalls::default();
    let DueNotices { tasks, dead, .. } = DueNotices::find(tx, poll, &mut stalls)?;
    for agent in dead {
        record_deaths(tx, &agent)?;
        stalls.forget(&agent);
    }
    for task in tasks.values() {
        examine(tx, task, &mut stalls)?;
    }
    Ok(tasks.len() as i64 >= BATCH)
}

/// Raises the task's notices, and sets when it is next to be examined.
fn examine(tx: &Tx, task: &TaskProgress, stalls: &mut Stalls) -> Result<()> {
    let now = tx.now_ms();
    if let Some(outcome) = task.untold_outcome() {
        return tell(tx, task, outcome);
    }
    if task.is_late(now) && !task.told.late {
        tell(tx, task, Notice::Late)?;
    }
    if stalls.state_of(tx, &task.recipient)?.has_unrecorded_death {
        record_deaths(tx, &task.recipient)?;
        stalls.forget(&task.recipient);
    }
    let mut next = None;
    match stalls.of_task(tx, task)? {
        Some(stall) if stall.at <= now => tell(tx, task, stall.notice)?,
        Some(stall) => next = Some(stall.at),
        None => {}
    }
    tx.tasks()
        .apply(task.seq, TaskEvent::Checked { next })
        .map(drop)
}

impl Mailbox {
    fn raise_one_batch(&self, poll: Poll) -> Result<()> {
        self.with_busy_timeout(self.store.busy_timeout.get().min(BUSY_TIMEOUT), || {
            self.write_and_ring(|tx| raise_notices(tx, poll).map(drop), |()| ())
        })
    }

    /// Raises the notices that are due, in changes of their own, and gives what is left to look out for.
    pub(super) fn raise_all_notices(&self, poll: Poll) -> Result<DueNotices> {
        loop {
            let due = self
                .store
                .read(|tx| DueNotices::find(tx, poll, &mut Stalls::default()))?;
            if due.is_empty() {
                return Ok(due);
            }
            let started = Instant::now();
            self.raise_one_batch(poll)?;
            if due.room() <= 0 {
                let_others_write(started);
            }
        }
    }

    /// Runs `job` on a snapshot that has the notices that are due. A mailbox that is busy, or cannot be written
    /// to, still answers.
    pub(in crate::mailbox) fn read_with_notices<T>(
        &self,
        poll: Poll,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        self.read_after(poll, || self.raise_all_notices(poll).map(drop), job)
    }

    /// The same for a hook, which holds up its agent, and so leaves all but one batch to later looks.
    pub(in crate::mailbox) fn read_with_some_notices<T>(
        &self,
        poll: Poll,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        self.read_after(poll, || self.raise_one_batch(poll), job)
    }

    fn read_after<T>(
        &self,
        poll: Poll,
        raise: impl FnOnce() -> Result<()>,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        let if_none_is_due = |tx: &Tx| {
            let due = DueNotices::find(tx, poll, &mut Stalls::default())?;
            due.is_empty().then(|| job(tx)).transpose()
        };
        match self.store.read(if_none_is_due)? {
            Some(answer) => Ok(answer),
            None => {
                let _ = raise();
                self.store.read(&job)
            }
        }
    }
}
