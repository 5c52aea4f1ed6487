//! Sending a question and waiting for its reply, or waiting for the outcome of a task that exists.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::send::Receipt;
use crate::{
    mail::{
        address::{Address, EVERYONE},
        bad_input::BadInput,
        copy::{CopyEvent, Stamps, State},
        draft::Draft,
        error::Result,
        message::{Envelope, Message, Seq},
        task::{Notice, TaskState},
        task_error::TaskError,
        task_progress::TaskProgress,
        terms::Call,
    },
    mailbox::{
        Mailbox,
        team::turn_mail,
        wait::{Check, WaitCondition},
    },
    store::{
        Tx,
        inbox::{Only, Page},
    },
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

impl Mailbox {
    pub fn ask(&self, mut draft: Draft) -> Result<Receipt> {
        if draft.is_for_many() || draft.recipients() == [EVERYONE] {
            let instead = "To reach several, use send and then watch.";
            draft.given.problems.push(
                BadInput::OneRecipient {
                    operation: "ask",
                    instead,
                }
                .into(),
            );
        }
        let retry = draft
            .from
            .clone()
            .zip(draft.key.clone())
            .map(|(from, key)| (from, key, draft.digest()));
        draft.given.must_be_sent = true;
        match (self.send(vec![draft]), retry) {
            // A rerun only resumes the wait, so it can go on while another process holds the lock.
            (Err(busy), Some((from, key, digest))) if busy.retryable() => {
                let first = self
                    .store
                    .read(|tx| tx.receipts().of_key::<Vec<Receipt>>(&from, &key))?;
                let receipt = first
                    .filter(|(first, _)| *first == digest)
                    .and_then(|(_, mut sent)| sent.pop());
                receipt
                    .map(|receipt| Receipt {
                        duplicate: true,
                        ..receipt
                    })
                    .ok_or(busy)
            }
            (sent, _) => sent?.receipts.pop().ok_or(
                BadInput::AskWithheld {
                    why: "no message was sent.".into(),
                }
                .into(),
            ),
        }
    }

    /// The wait for the outcome of the task `id`, or of the one that has taken its place.
    ///
    /// Mail that has been read wakes nobody. So the wait marks what it finds only if the `caller` is the task's sender, or
    /// is not known and the sender is no conversation.
    pub fn outcome(&self, id: &str, caller: Option<&str>) -> Result<Reply> {
        self.store.read(|tx| {
            let Envelope {
                id, from, headers, ..
            } = tx.get(id)?;
            if headers.task.is_none() {
                let instead = Call::new("show").argument("id", id.as_str()).into();
                return Err(TaskError::NotATask { id, instead }.into());
            }
            let is_sender = match caller {
                Some(caller) => caller == from,
                None => !tx.sessions().has_conversed(&from)?,
            };
            Ok(Reply {
                follows_reassignments: true,
                marks_read: is_sender,
                ..Reply::to(id, Address::parse(&from)?, true)
            })
        })
    }

    /// What a wait for `id` reports when its time has run out. The question has been sent, so this does not fail.
    pub fn unanswered(&self, id: &str, follows_reassignments: bool) -> Ending {
        let latest = |tx: &Tx| match follows_reassignments {
            true => tx.find(&latest_id(tx, &tx.whole_id(id)?)?),
            false => tx.find(id),
        };
        let message = self.store.read(latest).ok().flatten();
        Ending {
            state: message.as_ref().and_then(Envelope::task_state),
            id: message.map_or(id.into(), |message| message.id),
            reply: None,
            notice: None,
        }
    }
}

/// The id of the task that has taken the place of the task `id`, or else `id` itself.
fn latest_id(tx: &Tx, id: &str) -> Result<String> {
    let ended = tx.tasks().find(id)?.filter(|task| !task.state.is_open());
    let latest = ended.map_or(Ok(None), |task| tx.tasks().standing_for(&task).map(Some))?;
    Ok(latest.map_or(id.into(), |task| task.id))
}

/// What has ended the wait of an `ask`.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Ending {
    /// Of the question or the task. `outcome` gives that of the last task in a chain of reassignments.
    pub id: String,
    /// For a task: the message with its outcome, a `gone` or `stranded` notice, or an urgent question. A cancelled task has none.
    pub reply: Option<Message>,
    /// The task's state, if the question was a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<TaskState>,
    /// Set if the reply is the mailbox's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<Notice>,
}

/// The first reply to the message `id` that is addressed to its sender, or if it is a task, its outcome.
/// Finding a message marks it read.
pub struct Reply {
    asker: Address,
    id: String,
    is_task: bool,
    follows_reassignments: bool,
    marks_read: bool,
    /// The last message at the first check. A rerun is not ended by an earlier message that has been read.
    start: Option<Seq>,
    /// What has arrived while the mailbox has been too busy to mark it read.
    unmarked: Option<Ending>,
}

impl Reply {
    pub fn to(id: String, asker: Address, is_task: bool) -> Self {
        Self {
            asker,
            id,
            is_task,
            follows_reassignments: false,
            marks_read: true,
            start: None,
            unmarked: None,
        }
    }

    /// What the wait reports when its time has run out.
    pub fn unanswered(&self, mailbox: &Mailbox) -> Ending {
        mailbox.unanswered(&self.id, self.follows_reassignments)
    }

