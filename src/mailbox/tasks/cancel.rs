//! Withdrawing a task or a message, and giving a task to another agent.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::notices::{tell_cancelled, tell_overruled};
use crate::{
    mail::{
        address::{Address, EVERYONE},
        bad_input::BadInput,
        copy::CopyEvent,
        draft::{Draft, To, check_characters},
        error::{Error, Result},
        message::{Envelope, Message},
        task::{Notice, Priority, TaskState},
        task_error::TaskError,
        task_progress::{TaskEvent, TaskProgress},
        terms::Call,
    },
    mailbox::{
        Mailbox,
        messages::send::{Prepared, Receipt},
        wait::{Check, WaitCondition},
    },
    platform::{local_time::stamp_millis, snapshot::SnapshotReader},
    store::Tx,
};

pub const MAX_REASON: usize = 500;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelRequest {
    /// Why
    ///
    /// At most 500 code points.
    pub reason: Option<String>,
    // The person who acts in the sender's place. Only the dashboard has this.
    #[serde(skip)]
    pub by: Option<Address>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["to"]))]
pub struct ReassignRequest {
    /// An address, or with `any`, `project:*` or a list.
    pub to: Option<To>,
    pub any: bool,
    /// Only MCP has this, where one tool both cancels and reassigns.
    #[serde(skip)]
    pub reason: Option<String>,
    /// As in `CancelRequest`.
    #[serde(skip)]
    pub by: Option<Address>,
}

/// What the notices of a cancellation say of it.
#[derive(Clone, Copy, Default)]
pub(in crate::mailbox) struct Why<'a> {
    /// Who cancels, unless it is the sender.
    pub by: Option<&'a str>,
    pub reason: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Cancelled {
    pub id: String,
    /// Its recipient had seen it, and has been told.
    pub seen: bool,
}

fn checked_reason(given: &Option<String>) -> Result<Option<&str>> {
    let reason = given.as_deref().unwrap_or_default().trim();
    let length = reason.chars().count();
    if length > MAX_REASON {
        return Err(TaskError::ReasonTooLong {
            length,
            limit: MAX_REASON,
        }
        .into());
    }
    check_characters("Reason", reason).map(|()| Some(reason).filter(|reason| !reason.is_empty()))
}

/// The direct message `id`, if `agent` sent it.
fn own_message(tx: &Tx, agent: &str, id: &str) -> Result<Message> {
    let message = tx.message(tx.get(id)?.seq)?;
    let Envelope { id, from, .. } = message.envelope.clone();
    if from != agent {
        return Err(Error::NotSender {
            agent: agent.into(),
            id,
            from,
        });
    }
    if message.is_broadcast() {
        return Err(TaskError::CancelBroadcast { id }.into());
    }
    if let Some(task) = message
        .reply_to
        .clone()
        .filter(|_| message.headers.outcome.is_some())
    {
        return Err(TaskError::CancelOutcome { id, task }.into());
    }
    Ok(message)
}

/// The latest of the tasks that `reassign` has made from `task`.
fn latest_successor(tx: &Tx, task: &TaskProgress) -> Result<Option<Envelope>> {
    let mut latest = None;
    let mut next = task.successor;
    // A relay may bring the tasks of a chain in any order, and another writer may make it a circle.
    let mut seen = HashSet::from([task.seq]);
    while let Some(successor) = next
        .filter(|seq| seen.insert(*seq))
        .map_or(Ok(None), |seq| tx.find_seq(seq))?
    {
        next = tx
            .tasks()
            .get(successor.seq)?
            .and_then(|task| task.successor);
        latest = Some(successor);
    }
    Ok(latest)
}

fn is_seen(tx: &Tx, message: &Envelope) -> Result<bool> {
    Ok(tx.copies().get(message.seq, &message.to)?.state.is_seen())
}

/// Ends a direct message's delivery on behalf of its sender.
fn recall(tx: &Tx, message: &Envelope, is_seen: bool) -> Result<()> {
    tx.copies()
        .apply(message, &message.to, CopyEvent::Recall { is_seen })
        .map(drop)
}

fn record_cancellation(tx: &Tx, message: &Envelope, is_seen: bool) -> Result<()> {
    if tx
        .tasks()
        .apply(message.seq, TaskEvent::Cancelled)?
        .is_none()
    {
        tx.mark_cancelled(message)?;
    }
    recall(tx, message, is_seen)
}

