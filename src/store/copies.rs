//! One recipient's copy of a message: its state, and the stamps that change it.

use rusqlite::{Row, params};

use super::{Tx, tx::text};
use crate::mail::{
    error::Result,
    message::{Envelope, Place, Seq, State},
};

pub struct Copy {
    pub seq: Seq,
    pub state: State,
    pub consumer: String,
    pub presentations: i64,
    /// When the lease or the delay ends, in Unix milliseconds.
    pub due: Option<i64>,
    pub reason: String,
}

/// Which stamps to set. One that is already set keeps its time.
#[derive(Clone, Copy)]
pub struct Stamps {
    pub read: bool,
    pub acked: bool,
}

impl Stamps {
    pub const READ: Self = Self { read: true, acked: false };
    pub const BOTH: Self = Self { read: true, acked: true };
}

/// The state in the columns `place, stamps`, which start at `column`.
pub(super) fn state_at(row: &Row, column: usize) -> rusqlite::Result<State> {
    let stamps: i64 = row.get(column + 1)?;
    Ok(State { place: Place::parse(&text(row, column)?), read: stamps & 1 != 0, acked: stamps & 2 != 0 })
}

impl Tx<'_> {
    /// The copy of a recipient of the message. One with no row has not touched that broadcast.
    pub fn copy(&self, seq: Seq, agent: &str) -> Result<Copy> {
        let sql = "SELECT place, stamps, consumer, ifnull(presentations, 0), due, reason
                   FROM copies WHERE seq = ? AND agent = ?";
        let filed = self.first(sql, params![seq, agent], |row| {
            let (consumer, reason) = (text(row, 2)?, text(row, 5)?);
            Ok(Copy {
                seq,
                state: state_at(row, 0)?,
                consumer,
                presentations: row.get(3)?,
                due: row.get(4)?,
                reason,
            })
        })?;
        let (consumer, reason) = Default::default();
        Ok(filed.unwrap_or(Copy { seq, state: State::NEW, consumer, presentations: 0, due: None, reason }))
    }

    /// Writes to the Python tool's tables; the triggers carry the change to `copies`.
    pub fn stamp(&self, message: &Envelope, agent: &str, stamps: Stamps, now: &str) -> Result<()> {
        let (read_at, acked_at) = (stamps.read.then_some(now), stamps.acked.then_some(now));
        if message.is_broadcast() {
            self.run(
                "INSERT INTO broadcast_acks (message_id, agent, read_at, acked_at)
                 SELECT id, ?2, ?3, ?4 FROM messages WHERE seq = ?1 AND id NOT NULL
                 ON CONFLICT (message_id, agent) DO UPDATE
                 SET read_at = ifnull(read_at, ?3), acked_at = ifnull(acked_at, ?4)",
                params![message.seq, agent, read_at, acked_at],
            )?;
        } else {
            self.run(
                "UPDATE messages SET read_at = ifnull(read_at, ?3), acked_at = ifnull(acked_at, ?4)
                 WHERE seq = ?1 AND recipient = ?2",
                params![message.seq, agent, read_at, acked_at],
            )?;
        }
        Ok(())
    }

    pub fn is_read_by_anyone(&self, broadcast: &Envelope) -> Result<bool> {
        let sql =
            "SELECT 1 FROM broadcast_acks WHERE message_id = ? AND agent <> ? AND read_at NOT NULL LIMIT 1";
        Ok(self.number(sql, [&broadcast.id, &broadcast.from])? == 1)
    }
}
