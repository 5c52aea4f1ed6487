//! Finding the conversation of a runtime's process. One id can be open in two processes, and one process can go through
//! many ids.

use super::{conversation::is_live, names};
use crate::{
    mail::{conversation::Conversation, error::Result},
    mailbox::Mailbox,
    platform::host,
};

/// A conversation as one process has it.
pub struct OwnRecord {
    /// The runtime's id, with the process added if the conversation was already open in another.
    pub id: String,
    pub stored: Option<Conversation>,
}

impl Mailbox {
    /// The record that the process `host` has, or is to have, for the runtime's conversation `id`. `first` is the record
    /// under that id. A second window gets a record of its own, so that nothing it does is taken for the first one's.
    pub fn own_record(
        &self,
        id: &str,
        first: Option<Conversation>,
        host: &str,
    ) -> Result<OwnRecord> {
        let is_elsewhere = |first: &&Conversation| !host.is_empty() && first.host != host;
        if let Some(other) = first.as_ref().filter(is_elsewhere) {
            let id = format!("{id}@{}", host::short_name(host));
            let stored = self.conversation(&id)?;
            if stored.is_some() || (other.live && host::is_running(&other.host) == Some(true)) {
                return Ok(OwnRecord { id, stored });
            }
        }
        Ok(OwnRecord {
            id: id.into(),
            stored: first,
        })
    }

    /// The conversation `id`, as the process `host` has it if that has a record of its own.
    pub fn conversation_for(&self, id: &str, host: &str) -> Result<Option<Conversation>> {
        let first = self.conversation(id)?;
        Ok(self.own_record(id, first.clone(), host)?.stored.or(first))
    }

    /// The live conversation of the process `host` that was active last.
    pub fn conversation_in(&self, host: &str) -> Result<Option<Conversation>> {
        Ok(self
            .store
            .read(|tx| tx.sessions().latest_conversation_in(host, ""))?
            .filter(|conversation| conversation.live))
    }

    /// The conversation that has taken the place of one that has `ended`, in the same process.
    pub fn heir_of(&self, ended: Conversation) -> Result<Conversation> {
        Ok(self.conversation_in(&ended.host)?.unwrap_or(ended))
    }

    /// The live conversations of `runtime` in the working tree `folder`, the latest to be active first.
    pub fn conversations_at(&self, folder: &str, runtime: &str) -> Result<Vec<Conversation>> {
        let open = self
            .store
            .read(|tx| tx.sessions().live_conversations_at(folder, runtime))?;
        Ok(open
            .into_iter()
            .filter(|conversation| is_live(conversation, self.now()))
            .collect())
    }

    /// Whether a live conversation other than `present` has its address.
    pub fn is_address_taken(&self, present: &Conversation) -> Result<bool> {
        self.store
            .read(|tx| names::is_taken(tx, &present.agent, present))
    }

    /// Lets go of the name that the conversation `id` took with `join`, which it then has only if that is free.
    pub fn forget_join(&self, id: &str) -> Result<()> {
        self.amend(id, |stored| stored.joined = false)
    }

    /// The conversation that the process `host` had before `id`.
    pub fn predecessor_in(&self, host: &str, id: &str) -> Result<Option<Conversation>> {
        self.store
            .read(|tx| tx.sessions().latest_conversation_in(host, id))
    }

    /// The record of the conversation `id` that was active last, in whichever process.
    pub fn latest_record(&self, id: &str) -> Result<Option<Conversation>> {
        self.store.read(|tx| tx.sessions().latest_record(id))
    }

    /// Records that the conversation `id` now works in the working tree `folder`.
    pub fn move_conversation(&self, id: &str, folder: &str) -> Result<()> {
        self.amend(id, |stored| {
            stored.folder = folder.into();
            stored.cwd = folder.into();
        })
    }
}
