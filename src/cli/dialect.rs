//! The Python tool's words (`sender`, `recipient`, `created`, `message_ids`, refs as JSON text), which the seven
//! original commands keep. Nothing else speaks them.
//!
//! Each type lists the Python tool's keys in its order. The keys that came later follow under their own names.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::message::{Envelope, Message, Stamped, usual_kind},
    mailbox::messages::{ack::Acked, send::Receipt},
    process::keys::{OtherKeys, Reworded},
};

/// A message of `read`.
#[derive(Serialize, JsonSchema)]
pub struct MessageRow<'a> {
    id: &'a str,
    sender: &'a str,
    recipient: &'a str,
    subject: &'a str,
    body: &'a str,
    refs: Option<&'a str>,
    reply_to: Option<&'a str>,
    r#type: &'a str,
    created: &'a str,
    read_at: Option<&'a str>,
    acked_at: Option<&'a str>,
    #[serde(flatten)]
    later: OtherKeys<&'a Message>,
}

impl Reworded for Message {
    const KEYS: &'static [&'static str] = &[
        "id", "from", "to", "subject", "body", "refs", "refsRaw", "replyTo", "date",
    ];
}

impl<'a> MessageRow<'a> {
    pub fn new(stamped: &'a Stamped) -> Self {
        let message = &stamped.message;
        Self {
            id: &message.id,
            sender: &message.from,
            recipient: &message.to,
            subject: &message.subject,
            body: &message.body,
            refs: message.refs.as_deref(),
            reply_to: message.reply_to.as_deref(),
            r#type: &message.kind,
            created: &message.date,
            read_at: stamped.read_at.as_deref(),
            acked_at: stamped.acked_at.as_deref(),
            later: OtherKeys(message),
        }
    }
}

/// A message of `cleanup --dry-run`.
#[derive(Serialize, JsonSchema)]
pub struct BriefRow<'a> {
    id: &'a str,
    sender: &'a str,
    subject: &'a str,
}

impl<'a> BriefRow<'a> {
    pub fn new(envelope: &'a Envelope) -> Self {
        Self {
            id: &envelope.id,
            sender: &envelope.from,
            subject: &envelope.subject,
        }
    }
}

/// A message of `watch`.
#[derive(Serialize, JsonSchema)]
pub struct EnvelopeRow<'a> {
    #[serde(flatten)]
    brief: BriefRow<'a>,
    r#type: &'a str,
    created: &'a str,
    #[serde(flatten)]
    later: OtherKeys<&'a Envelope>,
}

impl Reworded for Envelope {
    const KEYS: &'static [&'static str] = &["id", "from", "to", "subject", "date"];
}

impl<'a> EnvelopeRow<'a> {
    pub fn new(envelope: &'a Envelope) -> Self {
        Self {
            brief: BriefRow::new(envelope),
            r#type: &envelope.kind,
            created: &envelope.date,
            later: OtherKeys(envelope),
        }
    }
}

/// A receipt of `send`. Its warnings are shown together with those of the other receipts.
#[derive(Serialize, JsonSchema)]
pub struct ReceiptRow<'a> {
    id: &'a str,
    sender: &'a str,
    recipient: &'a str,
    subject: &'a str,
    r#type: &'a str,
    created: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    acked: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    duplicate: bool,
    #[serde(flatten)]
    later: OtherKeys<&'a Receipt>,
}

impl Reworded for Receipt {
    const KEYS: &'static [&'static str] = &[
        "id",
        "from",
        "to",
        "subject",
        "date",
        "acked",
        "duplicate",
        "warnings",
    ];
}

impl<'a> ReceiptRow<'a> {
    pub fn new(receipt: &'a Receipt) -> Self {
        Self {
            id: &receipt.id,
            sender: &receipt.from,
            recipient: &receipt.to,
            subject: &receipt.subject,
            r#type: usual_kind(&receipt.to),
            created: &receipt.date,
            acked: receipt.acked.as_deref(),
            duplicate: receipt.duplicate,
            later: OtherKeys(receipt),
        }
    }
}

/// The messages that a command has changed. `archive`, `delete` and `retry` list them as `ack` does.
#[derive(Serialize, JsonSchema)]
pub struct Ids<'a> {
    count: usize,
    message_ids: &'a [String],
}

impl<'a> Ids<'a> {
    pub fn new(ids: &'a [String]) -> Self {
        Self {
            count: ids.len(),
            message_ids: ids,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct AckedIds<'a> {
    acked_at: &'a str,
    #[serde(flatten)]
    ids: Ids<'a>,
}

impl<'a> AckedIds<'a> {
    pub fn new(acked: &'a Acked) -> Self {
        Self {
            acked_at: &acked.acked_at,
            ids: Ids::new(&acked.ids),
        }
    }
}
