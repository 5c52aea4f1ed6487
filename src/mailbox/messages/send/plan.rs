//! A draft's place among other tasks: those that it waits for, and the one that it follows.

use std::collections::HashSet;

use super::Prepared;
use crate::{
    mail::{
        address::{anyone_in, project_of},
        draft::gather,
        error::{Error, Result},
        plan::Prerequisite,
        task::{Notice, Task, TaskState},
        task_error::TaskError,
        time::parse_span,
    },
    platform::local_time::stamp,
    store::Tx,
};

impl Prepared {
    /// Finds the tasks that `after` names, as they now stand.
    pub(super) fn resolve_prerequisites(&mut self, tx: &Tx) -> Result<()> {
        let mut after = std::mem::take(&mut self.still_awaited);
        for id in self.draft.prerequisites() {
            let found = tx.get(id).and_then(|message| match message.headers.task {
                Some(_) => Ok(Prerequisite::open(message.id)),
                None => Err(TaskError::AfterNoTask { id: message.id }.into()),
            });
            match found {
                Err(error @ Error::Sqlite(_)) => return Err(error),
                found => after.extend(gather(&mut self.problems, found)),
            }
        }
        let mut seen = HashSet::new();
        for known in after {
            let current = tx.prerequisites().current(&known, self.sender())?;
            if seen.insert(current.id.clone()) {
                self.headers.after.push(current);
            }
        }
        Ok(())
    }

    pub(super) fn must_wait(&self) -> bool {
        !self.headers.after.iter().all(Prerequisite::is_done)
    }

    /// The recipient of a waiting task with `any` until one is chosen. It decides whether other machines have the task.
    pub(super) fn leave_choice_open(&mut self, tx: &Tx, candidates: &[String]) -> Result<String> {
        let first = &candidates[0];
        let is_relayed = tx.relay().has_address(first)?;
        for other in candidates {
            if tx.relay().has_address(other)? != is_relayed {
                let agents = [first.clone(), other.clone()];
                self.problems
                    .push(TaskError::AnyAcrossRelay { agents }.into());
                break;
            }
        }
        self.choice = match self.draft.to {
            Some(_) => self
                .draft
                .recipients()
                .into_iter()
                .map(Into::into)
                .collect(),
            None => candidates.to_vec(),
        };
        Ok(anyone_in(project_of(first)))
    }

    /// Makes `task` wait if it has to. A deadline that is a span then counts from its release.
    pub(super) fn place_in_plan(&self, tx: &Tx, task: &mut Task) {
        if !self.must_wait() {
            task.released = (!self.headers.after.is_empty()).then(|| stamp(tx.now));
            return;
        }
        task.state = TaskState::Waiting;
        task.any = self.choice.clone();
        if let Some(span) = self.draft.due.as_deref().and_then(parse_span) {
            task.due = None;
            task.due_in = Some(format!("{span:#}"));
        }
    }

    /// What the sender of a task may take for granted of its place in a plan, and that is not so.
    pub(super) fn plan_warnings(&self, tx: &Tx, followed: Option<&str>) -> Result<Vec<String>> {
        let dead_end = self.headers.after.iter().find(|known| known.is_dead_end());
        let mut warnings = Vec::from_iter(dead_end.and_then(|known| {
            let (id, state) = (&known.id, known.state?.clause());
            Some(format!(
                "Task {id} {state}, so this cannot start until that is reassigned and done."
            ))
        }));
        if let Some(followed) = followed
            && tx.prerequisites().is_awaited(followed)?
        {
            warnings.push(format!(
                "The tasks that wait for {followed} do not wait for this one. If they should, cancel this and reassign that, with a note."
            ));
        }
        Ok(warnings)
    }

    /// The task that the draft follows, if it is a task in reply to that one's outcome.
    pub(super) fn followed_task(&self, tx: &Tx) -> Result<Option<String>> {
        let outcome = self.original.as_ref().filter(|original| {
            let headers = &original.headers;
            let is_told = matches!(headers.notice, Some(Notice::Done | Notice::Failed));
            self.draft.task && (headers.outcome.is_some() || is_told)
        });
        outcome.map_or(Ok(None), |outcome| Ok(tx.message(outcome.seq)?.reply_to))
    }
}
