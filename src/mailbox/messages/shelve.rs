//! Taking mail out of an inbox: archiving and deleting. Each batch is all or nothing.

use schemars::JsonSchema;
use serde::Serialize;

use super::ack::{Selection, select};
use crate::{
    mail::{
        address::Address,
        error::Result,
        message::{Envelope, Place},
        task_error::TaskError,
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
        self.shelve(agent, ids, |acting, message| {
            acting.put(acting.copy(message.seq)?.moved(Place::Archived))
        })
    }

    /// Deletes the messages. A broadcast is deleted for this agent only.
    pub fn delete(&self, agent: &Address, ids: Vec<String>) -> Result<Moved> {
        let moved = self.shelve(agent, ids, |acting, message| acting.delete(message))?;
        self.wipe().map(|()| moved)
    }

    fn shelve(
        &self,
        agent: &Address,
        ids: Vec<String>,
        action: impl Fn(&Acting, &Envelope) -> Result<()>,
    ) -> Result<Moved> {
        self.change_as(agent, |acting| {
            let selected = select(acting, &Selection::Ids(ids), &|_| false)?;
            if let Some((task, _)) = selected.iter().find(|(message, _)| message.is_open_task()) {
                return Err(TaskError::StillOpen {
                    agent: agent.to_string(),
                    id: task.id.clone(),
                }
                .into());
            }
            selected
                .iter()
                .try_for_each(|(message, _)| action(acting, message))?;
            let ids: Vec<_> = selected
                .into_iter()
                .map(|(message, _)| message.id)
                .collect();
            acting
                .tx
                .blank_deleted_in_outbox(&ids)
                .map(|()| Moved { ids })
        })
    }
}
