//! What one envelope does to the mailbox: each change in it is applied exactly once.

use std::cmp::Ordering;

use super::{bid, home};
use crate::{
    mail::{
        address::{is_address, is_for_conversation},
        change::{Change, Numbered, Opened, Rejection, owner},
        copy::CopyEvent,
        error::Result,
        message::Headers,
        record::Record,
        task_progress::TaskEvent,
    },
    mailbox::tasks::{cancel::obey_notice, earlier_replies::follow_earlier_replies},
    store::{Tx, relay::Home},
};

/// What the relay should act on after a group of envelopes has been applied.
#[derive(Default)]
pub struct Received {
    pub rejected: Vec<Rejection>,
    /// Something has not come, so this machine is to say what it has.
    pub has_missed: bool,
    /// Something was asked for too late.
    pub has_lost: bool,
    /// Another member has asked for what it lacks.
    pub is_asked: bool,
    pub(in crate::mailbox) has_deleted: bool,
}

pub(in crate::mailbox) struct Intake<'a> {
    pub tx: &'a Tx<'a>,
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
            .min(self.tx.now_ms());
        if let Opened::Accepted(signer, _) = opened {
            self.tx.machines().note_envelope(signer, at, None)?;
        }
        let (reason, signer) = match opened {
            Opened::NotMail => return Ok(()),
            Opened::Locked { signer, key_id } => {
                return self.tx.machines().note_envelope(signer, at, Some(key_id));
            }
            Opened::Inventory(signer, theirs) => return self.compare(signer, theirs, is_new),
            Opened::Echo(batch) => return self.accept_own(batch),
            Opened::Accepted(signer, batch) => {
                let maker = batch.of.as_ref().unwrap_or(signer);
                if self.accept(Some(maker), batch)? || batch.again {
                    return Ok(());
                }
                (Rejection::Replay, Some(signer))
            }
            Opened::Rejected(reason, signer) => (*reason, signer.as_ref()),
        };
        if let (Rejection::Untrusted, Some(signer)) = (reason, signer) {
            self.tx.inbound().keep_untrusted(signer, payload, time)?;
        }
        if is_new {
            self.tx.inbound().count_rejection(reason)?;
            self.outcome.rejected.push(reason);
        }
        Ok(())
    }

    /// Gives new numbers to queued changes that have ones up to `used`, which other machines would take for replays.
    pub fn renumber_outbox(&mut self, used: i64) -> Result<()> {
        for n in self.tx.outbox().renumber_above(used)? {
            // With its new number, a change may outrank one that has come back from the stream.
            for numbered in self.tx.outbox().changes(n, 1)? {
                if let Change::State { id, .. } = &numbered.change
                    && self.tx.find(id)?.is_some()
                {
                    self.update(id, &numbered)?;
                }
            }
        }
        Ok(())
    }

    pub fn note_missed(&mut self) -> Result<()> {
        self.outcome.has_missed = true;
        self.tx.relay().note_missed()
    }

    /// Records a gap if there were envelopes between the `furthest` one read and the one at `seq`.
    pub fn note_gap(&mut self, furthest: i64, seq: i64) -> Result<()> {
        if seq > furthest + 1 {
            self.tx.relay().note_gap(seq - furthest - 1)?;
            self.note_missed()?;
        }
        Ok(())
    }

    /// `origin` is None for this machine.
    pub(super) fn apply(&mut self, origin: Option<&str>, numbered: &Numbered) -> Result<()> {
        match &numbered.change {
            Change::Message { message } => self.add(origin, message),
            Change::State { id, copy, rank, .. } => {
                if let Some(origin) = origin.filter(|_| is_address(&copy.agent))
                    && home::note_rival(self.tx, &copy.agent, (origin, *rank), numbered.n)?
                {
                    self.tx.ring_after_commit(&copy.agent);
                }
                // Only an address's home gives its changes a rank.
                if origin.is_some() && rank.is_some() && self.tx.relay().has_address(&copy.agent)? {
                    self.tx.agents().note_progress(&copy.agent)?;
                }
                self.update(id, numbered)
            }
            Change::Deleted { id, .. }
            | Change::Released { id, .. }
            | Change::Renamed { id, .. } => self.update(id, numbered),
            Change::Bid { agent } if origin.is_some() => bid::note_rival(self.tx, agent),
            Change::File(file) => self.follow_file(origin, numbered.n, file),
            Change::Home { agent, rank } if is_address(agent) => {
                let machine = origin.unwrap_or(&self.machine).into();
                self.tx.ring_after_commit(agent);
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

    /// A message may come under two numbers, as from a restored mailbox.
    pub(super) fn is_known(&self, id: &str) -> Result<bool> {
        Ok(self.tx.has_message(id)? || self.tx.was_deleted(id)?)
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
        self.tx.records().insert(
            &origin
                .into_iter()
                .fold(bare, |bare, there| bare.carried(there, &self.machine)),
        )?;
        if sent.headers.notice.is_some() {
            obey_notice(self.tx, &self.tx.message(self.tx.get(&sent.id)?.seq)?)?;
        } else {
            self.tx.agents().note_progress(&sent.from)?;
        }
        self.tx.ring_after_commit(&sent.to);
        self.follow_early(&sent.id)
    }

    /// Applies what has come before the message `id`, or before its release.
    fn follow_early(&mut self, id: &str) -> Result<()> {
        // A reply may be from a party's new address. A task that was deleted before its outcome would count as failed.
        let (deletions, others): (Vec<_>, Vec<_>) = (self.tx.inbound().take_early(id)?)
            .into_iter()
            .partition(|early| matches!(early.change, Change::Deleted { .. }));
        others
            .iter()
            .try_for_each(|change| self.update(id, change))?;
        follow_earlier_replies(self.tx, id)?;
        deletions
            .iter()
            .try_for_each(|change| self.update(id, change))
    }

    /// Applies a change of state, a release, a renaming or a deletion. The order of arrival does not matter: read and acknowledgement
    /// times are only ever added, and when two changes move the same copy, the higher version wins.
    pub(super) fn update(&mut self, id: &str, numbered: &Numbered) -> Result<()> {
        if self.hold_update(id, numbered)? {
            return Ok(());
        }
        let tx = self.tx;
        let Some(message) = tx.find(id)? else {
            return tx.inbound().keep_early(id, numbered);
        };
        if !tx.relay().has_message(&message)? {
            return Ok(());
        }
        match &numbered.change {
            Change::Released { release, .. } if is_address(&release.to) => {
                tx.release_task(message.seq, release)?;
                self.follow_early(id)
            }
            // The release that this follows is still to come.
            Change::State { .. } if message.is_unreleased() => {
                tx.inbound().keep_early(id, numbered)
            }
            Change::Renamed { former, .. } if message.is_for_any() && *former != message.from => {
                tx.inbound().keep_early(id, numbered)
            }
            Change::State {
                copy: record,
                rank,
                outcome,
                ..
            } if record.check(&message.to).is_ok() => {
                let agent = &record.agent;
                let version = (*rank, numbered.n);
                let wins = match Some(version).cmp(&tx.inbound().version(message.seq, agent)?) {
                    // Two machines chose the same number. Any rule will do that all of them share.
                    Ordering::Equal => {
                        *record.place > *tx.copies().get(message.seq, agent)?.state.place()
                    }
                    order => order.is_gt(),
                };
                let copy = tx
                    .copies()
                    .apply(
                        &message,
                        agent,
                        CopyEvent::Merge {
                            record,
                            takes_place: wins,
                        },
                    )?
                    .state;
                if wins {
                    tx.inbound().put_version(message.seq, agent, version)?;
                }
                tx.ring_after_commit(agent);
                if let Some(state) = *outcome {
                    tx.tasks()
                        .apply(message.seq, TaskEvent::Reported { state, wins, copy })?;
                    tx.ring_after_commit(&message.from);
                }
                Ok(())
            }
            Change::Renamed { former, agent, .. } if is_for_conversation(agent) => {
                tx.rename_party(&message, former, agent)
            }
            Change::Deleted { ending, .. } if !message.is_broadcast() => {
                if let Some(ending) = ending {
                    tx.tasks().apply(message.seq, TaskEvent::Ended(ending))?;
                    tx.ring_after_commit(&message.from);
                }
                self.outcome.has_deleted = true;
                tx.delete_for_everyone(&message)
            }
            _ => Ok(()),
        }
    }

    fn is_shared(&self, from: &str, to: &str) -> Result<bool> {
        self.tx.relay().has_address(owner(from, to))
    }
}
