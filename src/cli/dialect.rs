//! The Python tool's words (`sender`, `recipient`, `created`, refs as JSON text), which the seven
//! original commands keep. Nothing else speaks them.

use serde_json::{Value, json};

use super::spec::Args;
use crate::{
    cli::error::CliError,
    mail::{
        error::Result,
        message::{Envelope, Headers, Stamped, usual_kind},
        terms::Shell,
    },
    mailbox::messages::{next::NextSteps, send::Receipt},
    process::{
        output::{snake, without_empty},
        render,
    },
};

pub const MESSAGE_FIELDS: &[&str] = &[
    "id",
    "sender",
    "recipient",
    "subject",
    "body",
    "refs",
    "reply_to",
    "type",
    "created",
    "read_at",
    "acked_at",
];

pub const OCCASIONAL_FIELDS: &[&str] = &[
    "origin",
    "task",
    "outcome",
    "notice",
    "priority",
    "also_to",
    "attachments",
];

/// Headers came after the Python tool, so they keep their own names.
fn with_headers(mut row: Value, headers: &Headers) -> Value {
    if let (Some(row), Value::Object(headers)) = (row.as_object_mut(), snake(headers)) {
        row.extend(headers);
    }
    row
}

pub fn message(
    Stamped {
        message,
        read_at,
        acked_at,
    }: &Stamped,
) -> Value {
    let Envelope {
        id,
        from,
        to,
        subject,
        date,
        kind,
        origin,
        headers,
        ..
    } = &message.envelope;
    let message = json!({
        "id": id, "sender": from, "recipient": to, "subject": subject, "body": message.body,
        "refs": message.refs, "reply_to": message.reply_to, "type": kind, "created": date,
        "read_at": read_at, "acked_at": acked_at, "origin": origin,
    });
    with_headers(without_empty(message, &["origin"]), headers)
}

pub fn envelope(
    Envelope {
        id,
        from,
        subject,
        date,
        kind,
        origin,
        headers,
        ..
    }: &Envelope,
) -> Value {
    let envelope = json!({ "id": id, "sender": from, "subject": subject, "type": kind, "created": date, "origin": origin });
    with_headers(without_empty(envelope, &["origin"]), headers)
}

pub fn example(
    Envelope {
        id, from, subject, ..
    }: &Envelope,
) -> Value {
    json!({ "id": id, "sender": from, "subject": subject })
}

pub fn receipt(
    Receipt {
        id,
        from,
        to,
        subject,
        date,
        acked,
        duplicate,
        headers,
        ..
    }: &Receipt,
) -> Value {
    let kind = usual_kind(to);
    let receipt = json!({
        "id": id, "sender": from, "recipient": to, "subject": subject, "type": kind, "created": date,
        "acked": acked, "duplicate": duplicate,
    });
    with_headers(without_empty(receipt, &["acked", "duplicate"]), headers)
}

/// Ends `answer` with `reachable` and `next`.
pub fn with_next_steps(answer: Value, agent: &str, next_steps: &NextSteps) -> Value {
    render::with_next_steps(answer, agent, next_steps, &Shell)
}

/// The keys that `--fields` keeps, in the order asked for.
pub struct Fields(Vec<String>);

impl Fields {
    /// The `occasional` fields are valid too, but most rows lack them, so `describe` omits them.
    pub fn parse(args: &Args, valid: &'static [&'static str], occasional: &[&str]) -> Result<Self> {
        let given = args.text("fields").unwrap_or_default();
        let names: Vec<_> = given
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect();
        let unknown: Vec<_> = names
            .iter()
            .filter(|name| !valid.contains(name) && !occasional.contains(name))
            .copied()
            .collect();
        if !unknown.is_empty() {
            return Err(CliError::UnknownFields {
                unknown: unknown.into_iter().map(Into::into).collect(),
                valid,
            }
            .into());
        }
        Ok(Self(names.into_iter().map(String::from).collect()))
    }

    pub fn apply(&self, row: Value) -> Value {
        if self.0.is_empty() {
            row
        } else {
            self.0
                .iter()
                .map(|name| (name.clone(), row[name].clone()))
                .collect()
        }
    }
}
