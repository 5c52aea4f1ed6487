//! What the sender of a waiting task is told.

use super::notices::{Occurrence, command, is_told_here, tell};
use crate::{
    mail::{
        error::Result, message::Envelope, plan::Prerequisite, task::Notice,
        task_progress::TaskProgress, terms::Call, text::shell_word,
    },
    platform::local_time::stamp_millis,
    store::Tx,
};

const MAX_NAMED: usize = 5;

/// What keeps `waiting` from its recipient, as a clause.
pub(super) fn hold_up_text(waiting: &Envelope) -> String {
    let after = waiting.headers.after.iter();
    let has_dead_end = after.clone().any(Prerequisite::is_dead_end);
    let clause = |known: &Prerequisite| {
        let state = known
            .state
            .filter(|_| known.is_dead_end() == has_dead_end)?
            .clause();
        Some(format!("task {}, which {state}", shell_word(&known.id)))
    };
    let mut clauses: Vec<_> = after.filter_map(clause).collect();
    if clauses.is_empty() {
        return "is ready, but has no recipient yet".into();
    }
    let more = clauses.drain(MAX_NAMED.min(clauses.len())..).count();
    clauses.extend((more > 0).then(|| format!("{more} more")));
    format!("waits for {}", clauses.join(", and for "))
}

/// What the sender of `task` can do to get it going, or to be rid of it.
pub(super) fn moves_while_waiting(
    tx: &Tx,
    task: &TaskProgress,
    waiting: &Envelope,
) -> Result<String> {
    let by_sender = |operation| Call::by(&task.sender, operation).argument("id", task.id.as_str());
    let after = &waiting.headers.after;
    let dead_end = after.iter().find(|known| known.is_dead_end());
    let ended = dead_end.map_or(Ok(None), |known| tx.tasks().find(&known.id))?;
    let mend = match ended {
        Some(ended) if ended.sender == task.sender => format!(
            "To have that done again, and this wait for the new task: {}. ",
            command(
                Call::by(&ended.sender, "reassign")
                    .argument("id", ended.id.as_str())
                    .option("to", ended.recipient.as_str())
                    .option("any", ended.recipient.ends_with('*').then_some(true))
                    .option("note", "TEXT")
            )
        ),
        Some(ended) => format!(
            "It goes on if {} reassigns that task. ",
            shell_word(&ended.sender)
        ),
        None if after.iter().all(Prerequisite::is_done) => format!(
            "{} To name an agent: {}. ",
            match is_told_here(tx, task)? {
                true => "Nobody is free, and it goes to the first who is.",
                false => "Its sender's machine is to choose one.",
            },
            command(by_sender("reassign").option("to", "AGENT"))
        ),
        None => String::new(),
    };
    let cancel = command(by_sender("cancel"));
    Ok(format!("{mend}To withdraw the waiting task: {cancel}."))
}

pub(super) fn tell_stranded(tx: &Tx, task: &TaskProgress, waiting: &Envelope) -> Result<()> {
    let body = format!(
        "Task {} cannot start: it {}. {}",
        shell_word(&task.id),
        hold_up_text(waiting),
        moves_while_waiting(tx, task, waiting)?
    );
    tell(
        tx,
        task,
        (Notice::Stranded, Occurrence::Next),
        (None, None),
        body,
    )
}

pub(super) fn tell_late_while_waiting(
    tx: &Tx,
    task: &TaskProgress,
    waiting: &Envelope,
) -> Result<()> {
    let body = format!(
        "Task {} was due at {} and has not started: it {}. {}",
        shell_word(&task.id),
        stamp_millis(task.due.unwrap_or_default()),
        hold_up_text(waiting),
        moves_while_waiting(tx, task, waiting)?
    );
    tell(
        tx,
        task,
        (Notice::Late, Occurrence::First),
        (None, None),
        body,
    )
}
