//! Moving a message to the address that one of its parties has taken.

use rusqlite::params;

use super::Tx;
use crate::mail::{error::Result, message::Envelope, task_progress::TaskEvent};

impl Tx<'_> {
    /// Puts `agent` in the place of `former` in a direct message, here and on other machines. If `agent` is its other
    /// party, it stays as it is, since an inbox does not show its own mail.
    pub fn rename_party(&self, message: &Envelope, former: &str, agent: &str) -> Result<()> {
        let has_party = |name: &str| message.from == name || message.to == name;
        if message.is_broadcast() || !has_party(former) || has_party(agent) {
            return Ok(());
        }
        let renamed = |party: &str| if party == former { agent } else { party }.to_owned();
        let moved = Envelope {
            from: renamed(&message.from),
            to: renamed(&message.to),
            ..message.clone()
        };
        // A message does not leave the relayed projects, where other machines could no longer follow it.
        if self.relay().has_message(message)? && !self.relay().has_message(&moved)? {
            return Ok(());
        }
        self.outbox().queue_renaming(message, former, agent)?;
        self.run(
            "UPDATE messages SET sender = ?, recipient = ? WHERE seq = ?",
            params![moved.from, moved.to, moved.seq],
        )?;
        self.tasks()
            .apply(moved.seq, TaskEvent::Readdressed(&moved))?;
        self.duties().follow_parties(message, &moved)?;
        if moved.to != message.to {
            self.copies().hand_over(&moved, former)?;
        }
        self.agents().note_sign(agent, None)?;
        self.ring_after_commit(agent);
        Ok(())
    }
}
