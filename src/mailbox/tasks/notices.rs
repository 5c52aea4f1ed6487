//! The messages that the mailbox itself writes. Each gives the literal commands that deal with it.
//!
//! Agents trust these more than each other's mail. So an id or an address, which another writer may have made up, is
//! quoted if it is odd, and an agent's own words come last, in quotes and under its name.

use super::{cancel::Why, stalls::Stalls};
use crate::{
    mail::{
        address::{anyone_in, project_of},
        agent_state::StateReport,
        conversation::{Activity, Conversation, MAX_WAKEUPS},
        draft::inherited_subject,
        duty::Duty,
        error::Result,
        message::{Envelope, Headers, Message, Seq, usual_kind},
        notice_id::Topic,
        stall::{MINUTE_MS, Stall, StallKind},
        task::{Notice, POSTMASTER, Priority, QuietCause, TaskState},
        task_progress::{TaskEvent, TaskProgress},
        terms::{Call, Shell, Terms},
        text::{clip, quotation, shell_word},
        unrelayed::REPLY_NOT_RELAYED,
        work::Work,
    },
    mailbox::messages::send::Receipt,
    platform::local_time::{stamp, stamp_millis},
    store::Tx,
};

const MAX_WAITING_NAMED: i64 = 10;

/// Which of the notices on one topic is meant.
#[derive(Clone, Copy)]
pub(super) enum Occurrence {
    /// There is only ever one.
    First,
    /// The one after those that have been posted.
    Next,
}

/// Stores `notice`, unless another machine has posted it, or this one did before it was restored.
pub(super) fn post_once(
    tx: &Tx,
    mut notice: Message,
    topic: &Topic,
    occurrence: Occurrence,
) -> Result<()> {
    if tx.relay().has_address(&notice.to)? {
        let mut earlier = 0;
        while tx.notices().is_posted(&topic.id(earlier))? {
            match occurrence {
                Occurrence::First => return Ok(()),
                Occurrence::Next => earlier += 1,
            }
        }
        notice.envelope.id = topic.id(earlier);
    }
    tx.insert(&notice).map(drop)
}

/// Of a task that every machine of a relay has, only its sender's home speaks.
pub(super) fn is_told_here(tx: &Tx, task: &TaskProgress) -> Result<bool> {
    let Some(machine) = tx.machine() else {
        return Ok(true);
    };
    let message = tx.find_seq(task.seq)?;
    let is_shared = match &message {
        Some(message) => tx.relay().has_message(message)?,
        None => tx.relay().has_address(&task.recipient)?,
    };
    Ok(match tx.homes().get(&task.sender)? {
        Some(home) if is_shared && tx.relay().has_address(&task.sender)? => home.machine == machine,
        _ => message.is_none_or(|message| message.origin.is_none()),
    })
}

pub(super) fn command(call: Call) -> String {
    format!("`{}`", Shell.call(&call))
}

fn closing(who: &str, reason: Option<&str>) -> String {
    let reason = reason.map(|reason| format!(" {who} gave this reason: {}", quotation(reason)));
    format!("This needs no answer.{}", reason.unwrap_or_default())
}

/// The command with which the task's sender gives it to whoever is free.
fn reassign_command(task: &TaskProgress) -> String {
    let call = Call::by(&task.sender, "reassign").argument("id", task.id.as_str());
    command(
        call.option("to", anyone_in(project_of(&task.recipient)))
            .option("any", true),
    )
}

/// What the sender of an open task can do with it.
pub(super) fn moves(task: &TaskProgress) -> String {
    let cancel = Call::by(&task.sender, "cancel").argument("id", task.id.as_str());
    format!(
        "To give it to whoever is free: {}. To withdraw it: {}.",
        reassign_command(task),
        command(cancel)
    )
}

pub(super) fn reply_command(from: &str, id: &str) -> String {
    command(
        Call::new("send")
            .option("from", from)
            .option("reply_to", id)
            .option("body", "TEXT"),
    )
}

fn state_text(report: &StateReport) -> String {
    let reason = report.reason.map(|reason| format!(" ({reason})"));
    format!("{}{}", report.state.name(), reason.unwrap_or_default())
}

