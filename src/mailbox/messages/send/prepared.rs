//! One draft on its way into the mailbox.

use super::{Receipt, warnings};
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        copy::{CopyEvent, Stamps},
        draft::{Checked, Draft, inherited_subject},
        error::{Error, Result},
        message::{Envelope, Headers, Message, usual_kind},
        plan::{Prerequisite, ReassignedFrom},
        refs,
        task::{Priority, Task, TaskState},
        task_progress::TaskEvent,
        text::clip,
        time::parse_span,
        work::{PassedCheck, Work},
    },
    mailbox::{
        delivery::lease::Held,
        messages::ack::check_free,
        team::{brake::brake_warning, reservations::end_reservations_if_left},
    },
    platform::{
        local_time::{parse_due, stamp},
        refs::resolve_refs,
        snapshot::{Snapshot, SnapshotReader},
    },
    store::Tx,
};

/// A longer chain of handlers is treated as a loop that would never end.
const MAX_HOPS: u32 = 16;
/// Each copy of a list names the other recipients, so without a limit a list would cost the square of its length.
const MAX_ALSO_TO: usize = 50;

/// A draft with all that can be known before taking the lock.
pub(in crate::mailbox) struct Prepared {
    pub(super) draft: Draft,
    pub(super) checked: Checked,
    refs: Option<String>,
    /// Whether any of the refs names a machine.
    has_remote_refs: bool,
    snapshots: Vec<Snapshot>,
    /// The message replied to, once it has been looked up.
    pub(super) original: Option<Envelope>,
    pub(super) headers: Headers,
    /// The handler that this reply must not go to.
    pub(super) excluded: Option<String>,
    /// Of a task that is being reassigned.
    pub(super) former_recipient: Option<String>,
    /// What such a task was still waiting for.
    pub(super) still_awaited: Vec<Prerequisite>,
    /// Among whom `any` is to choose once the task has waited.
    pub(super) choice: Vec<String>,
    pub(super) withheld: Option<String>,
    pub(super) problems: Vec<Error>,
    /// Problems with refs and attachments are kept apart, because they do not stop a retry.
    ref_problems: Vec<Error>,
}

impl Prepared {
    pub fn new(mut draft: Draft, files: &mut SnapshotReader) -> Self {
        let mut problems = Vec::new();
        let mut ref_problems = Vec::new();
        let checked = draft.check(&mut problems);
        problems.append(&mut draft.given.problems);
        let mut paths = resolve_refs(&draft, &mut ref_problems);
        let snapshots = files.read(&draft.attach, draft.cwd.as_deref(), &mut ref_problems);
        // The store puts the path of its own copy in the place of each.
        snapshots
            .iter()
            .for_each(|snapshot| paths.get_or_insert_default().push(snapshot.path.clone()));
        let attachments = snapshots
            .iter()
            .map(|snapshot| snapshot.attachment.clone())
            .collect();
        Self {
            refs: paths.as_deref().map(refs::encode),
            has_remote_refs: paths
                .iter()
                .flatten()
                .any(|path| refs::remote(path).is_some()),
            snapshots,
            headers: Headers {
                priority: checked.priority,
                reply_all: draft.reply_all,
                attachments,
                ..Headers::default()
            },
            draft,
            checked,
            original: None,
            excluded: None,
            former_recipient: None,
            still_awaited: Vec::new(),
            choice: Vec::new(),
            withheld: None,
            problems,
            ref_problems,
        }
    }

    /// Takes over the refs and attachments of `task` as they are stored, since their files may have moved.
    pub fn resend(&mut self, task: &Message) {
        self.refs = task.refs.clone();
        self.former_recipient = Some(task.to.clone());
        self.headers.attachments = task.headers.attachments.clone();
        self.draft.check = task.check().map(Into::into);
    }

    /// Puts on an outcome where the code stands, and the check that it has passed.
    pub fn attest(&mut self, work: Option<Work>, checked: Option<PassedCheck>) {
        self.headers.work = work;
        self.headers.checked = checked;
    }

    /// Reports the problems that `commit` would, and changes nothing.
    pub fn vet(&mut self, tx: &Tx) -> Result<()> {
        self.resolve(tx)?;
        self.verdict()
    }