/// If `task` has been reassigned and its former worker has no other, ends that worker's reservations. They would stand
/// in the new one's way.
fn free_paths_of(tx: &Tx, task: &Envelope) -> Result<()> {
    let is_reassigned = tx
        .tasks()
        .get(task.seq)?
        .is_some_and(|task| task.successor.is_some());
    if is_reassigned && tx.tasks().oldest_open(&task.to)?.is_none() {
        tx.reservations().end_all_of(&task.to)?;
    }
    Ok(())
}

/// The call is progress unless it comes from the dashboard. It does not bring back an agent that is gone, since the
/// person makes it in a shell too.
fn note_call(tx: &Tx, agent: &str, why: Why) -> Result<()> {
    why.by
        .map_or_else(|| tx.agents().note_progress(agent), |_| Ok(()))
}

/// Does what a `cancelled` notice says. Between machines the notice carries the cancellation, since its sender cannot
/// know what the recipient has seen. Each machine hides the notice if the message is unseen or its work is done.
pub(in crate::mailbox) fn obey_notice(tx: &Tx, notice: &Message) -> Result<()> {
    let id = notice
        .reply_to
        .as_deref()
        .filter(|_| notice.headers.notice == Some(Notice::Cancelled));
    let Some(message) = id
        .map_or(Ok(None), |id| tx.find(id))?
        .filter(|message| !message.is_broadcast())
        // One to the sender only informs. One to anyone else is to the recipient, who may have a new address by now.
        .filter(|message| message.to == notice.to || message.from != notice.to)
    else {
        return Ok(());
    };
    let is_seen = is_seen(tx, &message)?;
    let is_answered = tx
        .tasks()
        .get(message.seq)?
        .is_some_and(|task| task.state == TaskState::Done || task.reply.is_some());
    if is_answered {
        recall(tx, &message, true)?;
    } else {
        record_cancellation(tx, &message, is_seen)?;
        free_paths_of(tx, &message)?;
    }
    let is_news = is_seen
        && !is_answered
        && !message.is_cancelled()
        && message.task_state() != Some(TaskState::Failed);
    tx.outbox().unrelayed(|| match is_news {
        true => tx.rename_party(notice, &notice.to, &message.to),
        false => recall(tx, notice, false),
    })
}

impl Mailbox {
    /// Repeating a cancellation changes nothing.
    pub fn cancel(&self, agent: &Address, id: &str, request: &CancelRequest) -> Result<Cancelled> {
        let why = Why {
            by: request.by.as_deref(),
            reason: checked_reason(&request.reason)?,
        };
        self.change(|tx| {
            let message = own_message(tx, agent, id)?;
            note_call(tx, agent, why)?;
            let id = message.id.clone();
            let seen = is_seen(tx, &message)?;
            match message.task_state() {
                _ if message.is_cancelled() => tx.force_sync()?,
                Some(state) if !state.is_open() => {
                    return Err(TaskError::Settled { id, state }.into());
                }
                _ => {
                    withdraw(tx, &message, why)?;
                    tell_overruled(tx, &message, why, None)?;
                }
            }
            Ok(Cancelled { id, seen })
        })
    }

