//! Telling the person of a window whose runtime has stopped taking wake-ups. Only a prompt there starts them again.

use super::conversation::is_live;
use crate::{
    mail::{
        agent_state::WAKING_MS,
        conversation::{Activity, Conversation},
        error::Result,
    },
    mailbox::tasks::notices::tell_of_unwoken,
    store::Tx,
};

pub(in crate::mailbox) fn unwoken_conversations(tx: &Tx) -> Result<Vec<Conversation>> {
    tx.sessions().unwoken_conversations(tx.now_ms() - WAKING_MS)
}

pub(in crate::mailbox) fn report_unwoken(tx: &Tx) -> Result<()> {
    for conversation in unwoken_conversations(tx)? {
        if is_live(&conversation, tx.now) {
            tell_of_unwoken(tx, &conversation)?;
        }
        tx.sessions().put_conversation(&Conversation {
            activity: Activity::Idle,
            ..conversation
        })?;
    }
    Ok(())
}
