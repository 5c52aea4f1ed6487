//! Reminding an agent that is about to stop of the tasks that it has started.

use super::stalls::Stalls;
use crate::{
    mail::{error::Result, message::Seq},
    store::Tx,
};

/// The started tasks of which `agent` has not been reminded, less those for which a wait excuses it.
pub(in crate::mailbox) fn reminders(tx: &Tx, agent: &str) -> Result<Vec<Seq>> {
    let mut stalls = Stalls::new(tx);
    let mut reminders = Vec::new();
    for task in tx.tasks().unreminded(agent)? {
        if stalls.excused_until(&task)? <= tx.now_ms() {
            reminders.push(task.seq);
        }
    }
    if !reminders.is_empty() && tx.homes().elsewhere(agent)?.is_some() {
        reminders.clear();
    }
    Ok(reminders)
}
