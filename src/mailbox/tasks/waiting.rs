//! Tasks that wait for others: each is released once those are done, and its sender is told if they never will be.

use std::collections::BTreeSet;

use super::{
    earlier_replies::follow_earlier_replies,
    notices::is_told_here,
    stranded::{tell_late_while_waiting, tell_stranded},
};
use crate::{
    mail::{
        error::Result,
        message::{Envelope, Seq},
        plan::{NotDone, Prerequisite, Release},
        stall::MINUTE_MS,
        task::TaskState,
        task_progress::{TaskEvent, TaskProgress},
    },
    mailbox::{messages::send::FreeAgents, sync::restore::is_recovering},
    platform::local_time::{parse_due, stamp},
    store::Tx,
};

/// An agent can become free with nothing written, and a task that is missing may be on its way.
const LOOK_AGAIN_MS: i64 = MINUTE_MS;

/// Examines the waiting tasks `moved`, as the last step of the change that has had news for them.
pub(in crate::mailbox) fn follow_moved(tx: &Tx, moved: BTreeSet<Seq>) -> Result<()> {
    // A backlog may show that a task has been released already. A look examines these once that has been read.
    if moved.is_empty() || tx.notices().must_wait_for_relay()? || is_recovering(tx)? {
        return Ok(());
    }
    let mut waits = Waits::new(tx);
    waits.may_yet_arrive = true;
    moved.into_iter().try_for_each(|seq| waits.examine(seq))
}

/// Keeps looks from examining the waiting tasks `moved` for now, since more news for them may follow.
pub(in crate::mailbox) fn put_off(tx: &Tx, moved: &BTreeSet<Seq>) -> Result<()> {
    let next = Some(tx.now_ms() + LOOK_AGAIN_MS);
    for seq in moved {
        if tx
            .tasks()
            .get(*seq)?
            .is_some_and(|task| task.state == TaskState::Waiting)
        {
            tx.tasks().apply(*seq, TaskEvent::Checked { next })?;
        }
    }
    Ok(())
}

pub(super) struct Waits<'a> {
    tx: &'a Tx<'a>,
    /// A task that is missing is given time to come.
    may_yet_arrive: bool,
    /// Who was free for the last task with `any`. Tasks that are released together usually have the same choice.
    free: Option<FreeAgents>,
}

impl<'a> Waits<'a> {
    pub fn new(tx: &'a Tx<'a>) -> Self {
        Self {
            tx,
            may_yet_arrive: false,
            free: None,
        }
    }

    /// Releases the task `seq` or raises its notices, and sets when it is next to be examined.
    pub fn examine(&mut self, seq: Seq) -> Result<()> {
        let tx = self.tx;
        let task = tx.tasks().get(seq)?;
        let Some(task) = task.filter(|task| task.state == TaskState::Waiting) else {
            return Ok(());
        };
        let Some(message) = tx.find_seq(seq)? else {
            return tx.tasks().apply(seq, TaskEvent::Erased).map(drop);
        };
        let after = &message.headers.after;
        let is_ready = after.iter().all(Prerequisite::is_done);
        if is_ready && let Some(to) = self.recipient(&task, &message)? {
            return release(tx, &message, to);
        }
        let is_awaited =
            |known: &Prerequisite| self.may_yet_arrive && known.state == Some(NotDone::Missing);
        let is_stranded = is_ready
            || after
                .iter()
                .any(|known| known.is_dead_end() && !is_awaited(known));
        if is_stranded && !task.told.stranded {
            tell_stranded(tx, &task, &message)?;
        }
        if task.is_late(tx.now_ms()) && !task.told.late {
            tell_late_while_waiting(tx, &task, &message)?;
        }
        let next = (is_ready || after.iter().any(is_awaited)).then(|| tx.now_ms() + LOOK_AGAIN_MS);
        tx.tasks().apply(seq, TaskEvent::Checked { next }).map(drop)
    }

    /// Any machine may release a task whose recipient is named. Only one may choose a recipient.
    fn recipient(&mut self, task: &TaskProgress, message: &Envelope) -> Result<Option<String>> {
        if !message.is_for_any() {
            self.free = None;
            return Ok(Some(message.to.clone()));
        }
        if !is_told_here(self.tx, task)? {
            return Ok(None);
        }
        let mut free = match self.free.take().filter(|free| free.is_choice_of(message)) {
            Some(free) => free,
            None => FreeAgents::for_waiting(self.tx, message)?,
        };
        let chosen = free.choose();
        self.free = Some(free);
        Ok(chosen)
    }
}

fn release(tx: &Tx, message: &Envelope, to: String) -> Result<()> {
    let task = message.headers.task.clone().unwrap_or_default();
    let counted = task.due_in.and_then(|span| parse_due(&span, tx.now).ok());
    // A reply may have come later than the news that its task is done.
    let with_result = |known: &Prerequisite| {
        let current = tx.prerequisites().current(known, &message.from)?;
        Ok(if current.is_done() {
            current
        } else {
            known.clone()
        })
    };
    let after = message.headers.after.iter().map(with_result);
    let release = Release {
        to,
        at: stamp(tx.now),
        due: counted.map(stamp).or(task.due),
        after: after.collect::<Result<_>>()?,
    };
    tx.release_task(message.seq, &release)?;
    follow_earlier_replies(tx, &message.id)
}
