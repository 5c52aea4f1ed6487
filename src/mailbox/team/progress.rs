//! Recording the progress that a call shows when it has nothing else to write.

use crate::{mailbox::Mailbox, store::Tx};

impl Mailbox {
    /// This is no part of what the caller asked for, so a failure is left to its next call to make up for.
    pub fn note_progress(&self, agent: &str) {
        let is_due = |tx: &Tx| tx.agents().is_progress_unrecorded(agent);
        if self.path().exists() && self.store.read(is_due).unwrap_or(false) {
            self.write_progress(agent);
        }
    }

    /// The same, for a caller that knows the progress to be unrecorded.
    pub(in crate::mailbox) fn write_progress(&self, agent: &str) {
        let _ = self.in_passing(|| {
            self.store
                .write_derived(|tx| tx.agents().note_progress(agent))
        });
    }
}
