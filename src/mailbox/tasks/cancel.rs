//! Withdrawing a task or a message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::notices::{tell_cancelled, tell_overruled};
use crate::{
    mail::{
        address::Address,
        copy::CopyEvent,
        draft::check_characters,
        error::{Error, Result},
        message::{Envelope, Message},
        task::{Notice, TaskState},
        task_error::TaskError,
        task_progress::TaskEvent,
    },
    mailbox::{
        Mailbox,
        wait::{Check, WaitCondition},
    },
    store::Tx,
};

pub const MAX_REASON: usize = 500;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelRequest {
    /// Why; with reassign_to, the new worker's note
    ///
    /// At most 500 code points.
    pub reason: Option<String>,
    // The person who acts in the sender's place. Only the dashboard has this.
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

/// The reason of a cancellation or the note of a reassignment, which errors call `name`.
pub(super) fn checked_remark<'a>(
    name: &'static str,
    given: &'a Option<String>,
) -> Result<Option<&'a str>> {
    let remark = given.as_deref().unwrap_or_default().trim();
    let length = remark.chars().count();
    if length > MAX_REASON {
        let limit = MAX_REASON;
        return Err(TaskError::RemarkTooLong {
            name,
            length,
            limit,
        }
        .into());
    }
    check_characters(name, remark).map(|()| Some(remark).filter(|remark| !remark.is_empty()))
}

/// The direct message `id`, if `agent` sent it.
pub(super) fn own_message(tx: &Tx, agent: &str, id: &str) -> Result<Message> {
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

fn is_seen(tx: &Tx, message: &Envelope) -> Result<bool> {
    Ok(tx.copies().get(message.seq, &message.to)?.state.is_seen())
}

/// Ends a direct message's delivery on behalf of its sender.
pub(super) fn recall(tx: &Tx, message: &Envelope, is_seen: bool) -> Result<()> {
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
pub(super) fn free_paths_of(tx: &Tx, task: &Envelope) -> Result<()> {
    let is_reassigned = tx
        .tasks()
        .get(task.seq)?
        .is_some_and(|task| task.successor.is_some());
    if is_reassigned && !task.is_unreleased() && tx.tasks().oldest_open(&task.to)?.is_none() {
        tx.reservations().end_all_of(&task.to)?;
    }
    Ok(())
}

/// The call is progress unless it comes from the dashboard. It does not bring back an agent that is gone, since the
/// person makes it in a shell too.
pub(super) fn note_call(tx: &Tx, agent: &str, why: Why) -> Result<()> {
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
            reason: checked_remark("Reason", &request.reason)?,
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

    /// Whether the sender of the message has withdrawn it.
    pub fn is_cancelled(&self, id: &str) -> Result<bool> {
        Ok(self
            .store
            .read(|tx| tx.find(id))?
            .is_some_and(|message| message.is_cancelled()))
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

pub(super) fn withdraw(tx: &Tx, message: &Message, why: Why) -> Result<()> {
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
