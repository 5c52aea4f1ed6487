//! Giving a task to another agent, as a new task that takes its place.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    cancel::{Why, checked_remark, free_paths_of, note_call, own_message, recall, withdraw},
    notices::tell_overruled,
};
use crate::{
    mail::{
        address::{Address, EVERYONE},
        bad_input::BadInput,
        draft::{Draft, To},
        error::Result,
        message::{Envelope, Message},
        plan::ReassignedFrom,
        task::{Priority, TaskState},
        task_error::TaskError,
        task_progress::{TaskEvent, TaskProgress},
        terms::Call,
        time::check_due,
        work::Work,
    },
    mailbox::{
        Mailbox,
        messages::send::{Prepared, Receipt},
    },
    platform::{local_time::stamp_millis, snapshot::SnapshotReader},
    store::Tx,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["to"]))]
pub struct ReassignRequest {
    /// An address, or with `any`, `project:*` or a list.
    pub to: Option<To>,
    pub any: bool,
    /// For the new recipient: at most 500 code points. The former one gets it as the reason.
    pub note: Option<String>,
    /// A new deadline, as in `Draft`.
    #[schemars(extend("tsType" = "string | Date"))]
    pub due: Option<String>,
    /// As in `CancelRequest`.
    #[serde(skip)]
    pub by: Option<Address>,
}

/// A task of the caller's, and the last task that has been made from it.
struct Chain {
    first: Message,
    task: TaskProgress,
    latest: Envelope,
}

impl Chain {
    fn load(tx: &Tx, agent: &str, id: &str) -> Result<Self> {
        let first = own_message(tx, agent, id)?;
        let Some(task) = tx.tasks().get(first.seq)? else {
            let id = first.id.clone();
            let instead = Call::by(agent, "cancel").argument("id", id.as_str()).into();
            return Err(TaskError::NotATask { id, instead }.into());
        };
        let successor = tx.tasks().latest_successor(&task)?;
        let successor = successor.filter(|_| !task.state.is_open());
        let latest = successor.map_or(Ok(None), |successor| tx.find_seq(successor.seq))?;
        Ok(Self {
            latest: latest.unwrap_or_else(|| first.envelope.clone()),
            first,
            task,
        })
    }

    /// The first answer again, if the task has been reassigned and the new one is open.
    fn repeated(&self, tx: &Tx, draft: &Draft) -> Result<Option<Receipt>> {
        let Self { task, latest, .. } = self;
        if latest.seq == task.seq || !latest.is_open_task() {
            return Ok(None);
        }
        if !draft.any && draft.recipients() != [&latest.to] {
            return Err(TaskError::AlreadyReassigned {
                id: task.id.clone(),
                to: latest.to.clone(),
                successor: latest.id.clone(),
            }
            .into());
        }
        tx.force_sync()?;
        Ok(Some(Receipt {
            duplicate: true,
            ..Receipt::of(latest.clone())
        }))
    }

    /// A deadline that has passed would make the new task late at once, so that gets the time that the last one had.
    fn kept_due(&self, tx: &Tx) -> Result<(Option<String>, bool)> {
        let task = tx.tasks().get(self.latest.seq)?.unwrap_or_default();
        let now = tx.now_ms();
        let due = task.due.map(|due| match due > now {
            true => due,
            false => now + due - task.opened,
        });
        let due = due.filter(|due| *due > now).map(stamp_millis);
        let due_in = self
            .latest
            .headers
            .task
            .clone()
            .and_then(|task| task.due_in);
        Ok((due_in.or(due), task.due_is_span))
    }

    /// Sends the new task. `work` is where the code of the latest one's recipient stands.
    fn send_again(&self, tx: &Tx, draft: Draft, why: Why, work: Option<Work>) -> Result<Receipt> {
        let Self { first, latest, .. } = self;
        let (due, is_kept_span) = match draft.due.clone() {
            None => self.kept_due(tx)?,
            given => (given, false),
        };
        let draft = Draft {
            subject: Some(first.subject.clone()),
            body: Some(first.body.clone()),
            reply_to: Some(latest.id.clone()),
            due,
            priority: (first.headers.priority == Priority::Urgent).then(|| "urgent".into()),
            ..draft
        };
        let former = ReassignedFrom {
            id: latest.id.clone(),
            agent: latest.to.clone(),
            note: why.reason.map(Into::into),
            work,
        };
        let mut again = Prepared::new(draft, &mut SnapshotReader::new(tx.file()));
        again.resend(first);
        again.take_over(latest, former);
        let receipt = again.commit(tx)?.remove(0);
        let new = tx.get(&receipt.id)?.seq;
        tx.tasks().link(latest.seq, new)?;
        if is_kept_span {
            tx.tasks().apply(new, TaskEvent::DueBySpan)?;
        }
        Ok(receipt)
    }