    /// Takes the place of `latest` in a plan. It is the last task that was made from the one that is sent again.
    pub fn take_over(&mut self, latest: &Envelope, from: ReassignedFrom) {
        let after = latest.headers.after.clone();
        match latest.is_unreleased() {
            true => self.still_awaited = after,
            false => self.headers.after = after,
        }
        self.headers.follows = latest.headers.follows.clone();
        self.headers.reassigned_from = Some(from);
    }

    pub(super) fn sender(&self) -> &str {
        self.checked.from.as_deref().unwrap_or_default()
    }

    /// Whether the draft is the reply that completes a delivery or finishes a task.
    pub(super) fn settles_original(&self) -> bool {
        self.draft.complete.is_some() || self.draft.outcome.is_some()
    }

    pub fn is_invalid(&self) -> bool {
        let may_be_retry = self.draft.key.is_some() || self.settles_original();
        !(self.problems.is_empty() && (may_be_retry || self.ref_problems.is_empty()))
    }

    pub fn verdict(&mut self) -> Result<()> {
        Error::all(
            self.problems
                .drain(..)
                .chain(self.ref_problems.drain(..))
                .collect(),
        )
    }

    /// Sends the draft, unless it is a retry, and completes the delivery that it answers.
    pub fn commit(&mut self, tx: &Tx) -> Result<Vec<Receipt>> {
        let Some(token) = self.draft.complete.clone() else {
            return self.once_per_key(tx);
        };
        if let Some(receipts) = tx.receipts().of_token(&token)? {
            return self.duplicates(tx, receipts);
        }
        let held = Held::find(tx, &token)?;
        held.check_in_progress()?;
        let message = tx.message(held.message.seq)?;
        let holder = &held.copy.agent;
        if let Some(from) = self.draft.from.as_ref().filter(|from| *from != holder) {
            return Err(Error::NotHolder {
                agent: from.clone(),
                token,
                holder: holder.clone(),
            });
        }
        if let Some(given) = self
            .draft
            .reply_to
            .clone()
            .filter(|id| !message.id.to_lowercase().starts_with(&id.to_lowercase()))
        {
            return Err(BadInput::TokenOfOtherMessage {
                token,
                id: message.id.clone(),
                given,
            }
            .into());
        }
        self.checked.from = Some(Address::parse(holder)?);
        // The reply comes first, so that a task takes its outcome from it and needs no notice.
        let mut receipts = if self.follow_on(&message) {
            self.once_per_key(tx)?
        } else {
            Vec::new()
        };
        held.complete()?;
        receipts
            .iter_mut()
            .for_each(|receipt| receipt.acked = Some(message.id.clone()));
        if !receipts.is_empty() {
            tx.receipts()
                .keep_for_token(&token, &without_text(&receipts))?;
        }
        Ok(receipts)
    }

    /// Makes the draft the answer to a claimed message. Gives false if it is not to be sent at all.
    fn follow_on(&mut self, message: &Message) -> bool {
        if message.headers.notice.is_some() && self.draft.to.is_none() {
            self.withheld =
                Some("it answers a notice, and nobody reads the postmaster's mail.".into());
            return false;
        }
        if self.draft.from_handler && message.from_handler {
            let hops = message.headers.hops.unwrap_or(1).saturating_add(1);
            if hops > MAX_HOPS {
                self.withheld = Some(format!(
                    "handlers have passed it on for {MAX_HOPS} hops, which is the limit, so they may form a ring."
                ));
                return false;
            }
            self.headers.hops = Some(hops);
            // The result of a task must reach its sender. The limit on hops still ends a loop of tasks.
            self.excluded = Some(message.from.clone()).filter(|_| {
                !message.is_open_task() || self.draft.to.is_some() || self.draft.reply_all
            });
        }
        self.original = Some(message.envelope.clone());
        // The original's id is part of what a key identifies, because the same words in answer to another
        // task are another message.
        self.draft.reply_to = Some(message.id.clone());
        self.draft.outcome = message.is_open_task().then_some(TaskState::Done);
        true
    }

