//! Saying which changes this machine has, and comparing that with what another member says.

use super::intake::Intake;
use crate::{
    mail::{
        change::{Inventory, OWN_KEY, Signer},
        error::Result,
    },
    mailbox::Mailbox,
};

/// The most ranges that an inventory lists for one key. Leaving some out only makes them come again.
const MAX_RANGES: usize = 100;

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
            let here = source.here();
            if !numbers.without(&here).is_empty() {
                self.note_missed(0)?;
            }
            source.highest = source.highest.max(numbers.highest());
            source.wanted = source.wanted.with(&here.without(numbers));
            tx.sources().put(&source)?;
            if is_new && key == OWN_KEY {
                tx.machines().put_confirmed(&member.machine, numbers)?;
            }
        }
        self.outcome.is_asked = true;
        Ok(())
    }
}

impl Mailbox {
    pub fn inventory(&self) -> Result<Inventory> {
        let sources = self.store.read(|tx| tx.sources().list())?;
        Ok(sources
            .into_iter()
            .map(|source| (source.key.clone(), source.here().shortened(MAX_RANGES)))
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
