//! Showing one message with its read receipts, or one thread.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        copy::{DeliveryStatus, Folder, RecipientCopy},
        error::{Error, Result},
        message::{Envelope, Message, Stamped},
    },
    mailbox::{Mailbox, tasks::result::TaskResult},
    store::Tx,
};

#[derive(Deserialize, JsonSchema)]
pub struct ShowRequest {
    /// Its id
    pub id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Shown {
    #[serde(flatten)]
    pub message: Message,
    #[serde(flatten)]
    pub result: TaskResult,
    pub receipts: Vec<ReadReceipt>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadReceipt {
    pub agent: String,
    pub status: DeliveryStatus,
    pub read_at: Option<String>,
    pub acked_at: Option<String>,
    /// Why the copy was last released or failed.
    #[serde(skip)]
    pub reason: Option<String>,
}

impl Shown {
    pub(in crate::mailbox) fn load(tx: &Tx, found: &Envelope) -> Result<Self> {
        let copies = if found.is_broadcast() {
            let mut copies = tx.copies().of_message(found.seq)?;
            copies.retain(|copy| copy.state.folder != Folder::Sent && copy.state.is_seen());
            copies
        } else {
            vec![tx.copies().get(found.seq, &found.to)?]
        };
        let receipt = |RecipientCopy {
                           seq,
                           agent,
                           state,
                           reason,
                           ..
                       }| {
            let Stamped {
                read_at, acked_at, ..
            } = tx.stamped(seq, &agent)?;
            let (read_at, acked_at) = if state.is_kept_back() {
                (None, None)
            } else {
                (read_at, acked_at)
            };
            let reason = reason.filter(|_| !state.acked);
            Ok(ReadReceipt {
                agent,
                status: state.status(),
                read_at,
                acked_at,
                reason,
            })
        };
        let receipts = copies.into_iter().map(receipt).collect::<Result<_>>()?;
        Ok(Self {
            message: tx.message(found.seq)?,
            result: TaskResult::of(tx, found)?,
            receipts,
        })
    }
}

impl Mailbox {
    pub fn show(&self, id: &str) -> Result<Shown> {
        self.store.read(|tx| Shown::load(tx, &tx.get(id)?))
    }

    pub fn thread(&self, id: &str) -> Result<Vec<Message>> {
        self.store.read(|tx| match tx.thread(id)? {
            none if none.is_empty() => Err(Error::no_message(id)),
            thread => {
                let messages = thread.into_iter().map(|seq| tx.message(seq));
                let mut messages = messages.collect::<Result<Vec<_>>>()?;
                messages.retain(|message| !message.is_waiting());
                Ok(messages)
            }
        })
    }
}
