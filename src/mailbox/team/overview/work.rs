//! The team's work: open tasks, reserved paths, and what waits for the person.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};

use super::{Agent, MAX_LINES, age};
use crate::{
    mail::{
        address::is_person,
        copy::State,
        error::Result,
        message::{Envelope, Message},
        task::{Notice, Priority, TaskState},
    },
    mailbox::{tasks::stalls::Stalls, team::state::AgentState},
    store::{Tx, inbox::Page, tasks::Party},
};

/// The state of every address, retired ones included.
pub(super) type States = BTreeMap<String, AgentState>;

/// The first rows of a list that may be too long to load.
pub struct Capped<T> {
    pub rows: Vec<T>,
    pub total: usize,
}

pub struct OpenTask {
    pub envelope: Envelope,
    pub age: Option<SignedDuration>,
    /// The time until its deadline, which is negative once that has passed.
    pub time_left: Option<SignedDuration>,
    /// Its recipient is gone or retired, or its lease has run out.
    pub is_abandoned: bool,
    /// How long it has been stalled, if that is long enough to be reported.
    pub stalled_for: Option<SignedDuration>,
}

impl OpenTask {
    pub fn is_quiet(&self) -> bool {
        self.stalled_for.is_some() && !self.is_abandoned
    }

    fn needs_person(&self) -> bool {
        self.is_abandoned || self.is_quiet() || self.is_late()
    }

    pub fn is_late(&self) -> bool {
        self.time_left.is_some_and(|left| !left.is_positive())
    }
}

pub struct ReservedPath {
    pub agent: String,
    pub path: String,
    pub time_left: SignedDuration,
}

/// Why something needs the person, the most pressing first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Urgent,
    Mail,
    /// A task was given to the person.
    Task,
    Blocked(&'static str),
    /// A task's recipient is gone.
    Gone,
    /// It makes no progress.
    Quiet,
    Late,
    /// A task that the person gave has this outcome.
    Failed,
    Done,
    Notice,
    Fyi,
}

pub struct Need {
    pub cause: Cause,
    /// The sender of the mail, or the agent that is blocked or has the task.
    pub agent: String,
    /// How long it has needed the person, if that is known.
    pub age: Option<SignedDuration>,
    /// The mail or the task. A blocked agent has none.
    pub message: Option<Message>,
}

/// Tasks that are late or abandoned come first, and then the oldest.
pub(super) fn open_tasks(tx: &Tx, states: &States, now: Timestamp) -> Result<Capped<OpenTask>> {
    let absent = states
        .iter()
        .filter(|(agent, state)| state.has_left() && !is_person(agent));
    let absent: Vec<_> = absent.map(|(agent, _)| agent.as_str()).collect();
    let (first, total) =
        tx.traffic()
            .pressing_tasks(&absent, now.as_millisecond(), MAX_LINES as i64)?;
    let mut rows = Vec::new();
    let mut stalls = Stalls::new(tx);
    for (seq, due) in first {
        let envelope = tx.envelope(seq)?;
        let stall = tx
            .tasks()
            .get(seq)?
            .map_or(Ok(None), |task| stalls.of_task(&task))?;
        let stall = stall.filter(|stall| stall.at <= now.as_millisecond());
        rows.push(OpenTask {
            age: age(&envelope, now),
            time_left: due.map(|due| until(due, now)),
            is_abandoned: absent.contains(&envelope.to.as_str())
                || stall.is_some_and(|stall| stall.notice() == Notice::Gone),
            stalled_for: stall.map(|stall| until(stall.began, now).abs()),
            envelope,
        });
    }
    Ok(Capped { rows, total })
}

fn until(millis: i64, now: Timestamp) -> SignedDuration {
    SignedDuration::from_millis(millis.saturating_sub(now.as_millisecond()))
}

pub(super) fn reserved_paths(
    tx: &Tx,
    states: &States,
    now: Timestamp,
) -> Result<Capped<ReservedPath>> {
    let mut all = tx.reservations().all_in_force()?;
    all.retain(|held| {
        states
            .get(&held.agent)
            .is_some_and(|state| !state.has_left())
    });
    all.sort_by(|a, b| (&a.agent, &a.path.shown).cmp(&(&b.agent, &b.path.shown)));
    let total = all.len();
    let rows = all.into_iter().take(MAX_LINES);
    let rows = rows.map(|held| ReservedPath {
        agent: held.agent,
        path: held.path.shown,
        time_left: until(held.expires, now),
    });
    Ok(Capped {
        rows: rows.collect(),
        total,
    })
}

