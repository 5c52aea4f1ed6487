//! Telling a sender that the relay cannot deliver its message.

use super::notices::{command, headers_of, post};
use crate::{
    mail::{
        error::Result,
        message::Message,
        record::Record,
        task::{Notice, POSTMASTER},
        terms::Call,
        text::shell_word,
    },
    store::{
        Tx,
        relay::{LOG_DAYS, LogEntry, Residence},
    },
};

const OUTCOME_ALONE: &str = "The words of this result were too large for the relay's server. Ask its sender for a shorter one.";

/// The message `id`, if its sender is an agent that has yet to be told, and it is still to be seen on another machine.
fn awaited(tx: &Tx, id: &str) -> Result<Option<Message>> {
    let Some(envelope) = tx.find(id)? else {
        return Ok(None);
    };
    let is_settled = !envelope.is_broadcast()
        && (matches!(tx.homes().residence(&envelope.to)?, Residence::Here)
            || tx.copies().get(envelope.seq, &envelope.to)?.state.is_seen());
    let is_notice = |reply: &Message| reply.headers.notice == Some(Notice::Undelivered);
    if is_settled || envelope.from == POSTMASTER || tx.replies(id)?.iter().any(is_notice) {
        return Ok(None);
    }
    tx.find_message(envelope.seq)
}

/// `problem` follows the message's name in a sentence, and `fix` is a sentence.
fn tell(tx: &Tx, message: &Message, problem: &str, fix: &str) -> Result<()> {
    let cancel = Call::by(&message.from, "cancel").argument("id", message.id.as_str());
    let still_open = message
        .is_open_task()
        .then(|| format!(" The task stays open until: {}.", command(cancel)));
    let body = format!(
        "Your message {} to {} {problem}. {fix} To see it: {}.{}",
        shell_word(&message.id),
        shell_word(&message.to),
        command(Call::new("show").argument("id", message.id.as_str())),
        still_open.unwrap_or_default()
    );
    let about = (message.id.as_str(), Some(message));
    post(
        tx,
        &message.from,
        about,
        headers_of(Notice::Undelivered),
        body,
    )
    .map(drop)
}

/// The message `id` does not fit in the `limit` bytes that the server takes.
pub(in crate::mailbox) fn tell_of_size(tx: &Tx, id: &str, limit: usize) -> Result<()> {
    let Some(message) = awaited(tx, id)? else {
        return Ok(());
    };
    let problem = format!(
        "has not left this machine: it is over the {limit} bytes that the relay's server takes"
    );
    let outcome = message
        .headers
        .outcome
        .map_or("", |_| " The task's outcome has crossed without it.");
    let fix = format!("Send it again with a shorter body or fewer refs.{outcome}");
    tell(tx, &message, &problem, &fix)
}

/// A file of the message `id` is over a limit of the relay's server. `limit` is a clause that says which, with its fix.
pub(in crate::mailbox) fn tell_of_file(tx: &Tx, id: &str, limit: &str) -> Result<()> {
    let Some(message) = awaited(tx, id)? else {
        return Ok(());
    };
    let problem = format!("is held up by an attachment: {limit}");
    let fix = "That is for a person to do. Or send it again without the file.";
    tell(tx, &message, &problem, fix)
}

/// What crosses in the place of a reply that is too large, if it has finished a task.
pub(in crate::mailbox) fn outcome_alone(reply: Record) -> Option<Record> {
    (reply.headers.outcome.is_some() && reply.body != OUTCOME_ALONE).then(|| Record {
        subject: reply.subject.clone(),
        body: OUTCOME_ALONE.into(),
        ..reply.blank()
    })
}

/// These changes of this machine's are leaving the log, so a machine that lacks them can no longer be given them.
pub(in crate::mailbox) fn tell_of_expiry(tx: &Tx, expired: &[LogEntry]) -> Result<()> {
    let machines = tx.machines().list()?;
    for entry in expired {
        let mut lacking: Vec<_> = machines
            .iter()
            .filter(|row| row.added <= entry.at && !row.confirmed.has(entry.n))
            .map(|row| row.signer.machine.as_str())
            .collect();
        let id = entry.message.as_deref().filter(|_| !lacking.is_empty());
        let Some(message) = id.map_or(Ok(None), |id| awaited(tx, id))? else {
            continue;
        };
        if let Some(home) = tx.homes().elsewhere(&message.to)? {
            lacking.retain(|machine| *machine == home);
        }
        if let Some(machine) = lacking.first() {
            let problem = format!(
                "has not been confirmed by the machine {machine} in {LOG_DAYS} days, and the relay has stopped trying"
            );
            let fix = format!(
                "If it is still needed, send it again once {machine} is back. If {machine} has gone for good, its person \
                 should see `agent-mail relay status`."
            );
            tell(tx, &message, &problem, &fix)?;
        }
    }
    Ok(())
}