/// When the limit that blocks an agent resets, and when its waiter will try again, as far as those are known.
fn retry_text(report: &StateReport, now: i64) -> Option<String> {
    let conversation = report.conversation.as_ref()?;
    let limit = conversation
        .blocking_limit()
        .filter(|_| report.reason.is_some())?;
    let reset = limit
        .reset(conversation.since)
        .map(|at| format!(", the limit resets at {}", stamp_millis(at)));
    let retry = (!conversation.waiter.is_empty()).then(|| {
        let at = limit.retry_at(conversation.since, now).max(now);
        format!(", and its next try is at {}", stamp_millis(at))
    });
    Some(reset.into_iter().chain(retry).collect())
}

/// What is known of the stall of `task`, as a clause.
pub(super) fn stall_text(stalls: &mut Stalls, task: &TaskProgress, stall: Stall) -> Result<String> {
    let recipient = shell_word(&task.recipient);
    let report = &stalls.standing(&task.recipient)?.report;
    let state = state_text(report);
    let known = match stall.kind {
        StallKind::Ended => return Ok(format!("{recipient} is {state}")),
        StallKind::LeaseRanOut => {
            return Ok(format!(
                "nobody has taken it up since the lease of {recipient} ran out"
            ));
        }
        StallKind::Quiet(QuietCause::Machine) => "its machine is silent".into(),
        StallKind::Quiet(_) if report.is_retrying() => {
            "it met a rate or usage limit, and is trying again now".into()
        }
        StallKind::Quiet(_) => format!(
            "its state is {state}{}",
            retry_text(report, stalls.tx.now_ms()).unwrap_or_default()
        ),
    };
    let minutes = (stalls.tx.now_ms() - stall.began) / MINUTE_MS;
    Ok(format!(
        "{recipient} has made no progress for {minutes} minutes: {known}"
    ))
}

/// Gives the task's sender a notice, or leaves that to its home, and records which.
pub(super) fn tell(
    tx: &Tx,
    task: &TaskProgress,
    (notice, occurrence): (Notice, Occurrence),
    (cause, work): (Option<QuietCause>, Option<Work>),
    body: String,
) -> Result<()> {
    let topic = tx.notices().topic(task, notice)?;
    let mut event = TaskEvent::Told(notice);
    if is_told_here(tx, task)? {
        let headers = Headers {
            cause,
            work,
            ..headers_of(notice)
        };
        let message = tx.find_message(task.seq)?;
        let about = (&*task.id, message.as_ref());
        post_once(
            tx,
            notice_about(tx, &task.sender, about, headers, body),
            &topic,
            occurrence,
        )?;
    } else if tx.relay().has_address(&task.sender)?
        && (matches!(occurrence, Occurrence::Next) || !tx.notices().is_posted(&topic.id(0))?)
    {
        event = TaskEvent::LeftToHome(notice);
    }
    tx.tasks().apply(task.seq, event).map(drop)
}

pub(super) fn tell_late(stalls: &mut Stalls, task: &TaskProgress) -> Result<()> {
    let body = format!(
        "Task {} was due at {} and is still open. The state of {} is {}. To ask about it: {}. {}",
        shell_word(&task.id),
        stamp_millis(task.due.unwrap_or_default()),
        shell_word(&task.recipient),
        state_text(&stalls.standing(&task.recipient)?.report),
        reply_command(&task.sender, &task.id),
        moves(task)
    );
    tell(
        stalls.tx,
        task,
        (Notice::Late, Occurrence::First),
        (None, None),
        body,
    )
}

/// Names the sender's waiting tasks for the recipient of `task`, which it may want to move too.
fn waiting_for_same_agent(tx: &Tx, task: &TaskProgress) -> Result<String> {
    let waiting = tx
        .tasks()
        .waiting_between(&task.sender, &task.recipient, MAX_WAITING_NAMED)?;
    let ids = Vec::from_iter(waiting.iter().map(|waiting| shell_word(&waiting.id)));
    Ok(match ids.is_empty() {
        true => String::new(),
        false => format!(
            "Your waiting tasks for that agent include: {}. ",
            ids.join(", ")
        ),
    })
}

/// What gets the recipient of `task` going again, if it is a spawned worker that has ended or waits for a person.
pub(super) fn worker_advice(stalls: &mut Stalls, task: &TaskProgress) -> Result<String> {
    let standing = stalls.standing(&task.recipient)?;
    let call = |name| command(Call::new(name).argument("name", task.recipient.as_str()));
    let activity = Activity::parse(standing.report.reason.unwrap_or_default());
    Ok(if !standing.row.is_spawned {
        String::new()
    } else if standing.report.has_left_here() {
        format!(
            "To resume the worker, with its worktree and history: {}. ",
            call("spawn")
        )
    } else if activity.waits_for_person() {
        format!(
            "A person reaches the worker's terminal with {}. ",
            call("attach")
        )
    } else {
        String::new()
    })
}

