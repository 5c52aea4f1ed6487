//! A relay may bring a reply before the message that it answers.

use super::cancel::obey_notice;
use crate::{mail::error::Result, store::Tx};

/// Does to the message `id`, which has just arrived, what the replies that came before it would have done after it.
pub(in crate::mailbox) fn follow_earlier_replies(tx: &Tx, id: &str) -> Result<()> {
    if !tx.has_replies(id)? {
        return Ok(());
    }
    for reply in tx.replies(id)? {
        tx.tasks().follow_reply(&reply)?;
        tx.records().link_early_successor(&reply)?;
        obey_notice(tx, &reply)?;
        tx.ring_after_commit(&reply.to);
    }
    Ok(())
}
