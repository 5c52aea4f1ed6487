//! Taking in other machines' changes, each exactly once.

use std::{collections::BTreeSet, time::Instant};

use jiff::Timestamp;

use super::{Mailbox, home, let_others_write};
pub use crate::store::relay::Position;
use crate::{
    mail::{
        address::{EVERYONE, is_address},
        change::{Batch, Change, Opened, Rejection, Signer},
        error::Result,
        message::{Envelope, Place},
        record::{CopyRecord, Record},
    },
    store::{Tx, relay::Home},
};

pub struct Arrived<'a> {
    pub position: Position,
    pub payload: &'a [u8],
    pub opened: Opened,
}

/// What there is to tell of the envelopes just taken in.
#[derive(Default)]
pub struct Received {
    pub rejected: Vec<Rejection>,
    pub has_missed: bool,
    /// The addresses whose waits should look again.
    stirred: BTreeSet<String>,
}

impl Received {
    pub fn rejecting(reason: Rejection) -> Self {
        Self { rejected: vec![reason], ..Self::default() }
    }
}

struct Intake<'a> {
    tx: &'a Tx<'a>,
    now: Timestamp,
    outcome: Received,
}

impl Intake<'_> {
    /// An envelope that `is_new` counts if it is rejected. One that is being read again does not.
    fn take(&mut self, payload: &[u8], opened: &Opened, is_new: bool) -> Result<()> {
        let (reason, signer) = match opened {
            Opened::Echo => return Ok(()),
            Opened::Accepted(signer, batch) if self.accept(signer, batch)? => return Ok(()),
            Opened::Accepted(signer, _) => (Rejection::Replay, Some(signer)),
            Opened::Rejected(reason, signer) => (*reason, signer.as_ref()),
        };
        if is_new || reason == Rejection::Untrusted {
            self.tx.keep_rejected(reason, signer, payload, self.now)?;
        }
        if is_new {
            self.tx.count_rejection(reason)?;
            self.outcome.rejected.push(reason);
        }
        Ok(())
    }

    /// False if all of it has been seen. Part of it has if its sender was killed just after publishing.
    fn accept(&mut self, signer: &Signer, Batch { after, through, changes }: &Batch) -> Result<bool> {
        let seen = self.tx.seen(&signer.key)?;
        if seen.iter().any(|(low, high)| low <= after && through <= high) {
            return Ok(false);
        }
        if *after > seen.last().map_or(0, |(_, high)| *high) {
            self.miss(0)?;
        }
        for change in changes.iter().filter(|it| !seen.iter().any(|(low, high)| *low < it.n && it.n <= *high))
        {
            self.apply(&signer.machine, &change.change)?;
        }
        self.tx.see(&signer.key, *after, *through).map(|()| true)
    }

    fn miss(&mut self, envelopes: i64) -> Result<()> {
        self.outcome.has_missed = true;
        self.tx.note_missed(envelopes, self.now)
    }

    /// Notes what lies between the `furthest` envelope read and the one at `seq`.
    fn reach(&mut self, furthest: i64, seq: i64) -> Result<()> {
        if seq > furthest + 1 { self.miss(seq - furthest - 1) } else { Ok(()) }
    }

    fn apply(&mut self, machine: &str, change: &Change) -> Result<()> {
        let tx = self.tx;
        match change {
            Change::Message { message } => self.add(machine, message),
            Change::State { id, .. } | Change::Deleted { id } => {
                let Some(message) = tx.find(id)? else { return tx.keep_early(id, change) };
                match change {
                    _ if !tx.is_since_relay(message.seq)? || !is_shared(tx, &message.from, &message.to)? => {
                        Ok(())
                    }
                    Change::State { copy, .. } => self.restate(&message, copy),
                    _ if message.is_broadcast() => Ok(()),
                    _ => tx.keep_position(&message, self.now).and_then(|()| tx.erase(&message)),
                }
            }
            Change::Home { agent, rank } if is_address(agent) && tx.is_relayed(agent)? => {
                self.outcome.stirred.insert(agent.clone());
                home::consider(tx, agent, &Home { machine: machine.into(), rank: *rank })
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, machine: &str, sent: &Record) -> Result<()> {
        if !is_shared(self.tx, &sent.from, &sent.to)? || self.tx.find(&sent.id)?.is_some() {
            return Ok(());
        }
        let refs: Vec<_> = sent.refs.iter().flatten().map(|path| format!("{machine}:{path}")).collect();
        // Only text that is no list of paths goes unmarked.
        let refs_raw = sent.refs_raw.clone().filter(|raw| serde_json::from_str::<Vec<String>>(raw).is_err());
        let (refs, origin) = (sent.refs.as_ref().map(|_| refs), Some(machine.into()));
        self.tx.insert_record(&Record { refs, refs_raw, origin, copies: Vec::new(), ..sent.clone() })?;
        self.outcome.stirred.insert(sent.to.clone());
        self.tx.take_early(&sent.id)?.iter().try_for_each(|change| self.apply(machine, change))
    }

    fn restate(&mut self, message: &Envelope, theirs: &CopyRecord) -> Result<()> {
        if theirs.check(&message.to).is_err() {
            return Ok(());
        }
        let (tx, ours) = (self.tx, self.tx.copy(message.seq, &theirs.agent)?);
        self.outcome.stirred.insert(theirs.agent.clone());
        // After a tie or a move, a former home's word does not take a message from a consumer here.
        if ours.state.place == Place::InProgress
            && ours.token.is_some()
            && home::elsewhere(tx, &ours.agent)?.is_none()
        {
            return tx.merge_stamps(message, theirs);
        }
        tx.merge_copy(message, theirs)
    }
}

fn is_shared(tx: &Tx, from: &str, to: &str) -> Result<bool> {
    tx.is_relayed(if to == EVERYONE { from } else { to })
}

impl Mailbox {
    /// `is_mail` asks for a sync. The rest can be read from the stream again.
    fn intake(&self, is_mail: bool, job: impl FnOnce(&mut Intake) -> Result<()>) -> Result<Received> {
        let run = |tx: &Tx, now| {
            let mut intake = Intake { tx, now, outcome: Received::default() };
            tx.unrelayed(|| job(&mut intake)).map(|()| intake.outcome)
        };
        if is_mail {
            self.change_then(run, |outcome| outcome.stirred.iter().for_each(|agent| self.ring(agent)))
        } else {
            self.store.write_derived(|tx| run(tx, self.now()))
        }
    }

    pub fn stream_position(&self) -> Result<Position> {
        self.store.read(|tx| Ok(tx.relay_state()?.position))
    }

    /// Applies or rejects consecutive envelopes of the stream, and moves the position past them, all or none.
    /// `incoming` more wait behind them.
    pub fn receive(&self, envelopes: &[Arrived], incoming: i64) -> Result<Received> {
        let started = Instant::now();
        let is_mail = envelopes.iter().any(|it| matches!(it.opened, Opened::Accepted(..)));
        let outcome = self.intake(is_mail, |intake| {
            let state = intake.tx.relay_state()?;
            let mut reached = state.position;
            for Arrived { position, payload, opened } in envelopes {
                intake.reach(state.furthest.max(reached.seq), position.seq)?;
                intake.take(payload, opened, position.time > Some(state.judged_time))?;
                reached = *position;
            }
            if !intake.outcome.rejected.is_empty()
                || envelopes.iter().any(|it| matches!(it.opened, Opened::Rejected(..)))
            {
                intake.tx.trim_rejected()?;
            }
            intake.tx.put_position(reached, incoming)
        })?;
        if incoming > 0 {
            let_others_write(started);
        }
        Ok(outcome)
    }

    /// The stream will be read from its start. If it `is_rewritten`, what was not yet read may be lost.
    pub fn rewind(&self, is_rewritten: bool) -> Result<Received> {
        self.intake(false, |intake| {
            if is_rewritten {
                intake.miss(0)?;
                intake.tx.forget_furthest()?;
            }
            intake.tx.put_position(Position::default(), 0)
        })
    }

    /// The stream no longer has anything up to `seq`.
    pub fn pass_over(&self, seq: i64) -> Result<Received> {
        self.intake(false, |intake| {
            intake.reach(intake.tx.relay_state()?.furthest, seq + 1)?;
            intake.tx.put_position(Position { seq, time: None }, 0)
        })
    }

    /// Takes in the kept envelopes of machines that are now trusted, oldest first, and counts them.
    pub fn retry_rejected(&self, trusted: &[Signer], open: impl Fn(&[u8]) -> Opened) -> Result<i64> {
        let mut retried = 0;
        if self.machine()?.is_none() {
            return Ok(0);
        }
        for signer in trusted {
            while let Some((id, payload)) = self.store.read(|tx| tx.first_untrusted(signer))? {
                // Whoever can write the mailbox could have changed it since.
                let (opened, started) = (open(&payload), Instant::now());
                self.intake(true, |intake| match intake.tx.take_rejected(id)? {
                    true => intake.take(&payload, &opened, matches!(opened, Opened::Rejected(..))),
                    false => Ok(()),
                })?;
                retried += 1;
                let_others_write(started);
            }
        }
        Ok(retried)
    }
}
