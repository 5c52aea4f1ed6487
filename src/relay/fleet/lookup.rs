//! Fetching single envelopes from the stream.

use async_nats::jetstream::{Context, message::StreamMessage};

use super::{statement::Statement, subject};
use crate::{
    mail::change::Signer,
    relay::{
        Keyring,
        envelope::Body,
        pace::{IDLE_TIMEOUT, NO_TIMEOUT, with_idle_timeout},
        reader::UNREADABLE,
        runner::Disconnect,
        stream::{MAIL, message_if_any, refusal, unanswered},
    },
};

pub(super) enum Query<'a> {
    LastOf(&'a Signer),
    /// The first on these subjects, from this place in the stream on.
    FirstFrom(&'a str, u64),
}

pub(super) async fn fetch(
    jetstream: &Context,
    query: Query<'_>,
) -> Result<Option<StreamMessage>, Disconnect> {
    let mut jetstream = jetstream.clone();
    jetstream.set_timeout(NO_TIMEOUT);
    let stream = jetstream
        .get_stream_no_info(MAIL)
        .await
        .map_err(|error| refusal(UNREADABLE, &error))?;
    let answer = async {
        match query {
            Query::LastOf(signer) => {
                stream
                    .get_last_raw_message_by_subject(&subject(&signer.machine))
                    .await
            }
            Query::FirstFrom(subjects, start) => {
                stream
                    .get_first_raw_message_by_subject(subjects, start)
                    .await
            }
        }
    };
    match with_idle_timeout(&jetstream.client(), IDLE_TIMEOUT, answer).await {
        Some(answer) => message_if_any(UNREADABLE, answer),
        None => Err(unanswered(&jetstream, UNREADABLE)),
    }
}

/// When the server stored `message`, in Unix milliseconds.
pub(super) fn stored_at(message: &StreamMessage) -> i64 {
    (message.time.unix_timestamp_nanos() / 1_000_000) as i64
}

/// Gives the statement, and when it was stored.
pub(super) async fn last_statement(
    jetstream: &Context,
    of: &Signer,
    keyring: &Keyring,
) -> Result<Option<(Statement, i64)>, Disconnect> {
    let Some(message) = fetch(jetstream, Query::LastOf(of)).await? else {
        return Ok(None);
    };
    Ok(match keyring.read_body(&message.payload) {
        Some((signer, Body::Statement(statement))) if signer == *of => {
            Some((statement, stored_at(&message)))
        }
        _ => None,
    })
}

/// Whether the stream has an envelope that another member made, other than an inventory, from `start` on. `subject_of` is given its name.
pub(super) async fn has_envelope_of_member(
    jetstream: &Context,
    keyring: &Keyring,
    subject_of: fn(&str) -> String,
    start: u64,
) -> Result<bool, Disconnect> {
    for member in &keyring.trusted {
        let subject = subject_of(&member.machine);
        let mut next = start;
        // Another key may have had the name, and another fleet may share the server.
        while let Some(message) = fetch(jetstream, Query::FirstFrom(&subject, next)).await? {
            if keyring
                .read_body(&message.payload)
                .is_some_and(|(signer, body)| {
                    signer == *member && !matches!(body, Body::Inventory(_))
                })
            {
                return Ok(true);
            }
            next = message.sequence + 1;
        }
    }
    Ok(false)
}
