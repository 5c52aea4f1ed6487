//! What is said of the brake, which keeps mail from waking a conversation again and again to no purpose.
//! `Conversation` counts the wake-ups.

use super::conversation::is_live;
use crate::{
    mail::{
        conversation::{Conversation, MAX_WAKEUPS},
        error::Result,
        message::Envelope,
        task::Priority,
    },
    mailbox::tasks::notices::tell_of_brake,
    store::Tx,
};

/// Tells the person, if `conversation`, which is about to be stored, has just had its last wake-up.
pub(super) fn tell_if_newly_braked(tx: &Tx, conversation: &Conversation) -> Result<()> {
    if !conversation.is_braked() {
        return Ok(());
    }
    match tx.sessions().conversation(&conversation.id)? {
        Some(stored) if stored.is_braked() => Ok(()),
        _ => tell_of_brake(tx, &conversation.agent),
    }
}

/// A warning for the sender of a message that has just been stored, if the brake keeps it from waking anyone.
pub(in crate::mailbox) fn brake_warning(tx: &Tx, message: &Envelope) -> Result<Option<String>> {
    let to = &message.to;
    let mut conversations = tx.sessions().live_conversations(to)?;
    if message.headers.priority == Priority::Fyi
        || !conversations.iter().any(Conversation::is_braked)
    {
        return Ok(None);
    }
    conversations.retain(|conversation| is_live(conversation, tx.now));
    let is_braked = !conversations.is_empty() && conversations.iter().all(Conversation::is_braked);
    Ok(is_braked.then(|| {
        format!(
            "{to} will not be woken for this: mail has woken it {MAX_WAKEUPS} times with no task and no person. \
             It is stored. Stop replying, or send real work as a task."
        )
    }))
}
