//! Deciding which changes of a batch are new, and keeping account of their numbers.
//!
//! A batch vouches for a whole range, and can be wrong: its machine may have cleaned a message up, or been restored to
//! before it. So within the numbers that are here, the log decides.

use super::{bid, intake::Intake};
use crate::{
    mail::{
        change::{Batch, Change, OWN_KEY, Signer},
        error::Result,
    },
    store::relay::Source,
};

impl Intake<'_> {
    /// Applies and logs the changes that are not here yet, and gives false if the whole batch is. `maker` is None for
    /// this machine.
    pub(super) fn accept(&mut self, maker: Option<&Signer>, batch: &Batch) -> Result<bool> {
        let tx = self.tx;
        let key = maker.map_or(OWN_KEY, |maker| &maker.key);
        let mut source = tx.sources().get(key)?;
        let numbers = batch.numbers();
        let new_numbers = numbers.without(&source.seen);
        // A restored mailbox may have given up on what it finds, further on in the stream, that it has sent again.
        let is_echo = maker.is_none() && batch.of.is_none() && !batch.again;
        if batch.after > source.highest {
            self.note_missed()?;
        }
        let mut is_news = !new_numbers.is_empty();
        for change in &batch.changes {
            let is_new = new_numbers.has(change.n)
                || (!is_echo && tx.relay_log().has_passed_over(&source, change)?);
            if is_new && (maker.is_some() || !tx.outbox().unqueue(change)?) {
                self.apply(maker.map(|maker| &*maker.machine), change)?;
            }
            is_news |= is_new;
        }
        // Whoever asked for these reads them in the stream too.
        source.wanted = source.wanted.without(&numbers);
        if batch.expired {
            self.note_expired(&mut source, batch)?;
        } else if maker.is_some() && new_numbers != numbers {
            // Whoever believes this batch will never ask for what it leaves out.
            let left_out = tx.relay_log().left_out_of(&source, batch)?;
            self.outcome.is_asked |= !left_out.is_empty();
            source.wanted = source.wanted.with(&left_out);
        }
        source.take(batch);
        let id = tx.sources().put(&source)?;
        if is_news && !batch.expired {
            tx.relay_log().add(id, batch)?;
        }
        Ok(is_news)
    }

    /// This machine's own changes are news only to a mailbox that has been restored or replaced.
    pub(super) fn accept_own(&mut self, batch: &Batch) -> Result<()> {
        for numbered in &batch.changes {
            if let Change::Bid { agent } = &numbered.change {
                bid::note_own(self.tx, agent)?;
            }
        }
        if self.accept(None, batch)? && batch.of.is_none() {
            self.tx.outbox().raise_published(batch.through)?;
        }
        Ok(())
    }

    fn note_expired(&mut self, source: &mut Source, batch: &Batch) -> Result<()> {
        // Change numbers follow the clock, so they show what dates from before this machine joined.
        let before_joining = (0, self.tx.relay().state()?.joined).into();
        let lost = batch.numbers().without(&source.seen.with(&before_joining));
        if !lost.is_empty() {
            source.lost_at = Some(self.tx.now_ms());
            self.outcome.has_lost = true;
            self.tx.relay().note_missed()?;
        }
        Ok(())
    }
}
