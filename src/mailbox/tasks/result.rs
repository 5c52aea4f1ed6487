//! What `tasks` and `show` say of a task that has ended.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::{
        error::Result,
        message::Envelope,
        work::{PassedCheck, Work},
    },
    platform::local_time::stamp_millis,
    store::Tx,
};

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskResult {
    /// Of a task that has ended: the id of the reply with its outcome, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<PassedCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reassigned_to: Option<ReassignedTo>,
}

/// The task that `reassign` has made from this one.
#[derive(Serialize, JsonSchema)]
pub struct ReassignedTo {
    pub id: String,
    pub agent: String,
}

impl TaskResult {
    /// It is empty for any message but a task that has ended.
    pub(in crate::mailbox) fn of(tx: &Tx, message: &Envelope) -> Result<Self> {
        let ended = message.task_state().filter(|state| !state.is_open());
        let Some(task) = ended.map_or(Ok(None), |_| tx.tasks().get(message.seq))? else {
            return Ok(Self::default());
        };
        let reply = task.reply.as_deref().map_or(Ok(None), |id| tx.find(id))?;
        let successor = task.successor.map_or(Ok(None), |seq| tx.find_seq(seq))?;
        // A reply's date is the same on every machine. Earlier formats kept no time but that of the acknowledgement.
        let ended_at = match (&reply, task.ended) {
            (Some(reply), _) => Some(reply.date.clone()),
            (None, Some(at)) => Some(stamp_millis(at)),
            (None, None) => tx.stamped(message.seq, &message.to)?.acked_at,
        };
        let headers = reply.map(|reply| reply.headers).unwrap_or_default();
        Ok(Self {
            reply: task.reply,
            ended_at,
            work: headers.work,
            checked: headers.checked,
            reassigned_to: successor.map(|Envelope { id, to, .. }| ReassignedTo { id, agent: to }),
        })
    }
}