    /// Takes the task from its former recipient, and adds to the warnings of `receipt`.
    fn take_away(&self, tx: &Tx, receipt: &mut Receipt, why: Why) -> Result<()> {
        let Self {
            first,
            task,
            latest,
        } = self;
        if latest.task_state() == Some(TaskState::Done) {
            receipt.warnings.push(format!(
                "{} has already done this task, so it will be done again. If you do not want that, cancel {}.",
                latest.to, receipt.id
            ));
        }
        // Otherwise `retry` would open it beside the new one.
        if tx.copies().get(latest.seq, &latest.to)?.state.is_failed()
            && tx.homes().elsewhere(&latest.to)?.is_none()
        {
            recall(tx, latest, true)?;
        }
        if task.state.is_open() {
            let usual = format!("It was reassigned to {}.", receipt.to);
            let reason = why.reason.or(Some(&usual));
            withdraw(tx, first, Why { reason, ..why })?;
        }
        free_paths_of(tx, latest)?;
        let has_worked = !latest.is_unreleased() && latest.to != receipt.to;
        if has_worked && !tx.reservations().of(&latest.to)?.is_empty() {
            receipt.warnings.push(format!(
                "{0} has other tasks, so it keeps its reservations. If they are in the way: `agent-mail unreserve {0} --all`.",
                latest.to
            ));
        }
        tell_overruled(tx, first, why, Some(receipt))
    }

    /// The agent whose working tree may hold work on the task.
    fn worker(&self, tx: &Tx) -> Result<Option<String>> {
        let copy = tx.copies().get(self.latest.seq, &self.latest.to)?;
        Ok(copy.state.is_seen().then_some(copy.agent))
    }

    /// The work that was reported for the latest task, or else that of the task before it.
    fn reported_work(&self, tx: &Tx) -> Result<Option<Work>> {
        let replies = tx.replies(&self.latest.id)?.into_iter().rev();
        let mut reported = replies.filter_map(|reply| reply.envelope.headers.work);
        let earlier = self.latest.headers.reassigned_from.clone();
        Ok(reported.next().or(earlier.and_then(|former| former.work)))
    }
}

impl Mailbox {
    /// Sends the task again in its thread, and cancels it if it is open. While the new task is open, a repeat gives
    /// its receipt again.
    pub fn reassign(&self, agent: &Address, id: &str, request: ReassignRequest) -> Result<Receipt> {
        let why = Why {
            by: request.by.as_deref(),
            reason: checked_remark("Note", &request.note)?,
        };
        request.due.iter().try_for_each(|due| check_due(due))?;
        let draft = Draft {
            from: Some(agent.to_string()),
            to: request.to,
            any: request.any,
            due: request.due,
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
        let work = self.former_work(agent, id)?;
        let mut receipt = self.change(|tx| {
            let chain = Chain::load(tx, agent, id)?;
            note_call(tx, agent, why)?;
            if let Some(receipt) = chain.repeated(tx, &draft)? {
                return Ok(receipt);
            }
            let mut receipt = chain.send_again(tx, draft, why, work)?;
            chain.take_away(tx, &mut receipt, why).map(|()| receipt)
        })?;
        receipt
            .warnings
            .extend(self.write_files(&receipt.headers.attachments));
        self.warn_of_closed_refs([(&*receipt.id, &mut receipt.warnings)]);
        Ok(receipt)
    }

    /// How far the task `id` has come. An outcome says that best, since its worker may have moved on to other work.
    fn former_work(&self, agent: &str, id: &str) -> Result<Option<Work>> {
        let (worker, reported) = self.store.read(|tx| {
            let chain = Chain::load(tx, agent, id)?;
            let has_reply = tx
                .tasks()
                .get(chain.latest.seq)?
                .and_then(|task| task.reply)
                .is_some();
            Ok((
                chain.worker(tx)?.filter(|_| !has_reply),
                chain.reported_work(tx)?,
            ))
        })?;
        Ok(worker.and_then(|worker| self.work_of(&worker)).or(reported))
    }
}
