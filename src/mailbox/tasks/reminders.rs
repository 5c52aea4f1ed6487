//! Reminding an agent that is about to stop of the tasks that it has started.

use std::collections::HashMap;

use super::questions::{Answer, Questions};
use crate::{
    mail::{error::Result, message::Seq},
    mailbox::Mailbox,
    store::Tx,
};

impl Mailbox {
    /// The started tasks of which `agent` has not been reminded, less those for which it waits for an answer.
    pub(in crate::mailbox) fn reminders(&self, tx: &Tx, agent: &str) -> Result<Vec<Seq>> {
        let (mut reminders, mut asked) = (Vec::new(), HashMap::new());
        for task in tx.unreminded_tasks(agent)? {
            if !asked.contains_key(&task.sender) {
                asked.insert(
                    task.sender.clone(),
                    Questions::between(tx, agent, &task.sender)?,
                );
            }
            if !matches!(asked[&task.sender].answer_about(&task), Some(Answer::Owed)) {
                reminders.push(task.seq);
            }
        }
        Ok(
            if reminders.is_empty() || tx.home_elsewhere(agent)?.is_none() {
                reminders
            } else {
                Vec::new()
            },
        )
    }
}
