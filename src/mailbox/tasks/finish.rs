//! Finishing a task: the reply, the acknowledgement and the outcome, in one transaction.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::work::{own_work, work_warning};
use crate::{
    mail::{
        address::Address,
        check::refuse_unchecked,
        copy::CopyEvent,
        draft::{Draft, Given},
        error::{Error, Result},
        message::Envelope,
        task::TaskState,
        task_error::TaskError,
        task_progress::TaskProgress,
        terms::Call,
        work::{PassedCheck, Work},
    },
    mailbox::{Mailbox, messages::send::Prepared},
    platform::{git::GitFailure, snapshot::SnapshotReader},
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
    /// Your commit's worktree, if not yours
    ///
    /// Where the work was done: relative paths start there, and a check runs there. Default: the working directory.
    // The front end supplies that default. Without a folder, the outcome has no `work`.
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

/// What ties an outcome to code.
#[derive(Default)]
pub(super) struct Proof {
    /// None outside a working tree.
    pub work: Option<Result<Work, GitFailure>>,
    pub checked: Option<PassedCheck>,
}

impl Proof {
    fn warning(&self) -> Option<String> {
        let work = self.work.as_ref()?;
        let is_on_no_commit = self
            .checked
            .as_ref()
            .is_some_and(|check| check.commit.is_none());
        work_warning(work).or(is_on_no_commit.then(|| {
            "The check did not begin on a tree known to be clean at this commit, so the outcome does not say that it passed there.".into()
        }))
    }
}

impl FinishRequest {
    fn outcome(&self) -> TaskState {
        if self.fail {
            TaskState::Failed
        } else {
            TaskState::Done
        }
    }
}

impl Mailbox {
    /// A lease does not stand in the way, since its holder is usually the one who finishes.
    pub fn finish(
        &self,
        agent: &Address,
        id: &str,
        mut request: FinishRequest,
    ) -> Result<Finished> {
        let reply = self.outcome_reply(agent, id, &mut request)?;
        let proof = Proof {
            work: own_work(request.cwd.as_deref()),
            checked: None,
        };
        self.record_outcome(agent, id, &request, reply, &proof)
    }

    /// The reply that `request` asks for, unless something is wrong with it that needs no mailbox to tell.
    pub(super) fn outcome_reply(
        &self,
        agent: &Address,
        id: &str,
        request: &mut FinishRequest,
    ) -> Result<Prepared> {
        let mut given = std::mem::take(&mut request.given);
        let body = request.body.clone();
        if request.fail
            && body.as_deref().is_none_or(|body| body.trim().is_empty())
            && given.problems.is_empty()
        {
            given.problems.push(TaskError::FailWithoutBody.into());
        }
        let draft = Draft {
            from: Some(agent.to_string()),
            reply_to: Some(id.into()),
            body,
            refs: request.refs.clone(),
            attach: request.attach.clone(),
            cwd: request.cwd.clone(),
            given,
            outcome: Some(request.outcome()),
            ..Draft::default()
        };
        let mut reply = Prepared::new(draft, &mut SnapshotReader::new(self.path()));
        if reply.is_invalid() {
            reply.verdict()?;
        }
        Ok(reply)
    }

    pub(super) fn record_outcome(
        &self,
        agent: &Address,
        id: &str,
        request: &FinishRequest,
        mut reply: Prepared,
        proof: &Proof,
    ) -> Result<Finished> {
        let state = request.outcome();
        let has_files = request.refs.is_some() || !request.attach.is_empty();
        let work = proof.work.iter().flatten().next();
        reply.attest(work.cloned(), proof.checked.clone());
        let mut files = Vec::new();
        let mut finished = self.change_as(agent, |acting| {
            let tx = acting.tx;
            let message = acting.tx.get(id)?;
            let task = own_task(tx, agent, &message)?;
            if !task.state.is_open() {
                return repeated(tx, task, state, request.body.as_deref().unwrap_or_default());
            }
            if state == TaskState::Done && proof.checked.is_none() {
                refuse_unchecked(&message)?;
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
                warnings: warnings
                    .into_iter()
                    .flatten()
                    .chain(proof.warning())
                    .collect(),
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
pub(super) fn own_task(tx: &Tx, agent: &str, message: &Envelope) -> Result<TaskProgress> {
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
