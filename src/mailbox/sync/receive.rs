//! Reading the relay's stream into the mailbox, and keeping the place in it.

use std::time::Instant;

use super::intake::Intake;
pub use super::intake::Received;
pub use crate::store::relay::Position;
use crate::{
    mail::{
        change::{Opened, Rejection, Signer},
        error::Result,
    },
    mailbox::{Mailbox, let_others_write},
    store::Tx,
};

/// A relay envelope as it came from the stream, with the result of verifying it.
pub struct Arrived<'a> {
    pub position: Position,
    pub payload: &'a [u8],
    pub opened: Opened,
}

impl Mailbox {
    /// Runs `job` in one transaction. Only a job that stores mail `is_durable` and synced to disk, because
    /// whatever else a power cut undoes can be read from the stream again.
    pub(super) fn intake(
        &self,
        is_durable: bool,
        job: impl FnOnce(&mut Intake) -> Result<()>,
    ) -> Result<Received> {
        let run = |tx: &Tx| {
            let mut intake = Intake {
                tx,
                machine: tx.machine().unwrap_or_default(),
                outcome: Received::default(),
                holds_changes: tx.held_changes().has_any()?,
            };
            tx.outbox()
                .unrelayed(|| job(&mut intake))
                .map(|()| intake.outcome)
        };
        let outcome = if is_durable {
            self.change(run)?
        } else {
            self.write_derived_and_ring(run)?
        };
        if is_durable && outcome.has_deleted {
            // A failure must not hold up the mail, and the next deletion tries again.
            let _ = self.wipe();
        }
        Ok(outcome)
    }

    pub fn stream_position(&self) -> Result<Position> {
        self.store.read(|tx| Ok(tx.relay().state()?.position))
    }

    /// Applies or rejects consecutive envelopes of the stream, and moves the position past them, all or none.
    /// `incoming` is how many more envelopes wait in the stream.
    pub fn receive(&self, envelopes: &[Arrived], incoming: i64) -> Result<Received> {
        let started = Instant::now();
        let is_durable = envelopes
            .iter()
            .any(|arrived| matches!(arrived.opened, Opened::Accepted(..)));
        let outcome = self.intake(is_durable, |intake| {
            let state = intake.tx.relay().state()?;
            let mut reached = state.position;
            for Arrived {
                position,
                payload,
                opened,
            } in envelopes
            {
                intake.note_gap(state.furthest.max(reached.seq), position.seq)?;
                intake.process(
                    payload,
                    opened,
                    position.time,
                    position.time > Some(state.judged_time),
                )?;
                reached = *position;
            }
            if envelopes
                .iter()
                .any(|arrived| matches!(arrived.opened, Opened::Rejected(Rejection::Untrusted, _)))
            {
                intake.tx.inbound().trim_untrusted()?;
            }
            intake.tx.relay().put_position(reached, incoming)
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
                intake.tx.relay().note_gap(0)?;
                intake.note_missed()?;
                intake.tx.relay().forget_furthest()?;
            }
            intake.tx.relay().put_position(Position::default(), 0)
        })
    }

    /// The stream no longer has anything up to `seq`, all of which is from before `time`, in Unix microseconds.
    pub fn pass_over(&self, seq: i64, time: i64) -> Result<Received> {
        self.intake(false, |intake| {
            let state = intake.tx.relay().state()?;
            if state.furthest > 0 || time > state.joined {
                intake.note_gap(state.furthest, seq + 1)?;
            }
            intake
                .tx
                .relay()
                .put_position(Position { seq, time: None }, 0)
        })
    }

    /// Takes in the envelopes that were rejected before their machine was known to be a member, oldest first.
    ///
    /// `stream_start` is the server's time of the oldest envelope in the stream. Those that the stream still has are
    /// read from there again, in their place among the statements that give their keys.
    pub fn retry_rejected(
        &self,
        trusted: &[Signer],
        open: impl Fn(&[u8]) -> Opened,
        stream_start: i64,
    ) -> Result<()> {
        for signer in trusted {
            while let Some((id, time, payload)) =
                self.store.read(|tx| tx.inbound().first_untrusted(signer))?
            {
                let started = Instant::now();
                if stream_start <= time {
                    self.intake(false, |intake| {
                        intake.tx.inbound().drop_all_untrusted(signer)?;
                        intake.tx.relay().put_position(Position::default(), 0)
                    })?;
                } else {
                    // The envelope is verified again, because whoever can write the mailbox could have changed it.
                    let opened = open(&payload);
                    self.intake(true, |intake| {
                        intake.tx.inbound().drop_untrusted(id)?;
                        intake.process(
                            &payload,
                            &opened,
                            Some(time),
                            matches!(opened, Opened::Rejected(..)),
                        )
                    })?;
                }
                let_others_write(started);
            }
        }
        Ok(())
    }
}