    fn once_per_key(&mut self, tx: &Tx) -> Result<Vec<Receipt>> {
        let Some(key) = self.draft.key.clone() else {
            return self.store(tx);
        };
        // A retry may spell the id in full, or by its start.
        self.draft.reply_to = self
            .draft
            .reply_to
            .as_deref()
            .map(|id| tx.whole_id(id))
            .transpose()?;
        let from = self.sender().to_owned();
        let digest = self.draft.digest();
        match tx.receipts().of_key(&from, &key)? {
            Some((first, receipts)) if first == digest => self.duplicates(tx, receipts),
            Some(_) => Err(Error::Replay {
                sender: from,
                key: clip(&key).into(),
            }),
            None => {
                let receipts = self.store(tx)?;
                tx.receipts()
                    .keep_for_key(&from, &key, &digest, &without_text(&receipts))?;
                Ok(receipts)
            }
        }
    }

    fn store(&mut self, tx: &Tx) -> Result<Vec<Receipt>> {
        let recipients = self.resolve(tx)?;
        let bytes = self.refs.as_ref().map_or(0, String::len);
        if bytes * recipients.len() > refs::MAX_STORED_BYTES {
            self.problems.push(
                BadInput::RefsTooLarge {
                    bytes,
                    recipients: recipients.len(),
                }
                .into(),
            );
        }
        self.verdict()?;
        let mut first_warnings = Vec::new();
        let acked = self.acknowledge_original(tx, &mut first_warnings)?;
        let due = self
            .draft
            .due
            .as_deref()
            .map(|due| parse_due(due, tx.now))
            .transpose()?;
        if let Some(past) = due.filter(|due| *due < tx.now) {
            first_warnings.push(format!(
                "The task was due at {}, so it is late already.",
                stamp(past)
            ));
        }
        let mut task = self.draft.task.then(|| Task {
            state: TaskState::Pending,
            due: due.map(stamp),
            check: self.draft.check.clone(),
            ..Task::default()
        });
        if let Some(task) = &mut task {
            self.place_in_plan(tx, task);
        }
        self.headers.task = task;
        let followed = self.followed_task(tx)?;
        first_warnings.extend(self.plan_warnings(tx, followed.as_deref())?);
        self.headers.follows = followed.or(self.headers.follows.take());

        let from = self.sender();
        let answered = self.original.as_ref().filter(|original| {
            original.is_open_task() && original.to == from && !self.settles_original()
        });
        first_warnings.extend(
            answered.map(|task| format!("Task {} stays open until you finish it.", task.id)),
        );
        // Sending brings back an agent that was gone, but not the reservations that ended then.
        end_reservations_if_left(tx, from)?;
        // A handler may finish after its consumer has been stopped, and the person may reassign in the sender's place.
        if !self.settles_original() && self.former_recipient.is_none() {
            tx.agents().note_sent(from, tx.now_ms())?;
        }
        first_warnings.extend(tx.agents().get(from)?.retired.map(|_| {
            format!(
                "{from} is retired, so a reply will be refused. Reading its mail brings it back."
            )
        }));

        if !recipients.is_empty() {
            self.store_refs(tx)?;
        }
        let mut receipts = Vec::new();
        let mut hints = 0;
        let date = stamp(tx.now);
        let is_due_by_span = self.draft.due.as_deref().and_then(parse_span).is_some();
        for to in &recipients {
            let mut warnings = std::mem::take(&mut first_warnings);
            if self.choice.is_empty() {
                warnings.extend(warnings::about_recipient(
                    tx,
                    self.sender(),
                    to,
                    &mut hints,
                )?);
                warnings.extend(super::reach::about_machine(tx, to, tx.now_ms())?);
            }
            let mut message = self.copy_for(to, &recipients, &date);
            message.envelope.seq = tx.insert(&message)?;
            if !message.is_waiting() {
                tx.ring_after_commit(to);
                if is_due_by_span {
                    tx.tasks().apply(message.seq, TaskEvent::DueBySpan)?;
                }
                warnings.extend(brake_warning(tx, &message)?);
            }
            warnings.extend(self.follow_unrelayed(tx, &message)?);
            receipts.push(Receipt {
                warnings,
                acked: acked.clone(),
                ..Receipt::of(message.envelope)
            });
        }
        Ok(receipts)
    }

