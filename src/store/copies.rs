//! One recipient's copy of a message: its state, its delivery, and the stamps that change it.

use rusqlite::{Row, params, types::Type};

use super::{
    Tx,
    tx::{maybe_text, text},
};
use crate::mail::{
    error::Result,
    message::{Envelope, Place, Seq, State},
    task::Priority,
};

/// Times are Unix milliseconds.
#[derive(Clone, Default)]
pub struct RecipientCopy {
    pub seq: Seq,
    pub agent: String,
    pub state: State,
    /// Of the latest presentation. It outlives the delivery, so that completing twice is harmless.
    pub token: Option<String>,
    pub consumer: Option<String>,
    pub presentations: i64,
    pub first_presented: Option<i64>,
    /// When the lease or the delay ends. Set only while the delivery is unfinished.
    pub due: Option<i64>,
    pub reason: Option<String>,
}

impl RecipientCopy {
    /// The copy in another place, with no lease or delay.
    pub fn moved(self, place: Place) -> Self {
        Self {
            state: State {
                place,
                ..self.state
            },
            due: None,
            ..self
        }
    }
}

/// Which stamps to set. One that is already set keeps its time.
#[derive(Clone, Copy)]
pub struct Stamps {
    pub read: bool,
    pub acked: bool,
}

impl Stamps {
    pub const READ: Self = Self {
        read: true,
        acked: false,
    };
    pub const BOTH: Self = Self {
        read: true,
        acked: true,
    };
}

/// The state in the columns `place, stamps`, which start at `column`.
pub(super) fn state_at(row: &Row, column: usize) -> rusqlite::Result<State> {
    let stamps: i64 = row.get(column + 1)?;
    let place = Place::parse(&text(row, column)?)
        .ok_or_else(|| rusqlite::Error::InvalidColumnType(column, "place".into(), Type::Text))?;
    Ok(State {
        place,
        read: stamps & 1 != 0,
        acked: stamps & 2 != 0,
    })
}

