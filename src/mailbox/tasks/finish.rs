//! Finishing a task: the reply, the acknowledgement and the outcome, in one transaction.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        address::Address,
        copy::CopyEvent,
        draft::{Draft, Given},
        error::{Error, Result},
        message::Envelope,
        task::TaskState,
        task_error::TaskError,
        task_progress::TaskProgress,
        terms::Call,
    },
    mailbox::{Mailbox, messages::send::Prepared},
    platform::snapshot::SnapshotReader,
    store::Tx,
};

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FinishRequest {
    /// The result, or why it failed
    pub body: Option<String>,
    /// It could not be done
    ///
    /// It could not be done. This needs a `body`.
    pub fail: bool,
    /// Paths of results
    pub refs: Option<Vec<String>>,
    /// As in `Draft`.
    #[schemars(extend("mcp" = false))]
    pub attach: Vec<String>,
    /// As in `Draft`.
    #[schemars(extend("mcp" = false))]
    pub cwd: Option<PathBuf>,
    #[serde(skip)]
    pub given: Given,
}

#[derive(Serialize, JsonSchema)]
pub struct Finished {
    pub id: String,
    #[schemars(with = "String", extend("enum" = ["done", "failed"]))]
    pub state: TaskState,
    /// The reply's id. There is none if the task got its outcome from its delivery, with no reply.
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Mailbox {
    /// A lease does not stand in the way, since its holder is usually the one who finishes.
    pub fn finish(&self, agent: &Address, id: &str, request: FinishRequest) -> Result<Finished> {
        let FinishRequest {
            body,
            fail,
            refs,
            attach,
            cwd,
            mut given,
        } = request;
        if fail
            && body.as_deref().is_none_or(|body| body.trim().is_empty())
            && given.problems.is_empty()
        {
            given.problems.push(TaskError::FailWithoutBody.into());
        }
        let state = if fail {
            TaskState::Failed
        } else {
            TaskState::Done
        };
        let from = Some(agent.to_string());
        let reply_to = Some(id.into());
        let said = body.clone().unwrap_or_default();
        let draft = Draft {
            from,
            reply_to,
            body,
            refs,
            attach,
            cwd,
            given,
            outcome: Some(state),
            ..Draft::default()
        };
        let has_files = draft.has_files();
        let mut reply = Prepared::new(draft, &mut SnapshotReader::new(self.path()));
        if reply.is_invalid() {
            reply.verdict()?;
        }
        let mut files = Vec::new();
        let mut finished = self.change_as(agent, |acting| {
            let tx = acting.tx;
            let message = acting.tx.get(id)?;
            let task = own_task(tx, agent, &message)?;
            if !task.state.is_open() {
                return repeated(tx, task, state, &said);
            }
            let receipt = reply.commit(tx)?.pop();
            acting.apply(&message, CopyEvent::Complete)?;
            files.extend(
                receipt
                    .iter()
                    .flat_map(|receipt| receipt.headers.attachments.clone()),
            );
            let (reply, warnings) = receipt
                .map(|receipt| (receipt.id, receipt.warnings))
                .unzip();
            Ok(Finished {
                id: message.id,
                state,
                reply,
                duplicate: false,
                warnings: warnings.unwrap_or_default(),
            })
        })?;
        finished.warnings.extend(self.write_files(&files));
        if let Some(reply) = finished.reply.as_deref().filter(|_| has_files) {
            self.warn_of_closed_refs([(reply, &mut finished.warnings)]);
        }
        Ok(finished)
    }
}

/// The task that `message` is, if `agent` may finish it.
fn own_task(tx: &Tx, agent: &str, message: &Envelope) -> Result<TaskProgress> {
    let Envelope { id, from, to, .. } = message.clone();
    if !message.is_for(agent) {
        return Err(Error::NotRecipient {
            agent: agent.into(),
            id,
            from,
            to,
        });
    }
    match tx.tasks().get(message.seq)? {
        None => {
            let instead = Call::new("send")
                .option("from", agent)
                .option("reply_to", id.as_str())
                .option("body", "TEXT");
            Err(TaskError::NotATask {
                id,
                instead: instead.into(),
            }
            .into())
        }
        Some(task) if task.state == TaskState::Cancelled => {
            Err(TaskError::Cancelled { id, by: from }.into())
        }
        Some(task) if task.state == TaskState::Waiting => Err(TaskError::Unreleased { id }.into()),
        Some(task) => Ok(task),
    }
}

/// The first answer again. It warns a caller that has now said something else, which nobody will hear.
fn repeated(tx: &Tx, task: TaskProgress, state: TaskState, body: &str) -> Result<Finished> {
    tx.force_sync()?;
    let first = task
        .reply
        .as_deref()
        .map_or(Ok(None), |reply| tx.find(reply))?;
    let first_body = first
        .map(|reply| tx.message(reply.seq))
        .transpose()?
        .map(|reply| reply.body);
    let is_same = task.state == state && (body.is_empty() || first_body.as_deref() == Some(body));
    let warning = format!(
        "The task was already {}, so this was not sent. To add anything, send a reply to it.",
        task.state.name()
    );
    let warnings = Vec::from_iter((!is_same).then_some(warning));
    Ok(Finished {
        id: task.id,
        state: task.state,
        reply: task.reply,
        duplicate: true,
        warnings,
    })
}