pub(super) fn tell_stalled(
    stalls: &mut Stalls,
    task: &TaskProgress,
    stall: Stall,
    work: Option<Work>,
) -> Result<()> {
    let advice = match stall.cause() {
        None => worker_advice(stalls, task)? + &waiting_for_same_agent(stalls.tx, task)?,
        Some(QuietCause::Permission | QuietCause::Question) => format!(
            "Only a person can answer its prompt: write to {}:human. {}",
            shell_word(project_of(&task.sender)),
            worker_advice(stalls, task)?
        ),
        Some(_) => format!(
            "To ask about it: {}. ",
            reply_command(&task.sender, &task.id)
        ),
    };
    let body = format!(
        "Task {} is still open, and {}. {advice}{}",
        shell_word(&task.id),
        stall_text(stalls, task, stall)?,
        moves(task)
    );
    tell(
        stalls.tx,
        task,
        (stall.notice(), Occurrence::Next),
        (stall.cause(), work),
        body,
    )
}

/// Reminds an agent of the question that it has been asked by the recipient of `task`.
pub(super) fn tell_unanswered(tx: &Tx, task: &TaskProgress, duty: &Duty) -> Result<()> {
    if !is_told_here(tx, task)? {
        return Ok(());
    }
    let question = duty.question.map_or(Ok(None), |seq| tx.find_message(seq))?;
    let how = match &question {
        Some(question) => format!(
            "To see it again: {}. To answer: {}.",
            command(Call::new("show").argument("id", question.id.as_str())),
            reply_command(&duty.agent, &question.id)
        ),
        None => format!(
            "It has been deleted. To answer: {}.",
            command(
                Call::new("send")
                    .option("from", duty.agent.as_str())
                    .option("to", duty.worker.as_str())
                    .option("subject", "TEXT")
            )
        ),
    };
    let body = format!(
        "{} asked you a question {} minutes ago, and task {} may be held up until you reply. Acknowledging it is not enough. {how}",
        shell_word(&duty.worker),
        (tx.now_ms() - duty.since) / MINUTE_MS,
        shell_word(&task.id),
    );
    // It has the question's subject, since the task's may be none of this agent's business.
    let about = (&*task.id, question.as_ref());
    let notice = notice_about(tx, &duty.agent, about, headers_of(Notice::Unanswered), body);
    let (id, occurrence) = match &question {
        Some(question) => (&question.id, Occurrence::First),
        None => (&task.id, Occurrence::Next),
    };
    post_once(
        tx,
        notice,
        &Topic::new(Notice::Unanswered, [id]),
        occurrence,
    )
}

/// If `message` is a task that has just got an outcome and no reply, tells its sender.
pub(in crate::mailbox) fn tell_outcome(tx: &Tx, message: &Envelope) -> Result<()> {
    let task = message
        .headers
        .task
        .as_ref()
        .map_or(Ok(None), |_| tx.tasks().get(message.seq))?;
    // A failure here is news, even if its delivery began in the same millisecond as the one before.
    task.map_or(Ok(()), |task| match task.state {
        TaskState::Failed => tell_of_outcome(tx, &task, Occurrence::Next),
        _ => tell_of_outcome(tx, &task, Occurrence::First),
    })
}

pub(super) fn tell_of_outcome(tx: &Tx, task: &TaskProgress, occurrence: Occurrence) -> Result<()> {
    let Some(notice) = task.untold_outcome() else {
        return Ok(());
    };
    let id = shell_word(&task.id);
    let recipient = shell_word(&task.recipient);
    let reason = tx.copies().get(task.seq, &task.recipient)?.reason;
    let body = if reason.as_deref() == Some(REPLY_NOT_RELAYED) {
        let project = shell_word(project_of(&task.sender));
        format!(
            "Task {id} has ended as {} at {recipient}, whose machine does not relay {project}, so the reply has stayed there. \
             To read it, run there: {}. To get later replies, add {project} to --project in `agent-mail relay init` on both machines.",
            task.state.name(),
            command(Call::by(&task.sender, "read").option("thread", task.id.as_str()))
        )
    } else if notice == Notice::Done {
        format!("Task {id} is done: {recipient} completed it without a reply.")
    } else if tx.find_seq(task.seq)?.is_none() {
        format!(
            "Task {id} for {recipient} was deleted while open, so it has failed. Send it again if it is still needed."
        )
    } else {
        let retry = command(Call::by(&task.recipient, "retry").argument("ids", [task.id.as_str()]));
        format!(
            "Task {id} has failed at {recipient}. To deliver it there again: {retry}. To give it to whoever is free: \
             {}. {recipient} gave this reason: {}",
            reassign_command(task),
            quotation(reason.as_deref().unwrap_or("none"))
        )
    };
    tell(tx, task, (notice, occurrence), (None, None), body)
}

