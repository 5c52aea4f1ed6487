//! Reminding an agent of a question, and telling the person when an agent does not do what a task needs of it.

use std::collections::{BTreeMap, HashSet};

use super::{
    escalation_text::tell_person,
    notices::{is_told_here, tell_unanswered},
    stalls::Stalls,
};
use crate::mail::{
    address::project_of,
    duty::{Duty, DutyKind, NEGLECTED_FOR_MS, UNANSWERED_AFTER_MS, UNREAD_FOR_MS},
    error::Result,
    message::Envelope,
    stall::{MINUTE_MS, NEVER, QUIET_AFTER_MS},
    task::{Notice, TaskState},
    task_progress::{TaskEvent, TaskProgress},
};

/// Escalations that would follow within this time go in the same message.
const ONE_MOMENT_MS: i64 = MINUTE_MS;
/// Nothing is written when an excuse ends, so a duty is examined at least this often.
const RECHECK_MS: i64 = 10 * MINUTE_MS;

/// Why the person has to step in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Neglect {
    Gone,
    SilentMachine,
    Unread,
    NoProgress,
}

/// A task of which the person is told.
pub(super) struct Neglected {
    pub task: TaskProgress,
    pub duty: Duty,
    pub neglect: Neglect,
}

/// What the person is to be told at the time `at`, in Unix milliseconds, if nothing changes.
struct Escalation {
    tasks: Vec<TaskProgress>,
    neglect: Neglect,
    at: i64,
    /// Until then the worker may yet get on.
    not_before: i64,
}

/// Examines duties whose time has come, or whose agent is gone.
pub(super) fn examine_duties(stalls: &mut Stalls, duties: Vec<Duty>) -> Result<()> {
    let now = stalls.tx.now_ms();
    let mut is_any_due = false;
    for mut duty in duties {
        if duty.told_at.is_none() {
            duty = remind_of_question(stalls, duty)?;
        }
        if duty.told_at.is_none() {
            continue;
        }
        match escalation_of(stalls, &duty)? {
            Some(escalation) if escalation.at <= now => is_any_due = true,
            Some(Escalation { at, .. }) => {
                // An outcome can lie unread for good, so it is looked at ever more seldom.
                let age = if duty.kind == DutyKind::Outcome {
                    now - duty.since
                } else {
                    0
                };
                let check_at = Some(at.min(now + RECHECK_MS.max(age)));
                stalls.tx.duties().put(&Duty { check_at, ..duty })?;
            }
            None => close(stalls, duty)?,
        }
    }
    if is_any_due {
        escalate_all(stalls)?;
    }
    Ok(())
}

/// Up to `limit` duties of each agent that is gone, if there is anything to be done about them now.
pub(super) fn duties_of_the_gone(stalls: &mut Stalls, limit: i64) -> Result<Vec<Duty>> {
    let tx = stalls.tx;
    let mut found = Vec::new();
    for agent in tx.duties().told_agents()? {
        if stalls.gone_at(&agent)?.is_some_and(|at| at <= tx.now_ms()) {
            for duty in tx.duties().told_to(&agent, limit)? {
                if escalation_of(stalls, &duty)?
                    .is_none_or(|escalation| escalation.at <= tx.now_ms())
                {
                    found.push(duty);
                }
            }
        }
    }
    Ok(found)
}

/// Sends `unanswered` if that is due, and gives the duty as it then is.
fn remind_of_question(stalls: &mut Stalls, mut duty: Duty) -> Result<Duty> {
    let tx = stalls.tx;
    let at = tx.clock().after_sleep(duty.since + UNANSWERED_AFTER_MS);
    match tasks_of(stalls, &duty)?.last() {
        None => duty.check_at = None,
        Some(_) if at > tx.now_ms() => duty.check_at = Some(at),
        Some(task) => {
            tell_unanswered(tx, task, &duty)?;
            duty.told_at = Some(tx.now_ms());
        }
    }
    tx.duties().put(&duty).map(|()| duty)
}

/// The tasks that the duty is about, oldest first.
fn tasks_of(stalls: &Stalls, duty: &Duty) -> Result<Vec<TaskProgress>> {
    let mut tasks = match duty.task {
        Some(seq) => Vec::from_iter(stalls.tx.tasks().get(seq)?),
        None => stalls.tx.tasks().open_for(&duty.worker)?,
    };
    tasks.retain(|task| duty.kind != DutyKind::Answer || duty.is_question_about(task.seq));
    tasks.sort_by_key(|task| task.seq);
    Ok(tasks)
}

/// None if nothing can come of the duty any more.
fn escalation_of(stalls: &mut Stalls, duty: &Duty) -> Result<Option<Escalation>> {
    let tx = stalls.tx;
    let mut tasks = tasks_of(stalls, duty)?;
    let Some(newest) = tasks.last().cloned() else {
        return Ok(None);
    };
    tasks.retain(|task| duty.kind == DutyKind::Outcome || !task.told.escalated);
    let progress = stalls
        .standing(&duty.worker)?
        .row
        .progress
        .unwrap_or(i64::MIN);
    let first = first_neglect(stalls, duty, &newest, progress)?;
    let Some((at, neglect)) = first.filter(|_| !tasks.is_empty()) else {
        return Ok(None);
    };
    // A worker that is getting on, or is excused, needs nobody. A deadline and an outcome matter all the same.
    let not_before = match duty.kind {
        DutyKind::Stall => stalls.of_task(&newest)?.map_or(NEVER, |stall| stall.at),
        // One that has worked on since it asked has as long as any other to show that it still does.
        DutyKind::Answer if progress > duty.since + MINUTE_MS => stalls
            .of_agent(&duty.worker, 0)?
            .map_or(NEVER, |stall| stall.at),
        DutyKind::Answer => tx
            .clock()
            .after_sleep(progress.saturating_add(QUIET_AFTER_MS)),
        DutyKind::Late | DutyKind::Stranded | DutyKind::Outcome => i64::MIN,
    };
    Ok(Some(Escalation {
        tasks,
        neglect,
        at: at.max(not_before),
        not_before,
    }))
}