    /// Sends the task again in its thread, and cancels it if it is open. While the new task is open, a repeat gives
    /// its receipt again.
    pub fn reassign(&self, agent: &Address, id: &str, request: ReassignRequest) -> Result<Receipt> {
        let ReassignRequest {
            to,
            any,
            reason,
            by,
        } = request;
        let why = Why {
            by: by.as_deref(),
            reason: checked_reason(&reason)?,
        };
        let draft = Draft {
            from: Some(agent.to_string()),
            to,
            any,
            task: true,
            ack: Some(false),
            ..Draft::default()
        };
        if draft.recipients().is_empty() {
            return Err(BadInput::Incomplete {
                options: vec![("to", " (who is to do it now)")],
            }
            .into());
        }
        if draft.is_for_many() || draft.recipients() == [EVERYONE] {
            return Err(TaskError::ReassignToMany.into());
        }
        let mut receipt = self.change(|tx| {
            let message = own_message(tx, agent, id)?;
            note_call(tx, agent, why)?;
            let Some(task) = tx.tasks().get(message.seq)? else {
                let instead = Call::by(agent, "cancel")
                    .argument("id", message.id.as_str())
                    .into();
                return Err(TaskError::NotATask {
                    id: message.id.clone(),
                    instead,
                }
                .into());
            };
            let successor = if task.state.is_open() {
                None
            } else {
                latest_successor(tx, &task)?
            };
            let latest = successor.as_ref().unwrap_or(&message.envelope).clone();
            if let Some(successor) = successor.filter(Envelope::is_open_task) {
                let Envelope { id, to, .. } = successor.clone();
                if !any && draft.recipients() != [&to] {
                    return Err(TaskError::AlreadyReassigned {
                        id: task.id,
                        to,
                        successor: id,
                    }
                    .into());
                }
                tx.force_sync()?;
                return Ok(Receipt {
                    duplicate: true,
                    ..Receipt::of(successor)
                });
            }
            let draft = Draft {
                subject: Some(message.subject.clone()),
                body: Some(message.body.clone()),
                reply_to: Some(latest.id.clone()),
                due: next_due(&task, tx.now_ms()).map(stamp_millis),
                priority: (message.headers.priority == Priority::Urgent).then(|| "urgent".into()),
                ..draft
            };
            let mut again = Prepared::new(draft, &mut SnapshotReader::new(self.path()));
            again.resend(&message);
            let mut receipt = again.commit(tx)?.remove(0);
            let new = tx.get(&receipt.id)?.seq;
            tx.tasks().link(latest.seq, new)?;
            if task.due_is_span {
                tx.tasks().apply(new, TaskEvent::DueBySpan)?;
            }
            if latest.task_state() == Some(TaskState::Done) {
                receipt.warnings.push(format!(
                    "{} has already done this task, so it will be done again. If you do not want that, cancel {}.",
                    latest.to, receipt.id
                ));
            }
            // Otherwise `retry` would open it beside the new one.
            if tx.copies().get(message.seq, &message.to)?.state.is_failed()
                && tx.homes().elsewhere(&message.to)?.is_none()
            {
                recall(tx, &message, true)?;
            }
            if task.state.is_open() {
                let usual = format!("It was reassigned to {}.", receipt.to);
                withdraw(
                    tx,
                    &message,
                    Why {
                        reason: why.reason.or(Some(&usual)),
                        ..why
                    },
                )?;
            }
            free_paths_of(tx, &latest)?;
            if latest.to != receipt.to && !tx.reservations().of(&latest.to)?.is_empty() {
                receipt.warnings.push(format!(
                    "{0} has other tasks, so it keeps its reservations. If they are in the way: `agent-mail unreserve {0} --all`.",
                    latest.to
                ));
            }
            tell_overruled(tx, &message, why, Some(&receipt))?;
            Ok(receipt)
        })?;
        receipt
            .warnings
            .extend(self.write_files(&receipt.headers.attachments));
        self.warn_of_closed_refs([(&*receipt.id, &mut receipt.warnings)]);
        Ok(receipt)
    }

    /// Whether the sender of the message has withdrawn it.
    pub fn is_cancelled(&self, id: &str) -> Result<bool> {
        Ok(self
            .store
            .read(|tx| tx.find(id))?
            .is_some_and(|message| message.is_cancelled()))
    }
}

/// A deadline that has passed would make the new task late at once, so that gets the time that the first one had.
fn next_due(task: &TaskProgress, now: i64) -> Option<i64> {
    let due = task.due?;
    if due > now {
        Some(due)
    } else {
        Some(now + due - task.opened).filter(|due| *due > now)
    }
}

/// The cancellation of the message `id`, which `agent` is handling.
pub struct Cancellation {
    pub agent: Address,
    pub id: String,
}

impl WaitCondition for Cancellation {
    type Found = bool;

    fn is_watch(&self) -> bool {
        false
    }

    fn agent(&self) -> &Address {
        &self.agent
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<bool>> {
        Ok(if mailbox.is_cancelled(&self.id)? {
            Check::Found(true)
        } else {
            Check::Nothing(None)
        })
    }
}

fn withdraw(tx: &Tx, message: &Message, why: Why) -> Result<()> {
    // An `ask` of the sender's may be waiting for the outcome.
    tx.ring_after_commit(&message.from);
    if tx.relay().has_address(&message.to)? {
        return obey_notice(tx, &tx.message(tell_cancelled(tx, message, why)?)?);
    }
    let is_seen = is_seen(tx, message)?;
    if is_seen {
        tell_cancelled(tx, message, why)?;
    }
    record_cancellation(tx, message, is_seen)
}
