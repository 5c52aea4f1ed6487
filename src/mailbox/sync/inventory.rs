//! Saying which changes this machine has, and comparing that with what another member says.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{intake::Intake, machines::is_relay_connected, restore::note_confirmed};
use crate::{
    mail::{
        change::{Inventory, OWN_KEY, Signer},
        error::Result,
        time::millis,
    },
    mailbox::Mailbox,
    store::Tx,
};

/// The most ranges that an inventory lists for one key. Leaving some out only makes them come again.
const MAX_RANGES: usize = 100;

/// A member that is on confirms what has come within two seconds of the last change.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(4);
const CONFIRMATION_POLL: Duration = Duration::from_millis(100);

/// Whether a member that is on has yet to confirm a message from here that is older than `cutoff`.
fn awaits_confirmation(tx: &Tx, cutoff: Timestamp) -> Result<bool> {
    if tx.machine().is_none() || !is_relay_connected(tx)? {
        return Ok(false);
    }
    let mut members = tx.machines().list()?;
    members.retain(|row| !row.is_silent(tx.now_ms()));
    let numbers = tx.relay_log().unconfirmed(&members)?;
    for (_, id) in tx.relay_log().own_messages(&numbers)? {
        let sent = tx.find(&id)?.and_then(|message| millis(&message.date));
        if sent.is_some_and(|sent| sent < cutoff.as_millisecond()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Intake<'_> {
    /// The member had all of `theirs` from earlier in the stream, so whatever of that is not here has been missed. An
    /// inventory that `is_new`, and is not being read again, also confirms what that member has got from here.
    pub(super) fn compare(
        &mut self,
        member: &Signer,
        theirs: &Inventory,
        is_new: bool,
    ) -> Result<()> {
        let tx = self.tx;
        for (key, numbers) in theirs {
            let mut source = tx.sources().get(key)?;
            if !numbers.without(&source.seen).is_empty() {
                self.note_missed()?;
            }
            source.highest = source.highest.max(numbers.highest());
            let asked_for = source.seen.without(numbers);
            source.wanted = source.wanted.with(&asked_for);
            if *key == member.key {
                source.maker_lacks = !asked_for.is_empty();
            }
            tx.sources().put(&source)?;
            if is_new && key == OWN_KEY {
                note_confirmed(tx, &member.machine, numbers)?;
            }
        }
        self.outcome.is_asked = true;
        Ok(())
    }
}

impl Mailbox {
    /// Old mail may only just have been published, as after a time offline. `cleanup` would spare it for want of a moment.
    pub(in crate::mailbox) fn wait_for_confirmations(&self, cutoff: Timestamp) -> Result<()> {
        let deadline = Instant::now() + CONFIRMATION_WAIT;
        while Instant::now() < deadline && self.store.read(|tx| awaits_confirmation(tx, cutoff))? {
            std::thread::sleep(CONFIRMATION_POLL);
        }
        Ok(())
    }

    /// The number of the first message from here that a member has not confirmed.
    pub fn first_unconfirmed(&self) -> Result<Option<i64>> {
        self.store.read(|tx| {
            let numbers = tx.relay_log().unconfirmed(&tx.machines().list()?)?;
            let messages = tx.relay_log().own_messages(&numbers)?;
            Ok(messages.first().map(|(n, _)| *n))
        })
    }

    pub fn inventory(&self) -> Result<Inventory> {
        let sources = self.store.read(|tx| tx.sources().list())?;
        Ok(sources
            .into_iter()
            .map(|source| (source.key, source.seen.shortened(MAX_RANGES)))
            .collect())
    }

    /// The numbers that are known to have been used, and whose changes are not here.
    pub fn lacking(&self) -> Result<Inventory> {
        let sources = self.store.read(|tx| tx.sources().list())?;
        Ok(sources
            .into_iter()
            .map(|source| (source.key.clone(), source.lacking_after(0)))
            .filter(|(_, numbers)| !numbers.is_empty())
            .collect())
    }
}
