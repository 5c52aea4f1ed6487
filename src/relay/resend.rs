//! Choosing the next batch to publish: what is wanted again, or what is new.

use std::time::{Duration, Instant};

use super::Keyring;
use crate::{
    mail::{
        change::{Batch, Inventory, OWN_KEY},
        error::Result,
        ranges::Ranges,
    },
    mailbox::Mailbox,
};

/// A change's own machine answers at once. Each other member waits this much longer than the one before it, and
/// answers only if nobody has meanwhile.
const TURN: Duration = Duration::from_secs(1);

/// A batch that the server has stored at `seq`.
struct Unread {
    seq: u64,
    key: String,
    numbers: Ranges,
    bytes: usize,
}

/// What one connection is to publish.
pub(super) struct Batches<'a> {
    mailbox: &'a Mailbox,
    keyring: &'a Keyring,
    projects: &'a [String],
    /// What is still wanted only because it has yet to be read back.
    unread: Vec<Unread>,
    /// How many bytes that may have. With more, a stream that has a size would drop envelopes before anybody has read them.
    window: usize,
    /// The other machines' changes that this connection has passed on.
    passed_on: Inventory,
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
            unread: Vec::new(),
            passed_on: Inventory::new(),
            window,
            unanswered: (Inventory::new(), Instant::now()),
        }
    }

    /// A restored machine's own changes go first, since they may settle the mail that follows. Then this machine's older
    /// changes go before its new ones, which keeps their order where that can be done.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        if self.is_ahead() {
            return Ok(None);
        }
        let mut wanted = self.mailbox.wanted()?;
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

    pub fn note_stored(&mut self, batch: &Batch, seq: u64, bytes: usize) {
        let key = batch.of.as_ref().map_or(OWN_KEY, |maker| &maker.key);
        if batch.of.is_some() {
            let passed_on = self.passed_on.entry(key.into()).or_default();
            *passed_on = passed_on.with(&batch.numbers());
        }
        self.unread.push(Unread {
            seq,
            key: key.into(),
            numbers: batch.numbers(),
            bytes,
        });
    }

    /// The stream has been read up to `seq`. What was stored by then and is still wanted is lost, or asked for anew.
    pub fn note_read(&mut self, seq: u64) {
        self.unread.retain(|batch| batch.seq > seq);
    }

    /// Whether the next batch waits for the last ones to be read back.
    pub fn is_ahead(&self) -> bool {
        self.unread.iter().map(|batch| batch.bytes).sum::<usize>() >= self.window
    }

    fn again(&self, wanted: Inventory) -> Result<Option<Batch>> {
        for key in wanted.keys() {
            let Some((maker, _)) = self.keyring.sources().find(|source| source.1 == key) else {
                continue;
            };
            let unread = self.unread.iter().filter(|batch| batch.key == *key);
            let sent = unread.fold(Ranges::default(), |sent, batch| sent.with(&batch.numbers));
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
        for (key, sent) in &self.passed_on {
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
