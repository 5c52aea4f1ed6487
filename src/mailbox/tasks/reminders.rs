//! Reminding an agent that is about to stop of the tasks that it has started.

use super::{questions::Answer, stalls::Stalls};
use crate::{
    mail::{error::Result, message::Seq},
    store::Tx,
};

/// The started tasks of which `agent` has not been reminded, less those for which it waits for an answer.
pub(in crate::mailbox) fn reminders(tx: &Tx, agent: &str) -> Result<Vec<Seq>> {
    let mut stalls = Stalls::default();
    let mut reminders = Vec::new();
    for task in tx.tasks().unreminded(agent)? {
        if !matches!(
            stalls.questions_of(tx, &task)?.answer_about(&task),
            Some(Answer::Owed)
        ) {
            reminders.push(task.seq);
        }
    }
    Ok(
        if reminders.is_empty() || tx.homes().elsewhere(agent)?.is_none() {
            reminders
        } else {
            Vec::new()
        },
    )
}
