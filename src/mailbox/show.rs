//! One message with its receipts, and one conversation.

use serde::Serialize;

use super::Mailbox;
use crate::{
    mail::{
        error::{Error, Result},
        message::Message,
    },
    store::copies::Copy,
};

#[derive(Serialize)]
pub struct Shown {
    #[serde(flatten)]
    pub message: Message,
    pub receipts: Vec<ReadReceipt>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadReceipt {
    pub agent: String,
    pub status: &'static str,
    pub read_at: Option<String>,
    pub acked_at: Option<String>,
}

impl Mailbox {
    pub fn show(&self, id: &str) -> Result<Shown> {
        self.store.read(|tx| {
            let found = tx.get(id)?;
            let copies = if found.is_broadcast() {
                tx.touched_copies(found.seq)?
            } else {
                vec![tx.copy(found.seq, &found.to)?]
            };
            let receipt = |Copy { seq, agent, state, .. }| {
                let theirs = tx.message(seq, &agent)?;
                Ok(ReadReceipt {
                    agent,
                    status: state.status(),
                    read_at: theirs.read_at,
                    acked_at: theirs.acked_at,
                })
            };
            let receipts = copies.into_iter().map(receipt).collect::<Result<_>>()?;
            Ok(Shown { message: tx.message(found.seq, &found.to)?.into(), receipts })
        })
    }

    pub fn thread(&self, id: &str) -> Result<Vec<Message>> {
        self.store.read(|tx| match tx.thread(id)? {
            none if none.is_empty() => Err(Error::no_message(id)),
            thread => thread.into_iter().map(|seq| Ok(tx.message(seq, "")?.into())).collect(),
        })
    }
}
