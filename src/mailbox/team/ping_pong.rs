//! The brake on two conversations that keep waking each other and get nothing done.

use super::conversation::has_live_conversation;
use crate::{
    mail::{error::Result, message::Envelope, task::Priority},
    store::Tx,
};

const MAX_MESSAGES: usize = 20;
const WINDOW_MS: i64 = 10 * 60 * 1000;

/// Counts a message that has just been stored. Gives a warning if it will wake nobody.
pub(in crate::mailbox) fn count_exchange(tx: &Tx, message: &Envelope) -> Result<Option<String>> {
    let Envelope {
        seq,
        from,
        to,
        headers,
        ..
    } = message;
    if headers.task.is_some() || headers.outcome.is_some() {
        return release_brake(tx, from, to).map(|()| None);
    }
    if from == to
        || headers.priority == Priority::Fyi
        || !has_live_conversation(tx, from)?
        || !has_live_conversation(tx, to)?
    {
        return Ok(None);
    }
    let now = tx.now_ms();
    let mut exchange = tx.exchanges().get(from, to)?;
    if exchange.muted_after.is_some() {
        return Ok(Some(format!(
            "{to} will not be woken for this for up to {} min: you two have exchanged {MAX_MESSAGES} messages with no \
                 task and no person. It is stored. Stop replying, or send real work as a task.",
            (exchange.expires - now + 59_999) / 60_000
        )));
    }
    exchange.times.retain(|at| now - at < WINDOW_MS);
    exchange.times.push(now);
    exchange.muted_after = (exchange.times.len() >= MAX_MESSAGES).then_some(*seq);
    exchange.expires = now + WINDOW_MS;
    tx.exchanges().forget_expired()?;
    tx.exchanges().put(from, to, &exchange).map(|()| None)
}

/// Starts the count afresh, and rings both agents for the mail that did not wake them.
pub(in crate::mailbox) fn release_brake(tx: &Tx, one: &str, other: &str) -> Result<()> {
    if tx.exchanges().forget(one, other)? {
        [one, other]
            .into_iter()
            .for_each(|agent| tx.ring_after_commit(agent));
    }
    Ok(())
}
