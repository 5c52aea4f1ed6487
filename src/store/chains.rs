//! The chains of tasks that `reassign` makes, each from the one before.

use std::collections::HashSet;

use super::tasks::Tasks;
use crate::mail::{
    error::Result,
    message::Seq,
    task::TaskState,
    task_progress::{TaskEvent, TaskProgress},
};

impl Tasks<'_> {
    /// Records that `reassign` has made the task `successor` from the task `predecessor`.
    pub fn link(&self, predecessor: Seq, successor: Seq) -> Result<()> {
        self.apply(successor, TaskEvent::ReassignedFrom(predecessor))?;
        // This comes last, since the tasks that wait for `predecessor` then follow the link both ways.
        self.apply(predecessor, TaskEvent::ReassignedTo(successor))
            .map(drop)
    }

    /// The latest of the tasks that `reassign` has made from `task`.
    pub fn latest_successor(&self, task: &TaskProgress) -> Result<Option<TaskProgress>> {
        let mut latest = None;
        let mut next = task.successor;
        // A relay may bring the tasks of a chain in any order, and another writer may make it a circle.
        let mut seen = HashSet::from([task.seq]);
        while let Some(seq) = next.filter(|seq| seen.insert(*seq))
            && let Some(successor) = self.get(seq)?
        {
            next = successor.successor;
            latest = Some(successor);
        }
        Ok(latest)
    }

    /// The task whose outcome counts for `task`. That is the latest that `reassign` has made from it, unless that was
    /// cancelled and the work had been done before.
    pub fn standing_for(&self, task: &TaskProgress) -> Result<TaskProgress> {
        let latest = self.latest_successor(task)?.unwrap_or_else(|| task.clone());
        Ok(self.done_before(&latest)?.unwrap_or(latest))
    }

    /// The task that was done, if `reassign` has made `task` from one and all since have been cancelled.
    pub(super) fn done_before(&self, task: &TaskProgress) -> Result<Option<TaskProgress>> {
        let mut later = task.clone();
        let mut seen = HashSet::new();
        while later.state == TaskState::Cancelled
            && let Some(seq) = later.predecessor.filter(|seq| seen.insert(*seq))
            && let Some(earlier) = self.get(seq)?
        {
            if earlier.state == TaskState::Done {
                return Ok(Some(earlier));
            }
            later = earlier;
        }
        Ok(None)
    }
}