/// `readers` are the addresses whose mail is the person's.
pub(super) fn needs<'a>(
    tx: &Tx,
    readers: impl Iterator<Item = &'a String>,
    agents: &[Agent],
    tasks: &[OpenTask],
    now: Timestamp,
) -> Result<Capped<Need>> {
    let mut rows = Vec::new();
    let mut unseen = 0;
    for reader in readers {
        let inbox = tx.inbox(reader)?.addressed();
        let newest = Page {
            newest_first: true,
            ..Page::oldest(MAX_LINES as i64)
        };
        let mut seqs: Vec<_> = tx
            .page(&inbox, &State::is_open, &newest)?
            .into_iter()
            .map(|(seq, _)| seq)
            .collect();
        unseen += (inbox.count(State::is_open) as usize).saturating_sub(seqs.len());
        // A task still needs the person after it has been acknowledged.
        if tx.tasks().has_any()? {
            seqs.extend(tx.tasks().page(
                Party::Recipient(reader, None),
                false,
                i64::MAX,
                MAX_LINES as i64,
            )?);
        }
        seqs.sort_unstable();
        seqs.dedup();
        for seq in seqs {
            let message = tx.message(seq)?;
            if !message.is_broadcast() && !is_spent_notice(tx, &message, tasks)? {
                let cause = cause_of(&message);
                let agent = message.from.clone();
                let age = age(&message, now);
                rows.push(Need {
                    cause,
                    agent,
                    age,
                    message: Some(message),
                });
            }
        }
    }
    for task in tasks.iter().filter(|task| task.needs_person()) {
        let Envelope { seq, to, .. } = &task.envelope;
        let agent = agents.iter().find(|agent| agent.status.agent == *to);
        // An agent that is blocked has a row of its own.
        let is_blocked = agent.is_some_and(|agent| agent.state == AgentState::Blocked);
        let (cause, age) = if task.is_abandoned {
            (
                Cause::Gone,
                task.stalled_for.or(agent.and_then(|agent| agent.state_age)),
            )
        } else if task.is_quiet() && !is_blocked {
            (Cause::Quiet, task.stalled_for)
        } else if task.is_late() {
            (Cause::Late, task.time_left.map(SignedDuration::abs))
        } else {
            continue;
        };
        if rows
            .iter()
            .flat_map(|need| &need.message)
            .all(|message| message.seq != *seq)
        {
            rows.push(Need {
                cause,
                agent: to.clone(),
                age,
                message: Some(tx.message(*seq)?),
            });
        }
    }
    rows.extend(
        agents
            .iter()
            .filter(|agent| agent.state == AgentState::Blocked)
            .map(|agent| Need {
                cause: Cause::Blocked(agent.reason.unwrap_or_default()),
                agent: agent.status.agent.clone(),
                age: agent.state_age,
                message: None,
            }),
    );
    rows.sort_by_key(|need| (need.cause, Reverse(need.age)));
    Ok(Capped {
        total: rows.len() + unseen,
        rows,
    })
}

fn cause_of(message: &Envelope) -> Cause {
    let headers = &message.headers;
    match (headers.outcome, headers.notice, headers.priority) {
        (Some(TaskState::Failed), ..) | (_, Some(Notice::Failed), _) => Cause::Failed,
        (Some(TaskState::Done), ..) | (_, Some(Notice::Done), _) => Cause::Done,
        (_, Some(_), _) => Cause::Notice,
        (.., Priority::Urgent) => Cause::Urgent,
        (.., Priority::Fyi) => Cause::Fyi,
        _ if message.is_open_task() => Cause::Task,
        _ => Cause::Mail,
    }
}

/// Whether this warns of a task that has ended since, or that has a row of its own among the needs.
fn is_spent_notice(tx: &Tx, message: &Message, tasks: &[OpenTask]) -> Result<bool> {
    let (Some(Notice::Late | Notice::Gone | Notice::Quiet), Some(id)) =
        (message.headers.notice, &message.reply_to)
    else {
        return Ok(false);
    };
    let has_row = tasks
        .iter()
        .any(|task| task.envelope.id == *id && task.needs_person());
    Ok(has_row || tx.find(id)?.is_some_and(|task| !task.is_open_task()))
}
