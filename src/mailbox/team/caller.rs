//! Which conversation a command or a tool call comes from.

use crate::{
    mail::{conversation::Conversation, error::Result},
    mailbox::Mailbox,
    store::Tx,
};

/// What a front end knows of the runtime that has called it. The default is for a caller in no runtime.
#[derive(Clone, Default)]
pub struct Origin {
    /// The id of the conversation, if that is known.
    pub session: Option<String>,
    /// The runtime's process, as `platform::host` names it.
    pub host: String,
    /// The process is a run that prints one answer and exits. Such a run may have no record.
    pub is_one_shot: bool,
    /// The runtime's conversations are recorded even if its hooks do not run.
    pub may_lack_hooks: bool,
    /// Mail wakes the runtime only through a waiter that its model has started.
    pub needs_own_waiter: bool,
}

impl Origin {
    fn names(&self, conversation: &Conversation) -> bool {
        let is_in_host = !self.host.is_empty() && conversation.host == self.host;
        match &self.session {
            // A second window on a conversation has the process added to its id.
            Some(id) => conversation.id.split('@').next() == Some(id) || conversation.id == *id,
            None => is_in_host,
        }
    }

    /// The conversation at `agent` that has made the call, if there is no doubt which it is and its hooks report its turns.
    pub(in crate::mailbox) fn conversation(
        &self,
        tx: &Tx,
        agent: &str,
    ) -> Result<Option<Conversation>> {
        if self.session.is_none() && self.host.is_empty() {
            return Ok(None);
        }
        let mut named = tx.sessions().live_conversations(agent)?;
        named.retain(|conversation| self.names(conversation));
        if named.len() > 1 {
            named.retain(|conversation| conversation.host == self.host);
        }
        let only = named.pop().filter(|_| named.is_empty());
        Ok(only.filter(|conversation| !self.may_lack_hooks || conversation.activity.is_in_turn()))
    }
}

impl Mailbox {
    /// From now on, calls come from `origin`.
    pub fn set_origin(&self, origin: Origin) {
        self.origin.replace(origin);
    }
}
