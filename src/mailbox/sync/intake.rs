//! What one envelope does to the mailbox: each change in it is applied exactly once.

use std::{cmp::Ordering, collections::BTreeSet};

use jiff::Timestamp;

use super::home;
use crate::{
    mail::{
        address::is_address,
        attachment::Attachment,
        change::{Batch, Change, Numbered, Opened, Rejection, Signer, owner},
        error::Result,
        message::{Headers, State},
        record::Record,
        task::TaskState,
    },
    mailbox::tasks::cancel::obey_notice,
    store::{Tx, relay::Home},
};

/// What the relay should warn about after a group of envelopes has been applied.
#[derive(Default)]
pub struct Received {
    pub rejected: Vec<Rejection>,
    pub has_missed: bool,
    pub(in crate::mailbox) has_deleted: bool,
    /// The addresses whose waits should look again.
    pub(in crate::mailbox) to_ring: BTreeSet<String>,
    /// The attachments whose files are to be written before that.
    pub(in crate::mailbox) to_write: Vec<Attachment>,
}

pub(in crate::mailbox) struct Intake<'a> {
    pub tx: &'a Tx<'a>,
    pub now: Timestamp,
    /// This machine's name.
    pub machine: String,
    pub outcome: Received,
    /// Whether any change may be waiting for files. If none is, no other needs to be checked against those.
    pub holds_changes: bool,
}

