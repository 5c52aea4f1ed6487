//! The message that tells the person of tasks that are being neglected.

use std::collections::BTreeSet;

use super::{
    escalations::{Neglect, Neglected},
    notices::{
        Occurrence, command, headers_of, moves, notice_about, notice_to, post_once, reply_command,
        stall_text, worker_advice,
    },
    stalls::Stalls,
    stranded::{hold_up_text, moves_while_waiting},
};
use crate::mail::{
    address::{is_person, project_of},
    duty::DutyKind,
    error::Result,
    message::{Envelope, Message},
    notice_id::Topic,
    task::Notice,
    task_error::finish_call,
    terms::Call,
    text::shell_word,
};

/// The rest of a body's 2000 characters is for the last lines.
const MAX_LISTED_BYTES: usize = 1000;

/// Sends one message about all the `tasks`, in the thread of the first.
pub(super) fn tell_person(stalls: &mut Stalls, project: &str, tasks: &[Neglected]) -> Result<()> {
    let tx = stalls.tx;
    let Some(first @ Neglected { task, .. }) = tasks.first() else {
        return Ok(());
    };
    let mut lines = Vec::new();
    let mut bytes = 0;
    for neglected in tasks {
        let line = line(stalls, neglected)?;
        bytes += line.len();
        if bytes > MAX_LISTED_BYTES && !lines.is_empty() {
            break;
        }
        lines.push(line);
    }
    let more = tasks.len() - lines.len();
    if more > 0 {
        let list = command(
            Call::new("tasks")
                .option("project", project)
                .option("all", true),
        );
        lines.push(format!(
            "There are {more} more like these. To list them: {list}."
        ));
    }
    let which = if tasks.len() > 1 {
        "For the first of these: "
    } else {
        ""
    };
    lines.push(format!("{which}{}", advice(stalls, first)?));

    let to = format!("{project}:human");
    let headers = headers_of(Notice::Escalated);
    let body = lines.join("\n");
    let notice = if tasks.len() == 1 {
        notice_about(
            tx,
            &to,
            (&task.id, tx.find_message(task.seq)?.as_ref()),
            headers,
            body,
        )
    } else {
        let subject = format!("{} tasks need you", tasks.len());
        Message {
            reply_to: Some(task.id.clone()),
            ..notice_to(tx, &to, subject, headers, body)
        }
    };
    let others = BTreeSet::from_iter(tasks[1..].iter().map(|other| &other.task.id));
    let topic = Topic::new(Notice::Escalated, [&task.id].into_iter().chain(others));
    post_once(tx, notice, &topic, Occurrence::Next)
}

/// What has become of the task, and why nobody else will deal with that.
fn line(
    stalls: &mut Stalls,
    Neglected {
        task,
        duty,
        neglect,
    }: &Neglected,
) -> Result<String> {
    let agent = shell_word(&duty.agent);
    let worker = shell_word(&duty.worker);
    let waiting = stalls.tx.find_seq(task.seq)?.filter(Envelope::is_waiting);
    let hold_up = waiting.as_ref().map(hold_up_text).unwrap_or_default();
    let trouble = match (duty.kind, stalls.of_task(task)?) {
        (DutyKind::Stranded, _) => format!("cannot start: it {hold_up}"),
        (DutyKind::Late, _) if waiting.is_some() => format!("is late, and {hold_up}"),
        (DutyKind::Outcome, _) => format!("has ended as {} at {worker}", task.state.name()),
        (DutyKind::Late, _) => format!("is late at {worker}"),
        (DutyKind::Answer, _) => format!("waits for {agent} to answer a question from {worker}"),
        (DutyKind::Stall, Some(stall)) => {
            format!("is still open, and {}", stall_text(stalls, task, stall)?)
        }
        (DutyKind::Stall, None) => format!("is still open at {worker}"),
    };
    let neglect = match neglect {
        Neglect::Gone if duty.kind == DutyKind::Outcome => {
            format!("{agent} is gone, and has not read the result")
        }
        Neglect::Gone => format!("{agent} is gone"),
        Neglect::SilentMachine => format!("The machine of {} is silent", shell_word(&task.sender)),
        Neglect::Unread => format!("{agent} has not read the notice about it"),
        Neglect::NoProgress => format!("{agent} was told, and nothing has come of that"),
    };
    Ok(format!(
        "Task {} {trouble}. {neglect}.",
        shell_word(&task.id)
    ))
}

/// The commands that deal with the task.
fn advice(stalls: &mut Stalls, Neglected { task, duty, .. }: &Neglected) -> Result<String> {
    if let Some(waiting) = stalls.tx.find_seq(task.seq)?.filter(Envelope::is_waiting) {
        let show = command(Call::new("show").argument("id", task.id.as_str()));
        let moves = moves_while_waiting(stalls.tx, task, &waiting)?;
        return Ok(format!("To read the task: {show}. {moves}"));
    }
    let question = duty
        .question
        .map_or(Ok(None), |seq| stalls.tx.find_seq(seq))?;
    let person = format!("{}:human", project_of(&task.sender));
    let thread = command(Call::by(&person, "read").option("thread", task.id.as_str()));
    Ok(match question {
        Some(question) => format!(
            "To see the question: {}. To answer: {}.",
            command(Call::new("show").argument("id", question.id.as_str())),
            reply_command(&person, &question.id)
        ),
        None if duty.kind == DutyKind::Outcome => {
            format!("To read the result: {thread}.")
        }
        None if is_person(&task.recipient) => {
            let finish = command(finish_call(&task.recipient, &task.id));
            format!("To read the task: {thread}. To finish it: {finish}.")
        }
        None => format!(
            "To read the task: {thread}. {}{}",
            worker_advice(stalls, task)?,
            moves(task)
        ),
    })
}