/// Tells the person that mail has stopped waking a conversation of `agent`.
pub(in crate::mailbox) fn tell_of_brake(tx: &Tx, agent: &str) -> Result<()> {
    let body = format!(
        "Mail has woken {} {MAX_WAKEUPS} times with no task given or finished and no prompt from you, so it now wakes it \
         no more. Its mail is kept. To let it go on, type a prompt in its window or give it a task. To see what was said: {}.",
        shell_word(agent),
        command(Call::new("log").option("project", project_of(agent)))
    );
    tell_person_of(tx, agent, "An agent is no longer woken by mail", body)
}

/// Tells the person that a wake-up has started no turn in `conversation`.
pub(in crate::mailbox) fn tell_of_unwoken(tx: &Tx, conversation: &Conversation) -> Result<()> {
    let Conversation {
        agent,
        runtime,
        folder,
        ..
    } = conversation;
    let body = format!(
        "Mail for {} started no turn in a minute, so its runtime has probably reached its limit on wake-ups. \
         Its mail is kept. To let it go on, type a prompt in its window: {} in {}.",
        shell_word(agent),
        shell_word(&clip(runtime)),
        shell_word(&clip(folder))
    );
    tell_person_of(tx, agent, "A window needs a prompt from you", body)
}

fn tell_person_of(tx: &Tx, agent: &str, subject: &str, body: String) -> Result<()> {
    let to = format!("{}:human", project_of(agent));
    tx.insert(&notice_to(
        tx,
        &to,
        subject.into(),
        headers_of(Notice::Escalated),
        body,
    ))
    .map(drop)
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
    post(
        tx,
        to,
        (id, Some(message)),
        headers_of(Notice::Cancelled),
        body,
    )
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
    post(
        tx,
        from,
        (id, Some(task)),
        headers_of(Notice::Cancelled),
        body,
    )
    .map(drop)
}

pub(super) fn headers_of(notice: Notice) -> Headers {
    let priority = if notice == Notice::Cancelled {
        Priority::Urgent
    } else {
        Priority::Normal
    };
    Headers {
        notice: Some(notice),
        priority,
        ..Headers::default()
    }
}

/// A message from the postmaster that is about to be stored. Its recipient will be rung.
pub(in crate::mailbox) fn notice_to(
    tx: &Tx,
    to: &str,
    subject: String,
    headers: Headers,
    body: String,
) -> Message {
    tx.ring_after_commit(to);
    Message {
        envelope: Envelope {
            id: uuid::Uuid::new_v4().to_string(),
            from: POSTMASTER.into(),
            to: to.into(),
            subject,
            date: stamp(tx.now),
            kind: usual_kind(to).into(),
            headers,
            ..Envelope::default()
        },
        body,
        ..Message::default()
    }
}

/// Stores a notice that only this machine can raise, and only once.
pub(super) fn post(
    tx: &Tx,
    to: &str,
    about: (&str, Option<&Message>),
    headers: Headers,
    body: String,
) -> Result<Seq> {
    tx.insert(&notice_about(tx, to, about, headers, body))
}

/// `id` is what the notice follows in its thread. It takes its subject from `about`, unless that has been deleted.
pub(super) fn notice_about(
    tx: &Tx,
    to: &str,
    (id, about): (&str, Option<&Message>),
    mut headers: Headers,
    body: String,
) -> Message {
    // A notice must not start the count of a chain of handlers afresh.
    headers.hops = about.and_then(|message| message.headers.hops);
    let deleted = if headers.notice == Some(Notice::Unanswered) {
        "Deleted question"
    } else {
        "Deleted task"
    };
    let subject = about.map_or(deleted.into(), |message| {
        inherited_subject(&message.subject)
    });
    Message {
        reply_to: Some(id.into()),
        from_handler: about.is_some_and(|message| message.from_handler),
        ..notice_to(tx, to, subject, headers, body)
    }
}
