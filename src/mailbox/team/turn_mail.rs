//! The mail that only informs, which is acknowledged when the turn that has read it ends normally.

use crate::{
    mail::{
        conversation::{Conversation, MAX_READ_IN_TURN},
        copy::{CopyEvent, Stamps},
        error::Result,
        message::Seq,
    },
    mailbox::{Mailbox, sync::bid::may_act},
    store::Tx,
};

/// Records that the conversation `id` has been shown the `messages`.
pub(in crate::mailbox) fn note_read(tx: &Tx, id: &str, messages: &[Seq]) -> Result<()> {
    let Some(mut conversation) = tx.sessions().conversation(id)? else {
        return Ok(());
    };
    let read = &mut conversation.read_in_turn.messages;
    for seq in messages {
        if !read.contains(seq) && read.len() < MAX_READ_IN_TURN {
            read.push(*seq);
        }
    }
    tx.sessions().put_conversation(&conversation)
}

/// What the conversation has read in this turn, less what has since been settled or claimed.
pub(in crate::mailbox) fn unsettled(tx: &Tx, conversation: &Conversation) -> Result<Vec<Seq>> {
    let mut unsettled = Vec::new();
    for &seq in &conversation.read_in_turn.messages {
        let copy = tx.copies().get(seq, &conversation.agent)?;
        unsettled.extend(copy.state.is_settleable().then_some(seq));
    }
    Ok(unsettled)
}

/// A hook cannot wait for the relay, so mail that this machine may not settle now stays unacknowledged.
pub(super) fn acknowledge(tx: &Tx, conversation: &Conversation) -> Result<()> {
    let agent = &conversation.agent;
    let unsettled = unsettled(tx, conversation)?;
    if unsettled.is_empty() || tx.homes().elsewhere(agent)?.is_some() || !may_act(tx, agent)? {
        return Ok(());
    }
    let acting = tx.act_as(agent)?;
    for seq in unsettled {
        if let Some(message) = tx.find_seq(seq)?.filter(|message| message.only_informs()) {
            acting.apply(&message, CopyEvent::Mark(Stamps::BOTH))?;
        }
    }
    Ok(())
}

impl Mailbox {
    /// Keeps the end of the present turn of the conversation `id` from acknowledging anything.
    pub fn keep_turns_mail(&self, id: &str) -> Result<()> {
        match self.conversation(id)? {
            Some(stored) if !stored.read_in_turn.messages.is_empty() => {
                self.amend(id, |stored| stored.read_in_turn = Default::default())
            }
            _ => Ok(()),
        }
    }
}
