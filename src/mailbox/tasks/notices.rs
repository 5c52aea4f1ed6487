//! The messages that the mailbox itself writes. Each gives the literal commands that deal with it.
//!
//! Agents trust these more than each other's mail. So an id or an address, which another writer may have made up, is
//! quoted if it is odd, and an agent's own words come last, in quotes and under its name.

use super::cancel::Why;
use crate::{
    mail::{
        address::project_of,
        draft::inherited_subject,
        error::Result,
        message::{Envelope, Headers, Message, Seq, usual_kind},
        task::{Notice, POSTMASTER, Priority},
        task_progress::{TaskEvent, TaskProgress},
        terms::{Call, Shell, Terms},
        text::{quotation, shell_word},
    },
    mailbox::{
        messages::send::Receipt,
        team::{ping_pong::release_brake, state::state_of},
    },
    platform::local_time::{stamp, stamp_millis},
    store::Tx,
};

/// Every machine of a relay has the task, and only its sender's home speaks of it.
fn is_told_here(tx: &Tx, task: &TaskProgress, message: Option<&Message>) -> Result<bool> {
    let Some(machine) = tx.machine() else {
        return Ok(true);
    };
    Ok(match tx.homes().get(&task.sender)? {
        Some(home) if tx.relay().has_address(&task.sender)? => home.machine == machine,
        _ => message.is_none_or(|message| message.origin.is_none()),
    })
}

fn command(call: Call) -> String {
    format!("`{}`", Shell.call(&call))
}

fn closing(who: &str, reason: Option<&str>) -> String {
    let reason = reason.map(|reason| format!(" {who} gave this reason: {}", quotation(reason)));
    format!("This needs no answer.{}", reason.unwrap_or_default())
}

/// Gives the task's sender `notice`, and records that it has.
pub(super) fn tell(tx: &Tx, task: &TaskProgress, notice: Notice) -> Result<()> {
    let message = tx.find_message(task.seq)?;
    if is_told_here(tx, task, message.as_ref())? {
        let body = notice_text(tx, task, notice, message.is_some())?;
        post(tx, &task.sender, (&task.id, message.as_ref()), notice, body)?;
    }
    tx.tasks()
        .apply(task.seq, TaskEvent::Told(notice))
        .map(drop)
}

/// If `message` is a task that has just got an outcome and no reply, tells its sender.
pub(in crate::mailbox) fn tell_outcome(tx: &Tx, message: &Envelope) -> Result<()> {
    let task = message
        .headers
        .task
        .as_ref()
        .map_or(Ok(None), |_| tx.tasks().get(message.seq))?;
    let Some((notice, task)) = task.and_then(|task| Some((task.untold_outcome()?, task))) else {
        return Ok(());
    };
    release_brake(tx, &task.sender, &task.recipient)?;
    tell(tx, &task, notice)
}

/// Tells the recipient of `message` that it has been cancelled.
pub(in crate::mailbox) fn tell_cancelled(
    tx: &Tx,
    message: &Message,
    Why { by, reason }: Why,
) -> Result<Seq> {
    let Envelope { id, from, to, .. } = &message.envelope;
    let (what, advice) = match message.headers.task {
        Some(_) => ("task", "Stop work on it, and do not finish it."),
        None => ("message", "Disregard it."),
    };
    let sender = shell_word(from);
    let (who, whose) = by.map_or((&*sender, "its".into()), |by| (by, format!("{sender}'s")));
    let body = format!(
        "{who} has cancelled {whose} {what} {}. {advice} {}",
        shell_word(id),
        closing(who, reason)
    );
    post(tx, to, (id, Some(message)), Notice::Cancelled, body)
}

