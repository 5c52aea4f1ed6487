//! Choosing the next batch to publish: what is wanted again, or what is new.

use std::time::{Duration, Instant};

use super::Keyring;
use crate::{
    mail::{
        change::{Batch, Inventory, OWN_KEY},
        error::Result,
    },
    mailbox::Mailbox,
};

/// A change's own machine answers at once. Each other member waits this much longer than the one before it, and
/// answers only if nobody has meanwhile.
const TURN: Duration = Duration::from_secs(1);

/// What one connection is to publish.
pub(super) struct Batches<'a> {
    mailbox: &'a Mailbox,
    keyring: &'a Keyring,
    projects: &'a [String],
    /// What the server has stored on this connection. It is still wanted until it has been read back.
    sent: Inventory,
    /// How many bytes have been stored since all had been read back, and how many may be. With more, a stream that has
    /// a size would drop envelopes before anybody has read them.
    unread_bytes: usize,
    window: usize,
    /// The other machines' changes that are wanted or that this one has sent, and since when nobody else has given any.
    unanswered: (Inventory, Instant),
}

impl<'a> Batches<'a> {
    pub fn new(
        mailbox: &'a Mailbox,
        keyring: &'a Keyring,
        projects: &'a [String],
        window: usize,
    ) -> Self {
        Self {
            mailbox,
            keyring,
            projects,
            sent: Inventory::new(),
            unread_bytes: 0,
            window,
            unanswered: (Inventory::new(), Instant::now()),
        }
    }

    /// A restored machine's own changes go first, since they may settle the mail that follows. Then this machine's older
    /// changes go before its new ones, which keeps their order where that can be done.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let mut wanted = self.mailbox.wanted()?;
        if !self.is_unread(&wanted) {
            self.unread_bytes = 0;
        } else if self.is_ahead() {
            return Ok(None);
        }
        let own = Inventory::from_iter(wanted.remove_entry(OWN_KEY));
        let mut restored = Inventory::new();
        if !wanted.is_empty() {
            let keys = self.mailbox.restored_machines()?;
            restored.extend(keys.iter().filter_map(|key| wanted.remove_entry(key)));
        }
        for urgent in [restored, own] {
            if let Some(batch) = self.again(urgent)? {
                return Ok(Some(batch));
            }
        }
        if let Some(batch) = self.mailbox.outgoing(self.projects)? {
            return Ok(Some(batch));
        }
        if self.is_our_turn(&wanted) {
            self.again(wanted)
        } else {
            Ok(None)
        }
    }

    pub fn note_stored(&mut self, batch: &Batch, bytes: usize) {
        self.unread_bytes += bytes;
        let key = batch.of.as_ref().map_or(OWN_KEY, |maker| &maker.key);
        let sent = self.sent.entry(key.into()).or_default();
        *sent = sent.with(&batch.numbers());
    }

    pub fn forget_sent(&mut self) {
        self.sent.clear();
    }

    /// Whether anything that has been sent has yet to be read back.
    fn is_unread(&self, wanted: &Inventory) -> bool {
        self.sent.iter().any(|(key, sent)| {
            wanted
                .get(key)
                .is_some_and(|numbers| numbers.without(sent) != *numbers)
        })
    }

    /// Whether the next batch waits for the last ones to be read back.
    pub fn is_ahead(&self) -> bool {
        self.unread_bytes >= self.window
    }

    fn again(&self, wanted: Inventory) -> Result<Option<Batch>> {
        for key in wanted.keys() {
            let Some((maker, _)) = self.keyring.sources().find(|source| source.1 == key) else {
                continue;
            };
            let sent = self.sent.get(key).cloned().unwrap_or_default();
            let mut due = wanted[key].without(&sent);
            while let Some(range) = due.first() {
                if let Some(batch) = self.mailbox.resend(key, *range, self.projects)? {
                    let of = (key != OWN_KEY).then(|| maker.clone());
                    return Ok(Some(Batch { of, ..batch }));
                }
                let left = self.mailbox.wanted()?.remove(key).unwrap_or_default();
                due = left.without(&sent);
            }
        }
        Ok(None)
    }

    fn is_our_turn(&mut self, wanted: &Inventory) -> bool {
        let mut open = wanted.clone();
        for (key, sent) in self.sent.iter().filter(|(key, _)| *key != OWN_KEY) {
            let numbers = open.entry(key.clone()).or_default();
            *numbers = numbers.with(sent);
        }
        if open != self.unanswered.0 {
            self.unanswered = (open, Instant::now());
        }
        let Keyring { own, trusted, .. } = self.keyring;
        let before = trusted.iter().filter(|other| other.machine < own.machine);
        self.unanswered.1.elapsed() > TURN * (before.count() as u32 + 1)
    }
}
