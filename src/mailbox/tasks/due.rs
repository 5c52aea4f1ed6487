//! Finding the notices that are due: a task is late or stalled, has an unreported outcome, or is being neglected.
//!
//! There is no daemon, so each process that looks at mail or waits for it does this on its way. It looks without
//! the lock first. If it finds anything, it looks again under the lock, so that a notice is raised only once.
//!
//! A task or a duty that is known to need attention says in `check_at` when. Nothing is written when a process is killed or time
//! passes, so a look also polls the states of recipients.
//!
//! The notice of a stall says where the recipient's code stands. Git is asked about that between the two looks.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    escalations::{duties_of_the_gone, examine_duties},
    notices::{Occurrence, tell_late, tell_of_outcome, tell_stalled},
    stalls::Stalls,
    waiting::Waits,
    work::WorkByFolder,
};
use crate::{
    mail::{
        address::{is_person, project_of},
        duty::Duty,
        error::Result,
        message::Seq,
        stall::StallKind,
        task::TaskState,
        task_progress::{TaskEvent, TaskProgress},
    },
    mailbox::{
        Mailbox, let_others_write,
        sync::restore::is_recovering,
        team::unwoken::{report_unwoken, unwoken_conversations},
    },
    store::{Tx, tasks::Pair},
};

/// The most tasks, and the most duties, that one transaction examines, so that a hook stays quick and other writers get their turn.
const BATCH: i64 = 25;
/// The most recipients that a hook or a read polls, so that its cost does not grow with the team.
const POLLED_IN_PASSING: usize = 50;
/// How soon a wait looks again while the relay catches up.
const WHILE_CATCHING_UP_MS: i64 = 250;

