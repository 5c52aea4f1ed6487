//! Taking mail out of an inbox: archiving and deleting. Each batch is all or nothing.

use super::ack::{Selection, select};
use crate::{
    mail::{
        address::Address, copy::CopyEvent, error::Result, message::Envelope, task_error::TaskError,
    },
    mailbox::Mailbox,
    store::acting::Acting,
};

impl Mailbox {
    pub fn archive(&self, agent: &Address, ids: Vec<String>) -> Result<Vec<String>> {
        self.shelve(agent, ids, |acting, messages| {
            messages
                .iter()
                .try_for_each(|message| acting.apply(message, CopyEvent::Archive).map(drop))
        })
    }

    /// Deletes the messages. A broadcast is deleted for this agent only.
    pub fn delete(&self, agent: &Address, ids: Vec<String>) -> Result<Vec<String>> {
        let ids = self.shelve(agent, ids, |acting, messages| acting.delete(messages))?;
        self.wipe().map(|()| ids)
    }

    fn shelve(
        &self,
        agent: &Address,
        ids: Vec<String>,
        action: impl Fn(&Acting, &[Envelope]) -> Result<()>,
    ) -> Result<Vec<String>> {
        self.change_as(agent, |acting| {
            let selected = select(acting, &Selection::Ids(ids), &|_| false)?;
            let messages: Vec<_> = selected.into_iter().map(|(message, _)| message).collect();
            if let Some(task) = messages.iter().find(|message| message.is_open_task()) {
                return Err(TaskError::StillOpen {
                    agent: agent.to_string(),
                    id: task.id.clone(),
                }
                .into());
            }
            action(acting, &messages)?;
            Ok(messages.into_iter().map(|message| message.id).collect())
        })
    }
}
