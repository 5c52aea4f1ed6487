//! Whole messages with their state, in and out.

use super::tx::queries;
use crate::mail::{
    address::EVERYONE,
    copy::{CopyEvent, Folder, RecipientCopy},
    error::Result,
    message::{Envelope, Message, Seq},
    plan::Release,
    record::Record,
    task::{Notice, TaskState},
    task_progress::TaskEvent,
};

queries!(Records from records);

impl Records<'_> {
    pub fn get(&self, seq: Seq) -> Result<Option<Record>> {
        let Some(message) = self.stored_message(seq)? else {
            return Ok(None);
        };
        let task = message
            .headers
            .task
            .as_ref()
            .map_or(Ok(None), |_| self.tasks().get(seq))?;
        // Every broadcast has two such copies, and every waiting task one, so they say nothing.
        let is_implied = |copy: &RecipientCopy| {
            copy.agent == EVERYONE
                || copy.state.is_waiting()
                || (copy.is_broadcast && copy.state.folder == Folder::Sent && !copy.state.is_seen())
        };
        let mut copies = Vec::new();
        for copy in self
            .copies()
            .of_message(seq)?
            .iter()
            .filter(|copy| !is_implied(copy))
        {
            copies.push(self.copies().record(&message, copy)?);
        }
        Ok(Some(Record {
            copies,
            reassigned: task.as_ref().map(|task| task.predecessor.is_some()),
            task: task.map(|task| task.record()),
            ..message.into()
        }))
    }

    /// Stores a message whose id is new, as the latest arrival.
    pub fn insert(&self, record: &Record) -> Result<()> {
        let message = self.insert_with_copies(record.message(), &record.copies)?;
        if let Some(task) = &record.task {
            self.tasks().apply(message.seq, TaskEvent::Restored(task))?;
        }
        self.link_predecessor(&message, record.reassigned)
    }

    /// Releases the task that has the id of `record`, if that has been released. Otherwise it could go to a second agent.
    pub fn take_release(&self, record: &Record) -> Result<()> {
        match (Release::of(&record.message()), self.find(&record.id)?) {
            (Some(release), Some(waiting)) if waiting.is_unreleased() => {
                self.release_task(waiting.seq, &release)
            }
            _ => Ok(()),
        }
    }

    /// Ends the task that has the id of `record`, if that says that it has ended. Otherwise it would be done again.
    pub fn take_ending(&self, record: &Record) -> Result<()> {
        let (Some(task), Some(message)) = (&record.task, self.find(&record.id)?) else {
            return Ok(());
        };
        let present = self.get(message.seq)?;
        if !present.is_some_and(|present| record.ends_task_of(&present)) {
            return Ok(());
        }
        // Only a failed delivery is opened again, and then the record may be the older of the two.
        if task.state == TaskState::Failed
            && task.reply.is_none()
            && self.has_been_retried(&message)?
        {
            return Ok(());
        }
        self.rename_party(&message, &message.from, &record.from)?;
        self.rename_party(&self.envelope(message.seq)?, &message.to, &record.to)?;
        let message = self.envelope(message.seq)?;
        for record in record.copies.iter().filter(|copy| copy.agent == message.to) {
            let event = CopyEvent::Merge {
                record,
                takes_place: true,
            };
            self.copies().apply(&message, &record.agent, event)?;
        }
        self.tasks().apply(message.seq, TaskEvent::Restored(task))?;
        self.ring_after_commit(&message.from);
        Ok(())
    }

    /// Whether an open task has failed here before, or may have.
    fn has_been_retried(&self, task: &Envelope) -> Result<bool> {
        let copy = self.copies().get(task.seq, &task.to)?;
        let is_held_here = copy.state.is_leased() && copy.token.is_some();
        let is_failure = |reply: &Message| reply.headers.notice == Some(Notice::Failed);
        Ok(is_held_here || self.replies(&task.id)?.iter().any(is_failure))
    }

    /// Settles the task to which `reply` has given its outcome, for an export that has the one without the other.
    pub fn complete_answered_task(&self, reply: &Record) -> Result<()> {
        let id = reply.headers.outcome.and(reply.reply_to.as_deref());
        let Some(message) = id.map_or(Ok(None), |id| self.find(id))? else {
            return Ok(());
        };
        let task = self.tasks().get(message.seq)?;
        if task.is_some_and(|task| task.reply.as_ref() == Some(&reply.id)) {
            self.copies()
                .apply(&message, &message.to, CopyEvent::Complete)?;
        }
        Ok(())
    }

    /// Links a task that came before the one that it replies to, if `reassign` made it.
    pub fn link_early_successor(&self, task: &Message) -> Result<()> {
        let row = self.tasks().get(task.seq)?;
        self.link_predecessor(task, Some(row.is_some_and(|row| row.predecessor.is_some())))
    }

    /// Links `task` to the task that `reassign` made it from. Where nothing says whether it `is_reassigned`, it is if
    /// it repeats the sender and the words of the task that it replies to.
    pub(super) fn link_predecessor(
        &self,
        task: &Message,
        is_reassigned: Option<bool>,
    ) -> Result<()> {
        let id = task
            .reply_to
            .as_deref()
            .filter(|_| task.headers.task.is_some() && is_reassigned != Some(false));
        let Some(above) = id.map_or(Ok(None), |id| self.find(id))? else {
            if is_reassigned == Some(true) {
                self.tasks().apply(task.seq, TaskEvent::ReassignedFrom(0))?;
            }
            return Ok(());
        };
        let Some(above) = self.stored_message(above.seq)? else {
            return Ok(());
        };
        let is_same =
            (&above.from, &above.subject, &above.body) == (&task.from, &task.subject, &task.body);
        if above.headers.task.is_some() && is_reassigned.unwrap_or(is_same) {
            self.tasks().link(above.seq, task.seq)?;
        }
        Ok(())
    }
}
