//! The work that follows a conversation to another address.

use std::collections::HashSet;

use super::state::has_lasting_watch;
use crate::{
    mail::{copy::State, error::Result, task::TaskState},
    store::{Tx, inbox::Page},
};

/// Moves the open tasks that `former` has got or given, the questions that it waits on or owes an answer to, and its
/// unread mail about tasks.
pub(super) fn hand_over_work(tx: &Tx, former: &str, agent: &str) -> Result<()> {
    // The work may be a consumer's that stays. And an address that lives on another machine can finish nothing here.
    if has_lasting_watch(tx, former)? || tx.homes().elsewhere(agent)?.is_some() {
        return Ok(());
    }
    let tasks = [
        tx.tasks().open_for(former)?,
        tx.tasks().waiting_for(former)?,
        tx.tasks().given_by(former, i64::MAX)?,
    ]
    .concat();
    let ids: HashSet<_> = tasks.iter().map(|task| &task.id).collect();
    let mut moving: Vec<_> = tasks.iter().map(|task| task.seq).collect();
    // Only its sender can reassign the task that has stranded another.
    for task in tasks.iter().filter(|task| task.state == TaskState::Waiting) {
        let after = tx.envelope(task.seq)?.headers.after;
        for known in after.iter().filter(|known| known.is_dead_end()) {
            let ended = tx.tasks().find(&known.id)?;
            moving.extend(
                ended
                    .filter(|ended| ended.sender == former)
                    .map(|ended| ended.seq),
            );
        }
    }
    moving.extend(tx.duties().questions_involving(former)?);
    let inbox = tx.inbox(former)?.addressed();
    for (seq, _) in tx.page(&inbox, &State::is_unread, &Page::oldest(i64::MAX))? {
        let message = tx.message(seq)?;
        let is_about_task = message.headers.notice.is_some()
            || message.headers.outcome.is_some()
            || message.reply_to.as_ref().is_some_and(|id| ids.contains(id));
        moving.extend(is_about_task.then_some(seq));
    }
    for seq in moving {
        if let Some(message) = tx.find_seq(seq)? {
            tx.rename_party(&message, former, agent)?;
        }
    }
    tx.prerequisites().rename_candidate(former, agent)?;
    tx.duties().hand_over_outcomes(former, agent)?;
    tx.agents().note_progress(agent)
}