/// If a person has cancelled `task`, or has made `successor` of it, tells its sender.
pub(super) fn tell_overruled(
    tx: &Tx,
    task: &Message,
    Why { by, reason }: Why,
    successor: Option<&Receipt>,
) -> Result<()> {
    let Some(by) = by else { return Ok(()) };
    let Envelope { id, from, to, .. } = &task.envelope;
    let task_id = shell_word(id);
    let to = shell_word(to);
    let news = match successor {
        Some(new) => format!(
            "moved your task {task_id} from {to} to {}. Its result will answer task {}",
            new.to, new.id
        ),
        None => format!("cancelled your task {task_id} for {to}, so no result will come"),
    };
    let body = format!("{by} has {news}. {}", closing(by, reason));
    post(tx, from, (id, Some(task)), Notice::Cancelled, body).map(drop)
}

/// `about` is the id that the notice follows in its thread, with that message unless it has been deleted.
fn post(
    tx: &Tx,
    to: &str,
    (id, about): (&str, Option<&Message>),
    notice: Notice,
    body: String,
) -> Result<Seq> {
    let priority = if notice == Notice::Cancelled {
        Priority::Urgent
    } else {
        Priority::Normal
    };
    tx.ring_after_commit(to);
    tx.insert(&Message {
        envelope: Envelope {
            id: uuid::Uuid::new_v4().to_string(),
            from: POSTMASTER.into(),
            to: to.into(),
            subject: about.map_or("Deleted task".into(), |message| {
                inherited_subject(&message.subject)
            }),
            date: stamp(tx.now),
            kind: usual_kind(to).into(),
            // A notice must not start the count of a chain of handlers afresh.
            headers: Headers {
                notice: Some(notice),
                priority,
                hops: about.and_then(|message| message.headers.hops),
                ..Headers::default()
            },
            ..Envelope::default()
        },
        body,
        refs: None,
        reply_to: Some(id.into()),
        from_handler: about.is_some_and(|message| message.from_handler),
    })
}

fn notice_text(tx: &Tx, task: &TaskProgress, notice: Notice, is_kept: bool) -> Result<String> {
    let TaskProgress {
        id,
        sender,
        recipient,
        ..
    } = task;
    let by_sender = |operation| Call::by(sender, operation).argument("id", id.as_str());
    let project = project_of(recipient);
    let reassign = command(
        by_sender("reassign")
            .option("to", format!("{project}:*"))
            .option("any", true),
    );
    let moves = format!(
        "To give it to whoever is free: {reassign}. To withdraw it: {}.",
        command(by_sender("cancel"))
    );
    let ask = Call::new("send")
        .option("from", sender.as_str())
        .option("reply_to", id.as_str());
    let ask = format!("To ask about it: {}.", command(ask.option("body", "TEXT")));
    let state = || {
        let report = state_of(tx, &task.recipient)?;
        let reason = report
            .reason
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        Result::<_>::Ok(format!("{}{reason}", report.state.name()))
    };
    let retry = command(Call::by(recipient, "retry").argument("ids", [id.as_str()]));
    let id = shell_word(id);
    let recipient = shell_word(recipient);
    Ok(match notice {
        Notice::Late => format!(
            "Task {id} was due at {} and is still open. The state of {recipient} is {}. {ask} {moves}",
            stamp_millis(task.due.unwrap_or_default()),
            state()?
        ),
        Notice::Gone => format!(
            "Task {id} is still open, and {recipient} is {}. {moves}",
            state()?
        ),
        Notice::Quiet => format!(
            "Task {id} is still open, and {recipient} has been {} for ten minutes. {ask} {moves}",
            state()?
        ),
        Notice::Done => format!("Task {id} is done: {recipient} completed it without a reply."),
        _ if !is_kept => format!(
            "Task {id} for {recipient} was deleted while open, so it has failed. Send it again if it is still needed."
        ),
        _ => format!(
            "Task {id} has failed at {recipient}. To deliver it there again: {retry}. To give it to whoever is free: \
                 {reassign}. {recipient} gave this reason: {}",
            quotation(
                tx.copies()
                    .get(task.seq, &task.recipient)?
                    .reason
                    .as_deref()
                    .unwrap_or("none")
            )
        ),
    })
}