/// How the duty's agent will first have failed it, and when. `progress` is the worker's last.
fn first_neglect(
    stalls: &mut Stalls,
    duty: &Duty,
    task: &TaskProgress,
    progress: i64,
) -> Result<Option<(i64, Neglect)>> {
    let tx = stalls.tx;
    let unread = tx.unread_replies(&task.id, &duty.agent)?;
    let is_unread = unread.iter().any(|message| tells_of(message, duty.kind));
    let gone = stalls.gone_at(&duty.agent)?.map(|at| (at, Neglect::Gone));
    if duty.kind == DutyKind::Outcome {
        return Ok(is_unread.then(|| gone.unwrap_or((NEVER, Neglect::Gone))));
    }
    if !is_told_here(tx, task)? {
        return standing_in(stalls, duty, task);
    }
    let told_at = duty.told_at.unwrap_or(duty.since);
    let unread = is_unread.then_some((told_at + UNREAD_FOR_MS, Neglect::Unread));
    // Progress that ends a stall ends its duty too. Any other is that of an orphan, or of another consumer.
    let last_sign = if duty.kind == DutyKind::Stall || task.state == TaskState::Waiting {
        told_at
    } else {
        told_at.max(progress)
    };
    let lasting = (last_sign + NEGLECTED_FOR_MS, Neglect::NoProgress);
    let by_time = unread.into_iter().chain([lasting]);
    Ok(by_time
        .map(|(at, neglect)| (tx.clock().after_sleep(at), neglect))
        .chain(gone)
        .min())
}

/// The sender's machine speaks of a task. If that is silent for as long as it would have had to, the worker's does.
fn standing_in(
    stalls: &mut Stalls,
    duty: &Duty,
    task: &TaskProgress,
) -> Result<Option<(i64, Neglect)>> {
    let is_workers_machine = stalls.standing(&task.recipient)?.report.remote.is_none();
    let told_at = duty.told_at.unwrap_or(duty.since);
    let last_chance = told_at + NEGLECTED_FOR_MS + ONE_MOMENT_MS;
    let at = if stalls.standing(&task.sender)?.report.is_on_silent_machine() {
        Some(stalls.tx.clock().after_sleep(told_at + UNREAD_FOR_MS))
    } else {
        Some(NEVER).filter(|_| stalls.tx.now_ms() < last_chance)
    };
    Ok(at
        .filter(|_| is_workers_machine)
        .map(|at| (at, Neglect::SilentMachine)))
}

/// Whether `message` is what has told an agent of a duty of this kind.
fn tells_of(message: &Envelope, kind: DutyKind) -> bool {
    let told = match message.headers.notice {
        Some(Notice::Unanswered) => Some(DutyKind::Answer),
        Some(Notice::Late) => Some(DutyKind::Late),
        Some(Notice::Gone | Notice::Quiet) => Some(DutyKind::Stall),
        Some(Notice::Stranded) => Some(DutyKind::Stranded),
        Some(Notice::Done | Notice::Failed) => Some(DutyKind::Outcome),
        _ => message.headers.outcome.map(|_| DutyKind::Outcome),
    };
    told == Some(kind)
}

/// A question stays on record until it is answered, since its worker still waits.
fn close(stalls: &Stalls, duty: Duty) -> Result<()> {
    if duty.kind == DutyKind::Answer {
        stalls.tx.duties().put(&Duty {
            check_at: None,
            ..duty
        })
    } else {
        stalls.tx.duties().remove(&duty)
    }
}

/// Sends each project's person one message with all that is due, however much that is.
fn escalate_all(stalls: &mut Stalls) -> Result<()> {
    let tx = stalls.tx;
    let soon = tx.now_ms() + ONE_MOMENT_MS;
    let mut duties = duties_of_the_gone(stalls, i64::MAX)?;
    duties.extend(tx.duties().to_check_by(soon, i64::MAX)?);
    let mut by_project = BTreeMap::<String, Vec<Neglected>>::new();
    let mut closed = HashSet::new();
    for duty in duties.into_iter().filter(|duty| duty.told_at.is_some()) {
        stalls.catch_up(&duty.worker)?;
        let key = (
            duty.worker.clone(),
            duty.kind.name(),
            duty.task,
            duty.agent.clone(),
        );
        let escalation = escalation_of(stalls, &duty)?
            .filter(|escalation| escalation.at <= soon && escalation.not_before <= tx.now_ms());
        let Some(escalation) = escalation.filter(|_| closed.insert(key)) else {
            continue;
        };
        for task in escalation.tasks.iter().filter(|task| task.state.is_open()) {
            tx.tasks()
                .apply(task.seq, TaskEvent::Told(Notice::Escalated))?;
        }
        for task in escalation.tasks {
            let project = project_of(&task.sender).into();
            by_project.entry(project).or_default().push(Neglected {
                task,
                duty: duty.clone(),
                neglect: escalation.neglect,
            });
        }
        close(stalls, duty)?;
    }
    for (project, neglected) in by_project {
        tell_person(stalls, &project, &neglected)?;
    }
    Ok(())
}