impl Tx<'_> {
    fn copies(&self, which: &str, params: impl rusqlite::Params) -> Result<Vec<RecipientCopy>> {
        let sql = format!(
            "SELECT seq, agent, place, stamps, token, consumer, ifnull(presentations, 0), first_presented, due, reason
             FROM copies {which}"
        );
        self.all(&sql, params, |row| {
            Ok(RecipientCopy {
                seq: row.get(0)?,
                agent: text(row, 1)?,
                state: state_at(row, 2)?,
                token: maybe_text(row, 4)?,
                consumer: maybe_text(row, 5)?,
                presentations: row.get(6)?,
                first_presented: row.get(7)?,
                due: row.get(8)?,
                reason: maybe_text(row, 9)?,
            })
        })
    }

    /// The copy of a recipient of the message. One with no row has not touched that broadcast.
    pub fn copy(&self, seq: Seq, agent: &str) -> Result<RecipientCopy> {
        let filed = self
            .copies("WHERE seq = ? AND agent = ?", params![seq, agent])?
            .pop();
        Ok(filed.unwrap_or_else(|| RecipientCopy {
            seq,
            agent: agent.into(),
            ..RecipientCopy::default()
        }))
    }

    /// The copies of those who have done something with a broadcast, by name.
    pub fn touched_copies(&self, seq: Seq) -> Result<Vec<RecipientCopy>> {
        let touched = "place <> 'own' AND (stamps > 0 OR place NOT IN ('inbox', 'deleted'))";
        self.copies(
            &format!("WHERE seq = ? AND {touched} ORDER BY agent"),
            [seq],
        )
    }

    pub fn copy_with_token(&self, seq: Seq, token: &str) -> Result<Option<RecipientCopy>> {
        Ok(self
            .copies("WHERE seq = ? AND token = ?", params![seq, token])?
            .pop())
    }

    pub fn copy_held_by(&self, agent: &str, consumer: &str) -> Result<Option<RecipientCopy>> {
        let which = "INDEXED BY copies_by_lane WHERE agent = ? AND place = 'in_progress' AND consumer = ? LIMIT 1";
        Ok(self.copies(which, [agent, consumer])?.pop())
    }

    /// When the first of `agent`'s delays, or of other consumers' leases, ends or ended.
    pub fn first_due(&self, agent: &str, consumer: &str) -> Result<Option<i64>> {
        let sql = "SELECT due FROM copies INDEXED BY copies_by_due
                   WHERE agent = ? AND due NOT NULL AND (place = 'pending' OR place = 'in_progress' AND consumer <> ?)
                   ORDER BY due LIMIT 1";
        self.first(sql, [agent, consumer], |row| row.get(0))
    }

    /// Whether fewer of `agent`'s leases and delays have ended by `now` than have not, roughly. It counts
    /// both in growing steps, so that the cost follows the smaller number.
    pub fn has_few_due(&self, agent: &str, now: i64) -> Result<bool> {
        let sql = "SELECT count(*) FROM (
                     SELECT 1 FROM copies INDEXED BY copies_by_due WHERE agent = ? AND due BETWEEN ? AND ? LIMIT +?)";
        let mut limit = 8;
        loop {
            for (is_due, from, to) in [(true, i64::MIN, now), (false, now + 1, i64::MAX)] {
                if self.number(sql, params![agent, from, to, limit])? < limit {
                    return Ok(is_due);
                }
            }
            limit *= 4;
        }
    }

    /// Stores the place and the delivery of a copy. Only `stamp_at` changes its stamps.
    pub(super) fn put(&self, copy: &RecipientCopy) -> Result<()> {
        let RecipientCopy {
            seq,
            agent,
            state,
            token,
            consumer,
            presentations,
            first_presented,
            due,
            reason,
        } = copy;
        let update = || {
            self.run(
                "UPDATE copies SET place = ?3, token = ?4, consumer = ?5, presentations = ?6, first_presented = ?7,
                   due = ?8, reason = ?9 WHERE seq = ?1 AND agent = ?2",
                params![seq, agent, state.place.name(), token, consumer, presentations, first_presented, due, reason],
            )
        };
        if update()? == 0 {
            self.run("INSERT INTO reaching VALUES (?, ?)", params![seq, agent])?;
            update()?;
        }
        Ok(())
    }

    /// Writes to the Python tool's tables; the triggers carry the change to `copies`.
    pub(super) fn stamp_at(
        &self,
        message: &Envelope,
        agent: &str,
        read: Option<&str>,
        acked: Option<&str>,
    ) -> Result<()> {
        let sql = if message.is_broadcast() {
            "INSERT INTO broadcast_acks (message_id, agent, read_at, acked_at)
             SELECT id, ?2, ?3, ?4 FROM messages WHERE seq = ?1
             ON CONFLICT (message_id, agent) DO UPDATE SET read_at = ifnull(read_at, ?3), acked_at = ifnull(acked_at, ?4)"
        } else {
            "UPDATE messages SET read_at = ifnull(read_at, ?3), acked_at = ifnull(acked_at, ?4)
             WHERE seq = ?1 AND recipient = ?2"
        };
        if acked.is_some() && message.headers.priority == Priority::Urgent {
            self.run(
                "DELETE FROM urgent WHERE agent = ? AND message = ?",
                params![agent, message.seq],
            )?;
        }
        self.run(sql, params![message.seq, agent, read, acked])
            .map(drop)
    }

    /// Ends a direct message's delivery on behalf of its sender. If it `is_seen` it is acknowledged, and otherwise
    /// it is hidden too. It gets both stamps either way, since those are all that the Python tool goes by.
    pub fn recall(&self, message: &Envelope, is_seen: bool, at: &str) -> Result<()> {
        if !is_seen {
            self.put(&self.copy(message.seq, &message.to)?.moved(Place::Deleted))?;
        }
        self.stamp_at(message, &message.to, Some(at), Some(at))
    }

    pub(super) fn mark_unread(&self, message: &Envelope, agent: &str) -> Result<()> {
        if message.is_broadcast() {
            self.run(
                "UPDATE broadcast_acks SET read_at = NULL WHERE message_id = ? AND agent = ?",
                [&message.id, agent],
            )?;
        } else {
            self.run(
                "UPDATE messages SET read_at = NULL WHERE seq = ?",
                [message.seq],
            )?;
        }
        Ok(())
    }

    pub fn is_read_by_anyone(&self, broadcast: &Envelope) -> Result<bool> {
        let sql = "SELECT 1 FROM broadcast_acks WHERE message_id = ? AND agent <> ? AND read_at NOT NULL LIMIT 1";
        Ok(self.number(sql, [&broadcast.id, &broadcast.from])? == 1)
    }
}