/// Whose recipients a look polls. Every look covers all the tasks that are due to be examined.
#[derive(Clone, Copy)]
pub(in crate::mailbox) enum Poll<'a> {
    Nobody,
    SomeRecipientsOf(&'a str),
    AllRecipientsOf(&'a str),
    Everyone,
}

impl<'a> Poll<'a> {
    /// For an agent that looks at its own mail. A person's may be about anyone's tasks.
    pub fn for_reader(agent: &'a str) -> Self {
        if is_person(agent) {
            Self::Everyone
        } else {
            Self::SomeRecipientsOf(agent)
        }
    }
}

/// What a look has found. Times are Unix milliseconds.
#[derive(Default)]
pub(super) struct DueNotices {
    /// The tasks that are to be examined.
    tasks: BTreeMap<Seq, TaskProgress>,
    has_duties: bool,
    has_unwoken: bool,
    /// The agents whose death or recovery is not on record yet.
    changed: Vec<String>,
    has_clock_jumped: bool,
    /// The recipients that were polled by a clock that has jumped, and so may turn out to have stalled.
    mistimed: Vec<String>,
    /// The folders of the agents that may be about to be reported. Only `look` fills this.
    folders: BTreeSet<String>,
    pub next_check: Option<i64>,
    /// When a polled recipient will have been gone or quiet for long enough, if nothing changes.
    pub next_stall: Option<i64>,
    pub polled: usize,
}

impl DueNotices {
    /// The look that is made without the lock.
    fn look(tx: &Tx, poll: Poll) -> Result<Self> {
        let stalls = &mut Stalls::new(tx);
        let mut due = Self::find(stalls, poll)?;
        let unsure = due.changed.iter().chain(&due.mistimed);
        let mut agents = Vec::from_iter(unsure.take(BATCH as usize));
        for task in due.tasks.values() {
            let is_stalled = stalls
                .unreported(task)?
                .is_some_and(|stall| stall.at <= tx.now_ms());
            agents.extend(is_stalled.then_some(&task.recipient));
        }
        for agent in agents {
            due.folders
                .extend(stalls.standing(agent)?.folder().map(Into::into));
        }
        Ok(due)
    }

    fn find(stalls: &mut Stalls, poll: Poll) -> Result<Self> {
        let tx = stalls.tx;
        let mut due = Self {
            has_unwoken: matches!(poll, Poll::Everyone) && !unwoken_conversations(tx)?.is_empty(),
            ..Self::default()
        };
        if !tx.tasks().has_any()? {
            return Ok(due);
        }
        if tx.notices().must_wait_for_relay()? || is_recovering(tx)? {
            due.next_check = Some(tx.now_ms() + WHILE_CATCHING_UP_MS);
            return Ok(due);
        }
        due.has_clock_jumped = tx.clock().has_jumped();
        let task_check = tx.tasks().first_check()?;
        let duty_check = tx.duties().first_check()?;
        due.next_check = task_check.into_iter().chain(duty_check).min();
        due.has_duties = duty_check.is_some_and(|at| at <= tx.now_ms());
        if task_check.is_some_and(|at| at <= tx.now_ms()) {
            let tasks = tx.tasks().due_for_check(BATCH)?;
            due.tasks
                .extend(tasks.into_iter().map(|task| (task.seq, task)));
        }
        let pairs = match poll {
            Poll::Nobody => Vec::new(),
            Poll::SomeRecipientsOf(sender) => tx.tasks().some_pairs(sender, POLLED_IN_PASSING)?,
            Poll::AllRecipientsOf(sender) => tx.tasks().pairs(Some(sender), usize::MAX)?,
            Poll::Everyone => tx.tasks().pairs(None, usize::MAX)?,
        };
        due.polled = pairs.len();
        for pair in pairs {
            due.mistimed
                .extend(due.has_clock_jumped.then(|| pair.recipient.clone()));
            if due.room() > 0 && due.is_up_to_date(stalls, &pair.recipient)? {
                due.add_stalled(stalls, &pair)?;
            }
        }
        if matches!(poll, Poll::Everyone) && duty_check.is_some() {
            for agent in tx.duties().told_agents()? {
                due.is_up_to_date(stalls, &agent)?;
            }
            due.has_duties |= !duties_of_the_gone(stalls, BATCH)?.is_empty();
        }
        Ok(due)
    }

    /// Notes the agent as changed if it is not.
    fn is_up_to_date(&mut self, stalls: &mut Stalls, agent: &str) -> Result<bool> {
        let has_news = stalls.standing(agent)?.has_news();
        self.changed.extend(has_news.then(|| agent.to_owned()));
        Ok(!has_news)
    }

    fn add_stalled(&mut self, stalls: &mut Stalls, pair: &Pair) -> Result<()> {
        let tx = stalls.tx;
        let now = tx.now_ms();
        let Some(stall) = stalls.of_agent(&pair.recipient, 0)? else {
            return Ok(());
        };
        let unreported = if stall.at > now {
            self.expect_stall(stall.at);
            return Ok(());
        } else if stall.kind == StallKind::Ended {
            tx.tasks().not_reported_gone(pair, self.room())?
        } else {
            // A wait that excuses a task excuses all older ones too, unless it is a question in that task's thread.
            let limit = self.room() + stalls.count_waits(&pair.recipient)?;
            tx.tasks()
                .not_reported(pair, now - stall.kind.patience(), limit)?
        };
        for task in unreported {
            match stalls.unreported(&task)? {
                Some(stall) if stall.at > now => self.expect_stall(stall.at),
                Some(_) if self.room() > 0 => drop(self.tasks.insert(task.seq, task)),
                _ => {}
            }
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.tasks.is_empty()
            && self.changed.is_empty()
            && !self.has_duties
            && !self.has_unwoken
            && !self.has_clock_jumped
    }

    fn room(&self) -> i64 {
        BATCH - self.tasks.len() as i64
    }

    fn expect_stall(&mut self, at: i64) {
        self.next_stall = Some(self.next_stall.map_or(at, |known| known.min(at)));
    }
}

/// Raises one batch of the notices that are due, as part of a change, and says whether more may remain.
/// A stall whose folder `work` has not read is left to the next look.
pub(in crate::mailbox) fn raise_notices(tx: &Tx, poll: Poll, work: &WorkByFolder) -> Result<bool> {
    let mut stalls = Stalls::new(tx);
    let mut due = DueNotices::find(&mut stalls, poll)?;
    if due.is_empty() {
        return Ok(false);
    }
    if due.has_unwoken {
        report_unwoken(tx)?;
    }
    if !due.changed.is_empty() {
        for agent in &due.changed {
            stalls.catch_up(agent)?;
        }
        due = DueNotices::find(&mut stalls, poll)?;
    }
    let before = tx.rows_changed();
    let mut waits = Waits::new(tx);
    for task in due.tasks.values() {
        match task.state {
            TaskState::Waiting => waits.examine(task.seq)?,
            _ => examine(&mut stalls, task.seq, &task.recipient, work)?,
        }
    }
    // The person hears only once all the senders have, and so hears of it all together.
    if due.room() <= 0 {
        return Ok(tx.rows_changed() > before);
    }
    let duties = due_duties(&mut stalls, poll)?;
    let may_remain = duties.len() as i64 >= BATCH;
    examine_duties(&mut stalls, duties).map(|()| may_remain)
}

/// The duties that are to be examined, once all that has become of their agents is on record.
fn due_duties(stalls: &mut Stalls, poll: Poll) -> Result<Vec<Duty>> {
    let tx = stalls.tx;
    for duty in tx.duties().to_check_by(tx.now_ms(), BATCH)? {
        stalls.catch_up(&duty.worker)?;
        stalls.catch_up(&duty.agent)?;
    }
    let mut duties = tx.duties().to_check_by(tx.now_ms(), BATCH)?;
    if matches!(poll, Poll::Everyone) && duties.is_empty() {
        duties = duties_of_the_gone(stalls, BATCH)?;
    }
    Ok(duties)
}

/// Raises the notices of the task `seq`, and sets when it is next to be examined.
fn examine(stalls: &mut Stalls, seq: Seq, recipient: &str, work: &WorkByFolder) -> Result<()> {
    let tx = stalls.tx;
    let now = tx.now_ms();
    stalls.catch_up(recipient)?;
    let Some(task) = &tx.tasks().get(seq)? else {
        return Ok(());
    };
    if !task.state.is_open() {
        tell_of_outcome(tx, task, Occurrence::First)?;
        return tx
            .tasks()
            .apply(seq, TaskEvent::Checked { next: None })
            .map(drop);
    }
    if task.is_late(now) && !task.told.late {
        tell_late(stalls, task)?;
    }
    let stall = stalls.unreported(task)?;
    if let Some(stall) = stall.filter(|stall| stall.at <= now) {
        let standing = stalls.standing(recipient)?;
        let work = match standing.folder() {
            Some(folder) if !work.has_read(folder) => return Ok(()),
            folder => folder.and_then(|folder| work.get(folder)),
        };
        // Another project's code is none of the sender's business unless that agent has taken the task up.
        let is_shown =
            task.state == TaskState::Started || project_of(&task.sender) == project_of(recipient);
        tell_stalled(stalls, task, stall, work.filter(|_| is_shown))?;
    }
    let coming = stall.into_iter().chain(stalls.of_lease(task)?);
    let next = coming.map(|stall| stall.at).filter(|at| *at > now).min();
    tx.tasks().apply(seq, TaskEvent::Checked { next }).map(drop)
}

impl Mailbox {
    /// What a change that is about to call `raise_notices` needs to know.
    pub(in crate::mailbox) fn work_for_notices(&self, poll: Poll) -> Result<WorkByFolder> {
        let due = self.store.read(|tx| DueNotices::look(tx, poll))?;
        Ok(WorkByFolder::of(&due.folders))
    }

    /// Says whether it has changed anything.
    fn raise_one_batch(&self, poll: Poll, work: &WorkByFolder) -> Result<bool> {
        let raise = |tx: &Tx| {
            let before = tx.rows_changed();
            raise_notices(tx, poll, work).map(|_| tx.rows_changed() > before)
        };
        self.in_passing(|| self.write_and_ring(raise, |_| ()))
    }

    /// Raises the notices that are due, in changes of their own, and gives what is left to look out for.
    pub(super) fn raise_all_notices(&self, poll: Poll) -> Result<DueNotices> {
        let mut work = WorkByFolder::default();
        loop {
            let due = self.store.read(|tx| DueNotices::look(tx, poll))?;
            if due.is_empty() {
                return Ok(due);
            }
            work.read(&due.folders);
            let started = Instant::now();
            // Another process may have done it all. Or a row that another program has stored may be due for ever.
            if !self.raise_one_batch(poll, &work)? {
                return Ok(DueNotices::default());
            }
            if due.room() <= 0 || due.has_duties {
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
        self.read_after(poll, |_| self.raise_all_notices(poll).map(drop), job)
    }

    /// The same for a hook, which holds up its agent, and so leaves all but one batch to later looks.
    pub(in crate::mailbox) fn read_with_some_notices<T>(
        &self,
        poll: Poll,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        let raise = |due: DueNotices| {
            self.raise_one_batch(poll, &WorkByFolder::of(&due.folders))
                .map(drop)
        };
        self.read_after(poll, raise, job)
    }

    fn read_after<T>(
        &self,
        poll: Poll,
        raise: impl FnOnce(DueNotices) -> Result<()>,
        job: impl Fn(&Tx) -> Result<T>,
    ) -> Result<T> {
        let if_none_is_due = |tx: &Tx| {
            let due = DueNotices::look(tx, poll)?;
            Ok(if due.is_empty() {
                Ok(job(tx)?)
            } else {
                Err(due)
            })
        };
        match self.store.read(if_none_is_due)? {
            Ok(answer) => Ok(answer),
            Err(due) => {
                let _ = raise(due);
                self.store.read(&job)
            }
        }
    }
}
