//! Taking mail out of an inbox: archiving and deleting. Each batch is all or nothing.

use schemars::JsonSchema;
use serde::Serialize;

use super::ack::{Selection, select};
use crate::{
    mail::{
        address::Address, copy::CopyEvent, error::Result, message::Envelope, task_error::TaskError,
    },
    mailbox::Mailbox,
    store::acting::Acting,
};

/// The answer of `archive`, `delete` and `retry`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Moved {
    pub ids: Vec<String>,
}

impl Mailbox {
    pub fn archive(&self, agent: &Address, ids: Vec<String>) -> Result<Moved> {
        self.shelve(agent, ids, |acting, messages| {
            messages
                .iter()
                .try_for_each(|message| acting.apply(message, CopyEvent::Archive).map(drop))
        })
    }

    /// Deletes the messages. A broadcast is deleted for this agent only.
    pub fn delete(&self, agent: &Address, ids: Vec<String>) -> Result<Moved> {
        let moved = self.shelve(agent, ids, |acting, messages| acting.delete(messages))?;
        self.wipe().map(|()| moved)
    }

    fn shelve(
        &self,
        agent: &Address,
        ids: Vec<String>,
        action: impl Fn(&Acting, &[Envelope]) -> Result<()>,
    ) -> Result<Moved> {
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
            let ids = messages.into_iter().map(|message| message.id).collect();
            Ok(Moved { ids })
        })
    }
}