    /// Stores the attachments' content, and makes a plain path of each ref that names this machine.
    fn store_refs(&mut self, tx: &Tx) -> Result<()> {
        self.snapshots.iter().try_for_each(|snapshot| {
            tx.attachments()
                .put_content(&snapshot.attachment.sha256, &snapshot.content)
        })?;
        tx.write_files_after_commit(&self.headers.attachments);
        if self.has_remote_refs
            && let Some(here) = tx.machine()
        {
            let (paths, _) = refs::decode(self.refs.as_deref());
            let paths: Vec<_> = paths
                .iter()
                .map(|path| refs::respell(path, &here, &here))
                .collect();
            self.refs = Some(refs::encode(&paths));
        }
        Ok(())
    }

    /// Gives the original's id if this reply has acknowledged it.
    fn acknowledge_original(&self, tx: &Tx, warnings: &mut Vec<String>) -> Result<Option<String>> {
        let from = self.sender();
        let original = self
            .original
            .as_ref()
            .filter(|original| original.is_for(from) && self.draft.ack != Some(false));
        let Some(original) = original else {
            return Ok(None);
        };
        let id = &original.id;
        if self.settles_original() {
            return Ok(Some(id.clone()));
        }
        let copy = tx.copies().get(original.seq, from)?;
        if let Some(home) = tx.homes().elsewhere(from)? {
            warnings.push(format!(
                "The reply was sent, but {id} was not acknowledged: {from}'s home is {home}."
            ));
        } else if original.is_open_task() && copy.state.is_in_flight() {
            // "On it" must leave the delivery alone, so that the task comes back if its consumer dies.
        } else if check_free(id, &copy, tx.now).is_ok() {
            tx.act_as(from)?
                .apply(original, CopyEvent::Mark(Stamps::BOTH))?;
            return Ok(Some(id.clone()));
        } else {
            warnings.push(format!(
                "The reply was sent, but {id} was not acknowledged, because a consumer holds it. If that is you, \
                 finish with `agent-mail complete TOKEN`."
            ));
        }
        Ok(None)
    }

    fn copy_for(&self, to: &str, recipients: &[String], date: &str) -> Message {
        let Self {
            draft, original, ..
        } = self;
        let inherited = || {
            original
                .as_ref()
                .map(|original| inherited_subject(&original.subject))
        };
        let outcome = draft
            .outcome
            .filter(|_| original.as_ref().is_some_and(|task| task.from == to));
        let headers = Headers {
            outcome,
            // The sender of a task must wake for its outcome.
            priority: match self.headers.priority {
                Priority::Fyi if outcome.is_some() => Priority::Normal,
                priority => priority,
            },
            also_to: recipients
                .iter()
                .filter(|other| *other != to)
                .take(MAX_ALSO_TO)
                .cloned()
                .collect(),
            also_to_more: recipients
                .len()
                .checked_sub(MAX_ALSO_TO + 1)
                .filter(|more| *more > 0),
            ..self.headers.clone()
        };
        Message {
            envelope: Envelope {
                id: uuid::Uuid::new_v4().to_string(),
                from: self.sender().into(),
                to: to.into(),
                subject: draft.subject.clone().or_else(inherited).unwrap_or_default(),
                date: date.into(),
                kind: usual_kind(to).into(),
                headers,
                ..Envelope::default()
            },
            body: draft.body.clone().unwrap_or_default(),
            refs: self.refs.clone(),
            reply_to: original.as_ref().map(|original| original.id.clone()),
            from_handler: draft.from_handler,
        }
    }

    /// The first answer to a send that is being repeated, with the text that `without_text` has left out.
    fn duplicates(&self, tx: &Tx, receipts: Vec<Receipt>) -> Result<Vec<Receipt>> {
        tx.force_sync()?;
        let restore = |mut receipt: Receipt| {
            (receipt.subject, receipt.headers.attachments) = match tx.find(&receipt.id)? {
                Some(sent) => (sent.subject, sent.headers.attachments),
                None => (self.draft.subject.clone().unwrap_or_default(), Vec::new()),
            };
            Ok(Receipt {
                duplicate: true,
                ..receipt
            })
        };
        receipts.into_iter().map(restore).collect()
    }
}

/// Receipts as they are kept for a retry. They outlive their message, so they hold none of its words.
fn without_text(receipts: &[Receipt]) -> Vec<Receipt> {
    let mut receipts = receipts.to_vec();
    for receipt in &mut receipts {
        receipt.subject.clear();
        receipt.headers.attachments.clear();
    }
    receipts
}