impl Intake<'_> {
    /// Applies or rejects one envelope. A rejection is counted only if the envelope `is_new`, so that
    /// reading the stream again does not count it twice.
    pub fn process(
        &mut self,
        payload: &[u8],
        opened: &Opened,
        time: Option<i64>,
        is_new: bool,
    ) -> Result<()> {
        // The server's clock may be ahead of ours.
        let at = time
            .map_or(0, |nanoseconds| nanoseconds / 1_000_000)
            .min(self.now.as_millisecond());
        if let Opened::Accepted(signer, _) = opened {
            self.tx.note_envelope(signer, at, None)?;
        }
        let (reason, signer) = match opened {
            Opened::NotMail => return Ok(()),
            Opened::Locked { signer, key_id } => {
                return self.tx.note_envelope(signer, at, Some(key_id));
            }
            Opened::Echo(batch) => return self.restore_own(batch),
            Opened::Accepted(signer, batch) if self.accept(signer, batch)? => return Ok(()),
            Opened::Accepted(signer, _) => (Rejection::Replay, Some(signer)),
            Opened::Rejected(reason, signer) => (*reason, signer.as_ref()),
        };
        if let (Rejection::Untrusted, Some(signer)) = (reason, signer) {
            self.tx.keep_untrusted(signer, payload, time, self.now)?;
        }
        if is_new {
            self.tx.count_rejection(reason)?;
            self.outcome.rejected.push(reason);
        }
        Ok(())
    }

    /// Applies the changes that have not been seen, and gives false if the whole batch has been.
    /// Batches overlap when their sender was killed between publishing one and recording that it had.
    fn accept(
        &mut self,
        signer: &Signer,
        Batch {
            after,
            through,
            changes,
        }: &Batch,
    ) -> Result<bool> {
        let seen = self.tx.seen(&signer.key)?;
        if seen
            .iter()
            .any(|(low, high)| low <= after && through <= high)
        {
            return Ok(false);
        }
        // Change numbers follow the clock, so they show whether a gap dates from before this machine joined.
        let expected = seen.last().map_or_else(
            || self.tx.relay_state().map(|it| it.joined),
            |(_, high)| Ok(*high),
        )?;
        if *after > expected {
            self.note_missed(0)?;
        }
        for change in changes
            .iter()
            .filter(|it| !seen.iter().any(|(low, high)| *low < it.n && it.n <= *high))
        {
            self.apply(Some(&signer.machine), change)?;
        }
        self.tx.see(&signer.key, *after, *through).map(|()| true)
    }

    /// Applies a batch that this machine published, if the mailbox has since been restored or replaced and lost it.
    fn restore_own(&mut self, batch: &Batch) -> Result<()> {
        let published = self.tx.published()?;
        if batch.through <= published {
            return Ok(());
        }
        for change in batch.changes.iter().filter(|change| change.n > published) {
            if !self.tx.unqueue(change)? {
                self.apply(None, change)?;
            }
        }
        self.tx.raise_published(batch.through)
    }

    /// Gives new numbers to queued changes that have ones up to `used`, which other machines would take for replays.
    pub fn renumber_outbox(&mut self, used: i64) -> Result<()> {
        for n in self.tx.renumber_above(used)? {
            // With its new number, a change may outrank one that has come back from the stream.
            for numbered in self.tx.outbox(n, 1)? {
                if let Change::State { id, .. } = &numbered.change
                    && self.tx.find(id)?.is_some()
                {
                    self.update(id, &numbered)?;
                }
            }
        }
        Ok(())
    }

    pub fn note_missed(&mut self, envelopes: i64) -> Result<()> {
        self.outcome.has_missed = true;
        self.tx.note_missed(envelopes, self.now)
    }

    /// Records as missed any envelopes between the `furthest` one read and the one at `seq`.
    pub fn note_gap(&mut self, furthest: i64, seq: i64) -> Result<()> {
        if seq > furthest + 1 {
            self.note_missed(seq - furthest - 1)
        } else {
            Ok(())
        }
    }

    /// `origin` is None for this machine.
    fn apply(&mut self, origin: Option<&str>, numbered: &Numbered) -> Result<()> {
        match &numbered.change {
            Change::Message { message } => self.add(origin, message),
            Change::State { id, copy, rank, .. } => {
                if let Some(origin) = origin.filter(|_| is_address(&copy.agent))
                    && home::note_rival(self.tx, &copy.agent, (origin, *rank), numbered.n)?
                {
                    self.outcome.to_ring.insert(copy.agent.clone());
                }
                self.update(id, numbered)
            }
            Change::Deleted { id } => self.update(id, numbered),
            Change::Home { agent, rank } if is_address(agent) => {
                let machine = origin.unwrap_or(&self.machine).into();
                self.outcome.to_ring.insert(agent.clone());
                home::consider(
                    self.tx,
                    agent,
                    &Home {
                        machine,
                        rank: *rank,
                    },
                )
            }
            _ => Ok(()),
        }
    }

    /// A restored mailbox may publish a message a second time.
    pub(super) fn is_known(&self, id: &str) -> Result<bool> {
        Ok(self.tx.find(id)?.is_some() || self.tx.was_deleted(id)?)
    }

    pub(super) fn add(&mut self, origin: Option<&str>, sent: &Record) -> Result<()> {
        if self.is_known(&sent.id)?
            || !self.is_shared(&sent.from, &sent.to)?
            || self.hold_message(origin, sent)?
        {
            return Ok(());
        }
        self.store(origin, sent)
    }

    pub(super) fn store(&mut self, origin: Option<&str>, sent: &Record) -> Result<()> {
        // Headers are read when a message is published, and a cancellation by then has changes of its own to come.
        let mut headers = Headers {
            cancelled: false,
            ..sent.headers.clone()
        };
        if sent.check_attachments().is_err() {
            headers.attachments.clear();
        }
        let bare = Record {
            copies: Vec::new(),
            task: None,
            origin: None,
            headers,
            ..sent.clone()
        };
        self.tx.insert_record(
            &origin
                .into_iter()
                .fold(bare, |bare, there| bare.carried(there, &self.machine)),
        )?;
        if sent.headers.notice.is_some() {
            obey_notice(
                self.tx,
                &self.tx.message(self.tx.get(&sent.id)?.seq)?,
                self.now,
            )?;
        }
        self.outcome.to_ring.insert(sent.to.clone());
        self.tx
            .take_early(&sent.id)?
            .iter()
            .try_for_each(|change| self.update(&sent.id, change))
    }

    /// Applies a change of state or a deletion. The order of arrival does not matter: read and acknowledgement
    /// times are only ever added, and when two changes move the same copy, the higher version wins.
    pub(super) fn update(&mut self, id: &str, numbered: &Numbered) -> Result<()> {
        if self.hold_update(id, numbered)? {
            return Ok(());
        }
        let tx = self.tx;
        let Some(message) = tx.find(id)? else {
            return tx.keep_early(id, numbered);
        };
        if !tx.is_since_relay(message.seq)? || !self.is_shared(&message.from, &message.to)? {
            return Ok(());
        }
        match &numbered.change {
            Change::State {
                copy,
                rank,
                outcome,
                ..
            } if copy.check(&message.to).is_ok() => {
                self.outcome.to_ring.insert(copy.agent.clone());
                let wins = match tx.raise_version(message.seq, &copy.agent, *rank, numbered.n)? {
                    // Two machines chose the same number. Any rule will do that all of them share.
                    Ordering::Equal => {
                        *copy.place > *tx.copy(message.seq, &copy.agent)?.state.place.name()
                    }
                    order => order.is_gt(),
                };
                if wins {
                    tx.merge_copy(&message, copy)?
                } else {
                    tx.merge_stamps(&message, copy)?
                }
                let Some(before) = message.task_state() else {
                    return Ok(());
                };
                self.outcome.to_ring.insert(message.from.clone());
                let Some(said) = *outcome else { return Ok(()) };
                let copy = tx.copy(message.seq, &copy.agent)?.state;
                tx.put_task_state(message.seq, merged_task_state(before, said, wins, &copy))
            }
            Change::Deleted { .. } if !message.is_broadcast() => {
                self.outcome.has_deleted = true;
                tx.keep_position(&message, self.now)
                    .and_then(|()| tx.erase(&message))
            }
            _ => Ok(()),
        }
    }

    fn is_shared(&self, from: &str, to: &str) -> Result<bool> {
        self.tx.is_relayed(owner(from, to))
    }
}

/// The state of a task that has no reply, once another machine has `said` what it knows. The triggers' own guess
/// depends on the order of arrival, and this does not.
fn merged_task_state(before: TaskState, said: TaskState, wins: bool, copy: &State) -> TaskState {
    use TaskState::*;
    match (before, said) {
        (Done, _) | (_, Done) => Done,
        (Cancelled, _) => Cancelled,
        _ if copy.is_failed() || (if wins { said } else { before }) == Failed => Failed,
        _ if copy.read || copy.acked => Started,
        _ => Pending,
    }
}