    fn first_reply(&self, tx: &Tx) -> Result<Option<Ending>> {
        let reply = tx
            .first_reply(&self.id, &self.asker)?
            .map(|seq| tx.message(seq))
            .transpose()?;
        Ok(reply.map(|reply| Ending {
            id: self.id.clone(),
            reply: Some(reply),
            state: None,
            notice: None,
        }))
    }

    fn outcome(&self, tx: &Tx, start: Seq) -> Result<Option<Ending>> {
        let task = tx
            .find(&self.id)?
            .map_or(Ok(None), |message| tx.tasks().get(message.seq))?;
        let mut replies = tx.replies(&self.id)?;
        // The task follows a conversation that takes another address.
        let sender = task.as_ref().map_or(&*self.asker, |task| &task.sender);
        replies.retain(|reply| reply.to == sender || reply.to == *self.asker);
        let ending = |reply: Option<Message>, state| {
            Some(Ending {
                id: self.id.clone(),
                notice: reply.as_ref().and_then(|message| message.headers.notice),
                reply,
                state: Some(state),
            })
        };
        let told = replies
            .iter()
            .rev()
            .find_map(|reply| match reply.headers.notice {
                Some(Notice::Done) => Some((reply, TaskState::Done)),
                Some(Notice::Failed) => Some((reply, TaskState::Failed)),
                _ => reply.headers.outcome.map(|outcome| (reply, outcome)),
            });
        let Some(task) = task else {
            return Ok(told.and_then(|(reply, state)| ending(Some(reply.clone()), state)));
        };
        if !task.state.is_open() {
            let reply = told
                .filter(|(_, state)| *state == task.state)
                .map(|(reply, _)| reply.clone());
            return Ok(if task.untold_outcome().is_some() {
                None
            } else {
                ending(reply, task.state)
            });
        }
        let obstacle = match task.told.stranded {
            true => Notice::Stranded,
            false => Notice::Gone,
        };
        replies.retain(|reply| reply.headers.notice == Some(obstacle));
        if task.state != TaskState::Waiting {
            replies.extend(self.urgent_questions(tx, &task)?);
        }
        for reply in replies {
            if reply.seq > start || tx.copies().get(reply.seq, &reply.to)?.state.is_unread() {
                return Ok(ending(Some(reply), task.state));
            }
        }
        Ok(None)
    }

    /// The recipient's urgent messages since the task, other than broadcasts and those in another thread.
    fn urgent_questions(&self, tx: &Tx, task: &TaskProgress) -> Result<Vec<Message>> {
        if !tx.may_have_urgent(&self.asker)? {
            return Ok(Vec::new());
        }
        let page = Page {
            only: Only::Urgent,
            from: Some(&task.recipient),
            after: task.seq,
            ..Page::oldest(i64::MAX)
        };
        let page = tx.page(&tx.inbox(&self.asker)?, &State::is_unacked, &page)?;
        let mut found: Vec<_> = page
            .into_iter()
            .map(|(seq, _)| tx.message(seq))
            .collect::<Result<_>>()?;
        found.retain(|message| !message.is_broadcast());
        if found.iter().any(|message| message.reply_to.is_some()) {
            let thread = tx.thread(&task.id)?;
            found.retain(|message| message.reply_to.is_none() || thread.contains(&message.seq));
        }
        Ok(found)
    }
}

impl WaitCondition for Reply {
    type Found = Ending;

    /// An agent that waits for one reply does not notice other mail.
    fn is_watch(&self) -> bool {
        false
    }

    fn agent(&self) -> &Address {
        &self.asker
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Ending>> {
        if self.is_task && self.start.is_none() {
            self.start = Some(mailbox.store.read(|tx| tx.last_seq())?);
        }
        let found = mailbox.store.read(|tx| {
            if self.follows_reassignments {
                self.id = latest_id(tx, &self.id)?;
            }
            self.start
                .map_or_else(|| self.first_reply(tx), |start| self.outcome(tx, start))
        })?;
        let Some(ending) = found else {
            return Ok(Check::Nothing(None));
        };
        self.unmarked = Some(ending.clone());
        let asker = &self.asker;
        let is_to_mark = |tx: &Tx, reply: &Message| {
            Ok(tx.homes().elsewhere(asker)?.is_none()
                && reply.is_for(asker)
                && tx.copies().get(reply.seq, asker)?.state.is_unread())
        };
        if self.marks_read
            && let Some(reply) = &ending.reply
            && mailbox.store.read(|tx| is_to_mark(tx, reply))?
        {
            mailbox.change(|tx| {
                if !is_to_mark(tx, reply)? {
                    return Ok(());
                }
                tx.act_as(asker)?
                    .apply(reply, CopyEvent::Mark(Stamps::READ))?;
                let caller = mailbox.origin.borrow().conversation(tx, asker)?;
                match caller.filter(|caller| reply.only_informs() && caller.room_in_turn() > 0) {
                    Some(caller) => turn_mail::note_read(tx, &caller.id, &[reply.seq]),
                    None => Ok(()),
                }
            })?;
        }
        Ok(Check::Found(ending))
    }

    fn found_while_busy(&mut self) -> Option<Ending> {
        self.unmarked.take()
    }
}
