//! Rows of `copies`. `Copies::apply` is the one place that changes a copy, along with all that follows from it.

use rusqlite::{Params, Row, params, types::Type};

use super::tx::{maybe_text, queries, text};
use crate::{
    mail::{
        address::EVERYONE,
        copy::{CopyEvent, DeliveryState, Folder, RecipientCopy, State},
        error::Result,
        event::EventKind,
        message::{Envelope, Seq},
        record::CopyRecord,
        stall::Stall,
        task::Priority,
        task_progress::TaskEvent,
        time::millis,
    },
    platform::local_time::stamp,
};

queries!(Copies from copies);

/// The state in the columns `folder, delivery, stamps`, which start at `column`.
pub(super) fn state_at(row: &Row, column: usize) -> rusqlite::Result<State> {
    let invalid = |name: &str| rusqlite::Error::InvalidColumnType(column, name.into(), Type::Text);
    let stamps: i64 = row.get(column + 2)?;
    Ok(State {
        folder: Folder::parse(row.get_ref(column)?.as_str()?).ok_or_else(|| invalid("folder"))?,
        delivery: DeliveryState::parse(row.get_ref(column + 1)?.as_str()?)
            .ok_or_else(|| invalid("delivery"))?,
        read: stamps & 1 != 0,
        acked: stamps & 2 != 0,
    })
}

/// The column `stamps`.
pub(super) fn stamp_bits(state: State) -> i64 {
    i64::from(state.read) + 2 * i64::from(state.acked)
}

/// The copy that `agent` has of `message` before anything has been done with it.
pub(super) fn untouched(message: &Envelope, agent: &str) -> RecipientCopy {
    let folder = if message.is_unreleased() {
        Folder::Waiting
    } else if message.is_own_mail_of(agent) {
        Folder::Sent
    } else {
        Folder::Inbox
    };
    RecipientCopy {
        seq: message.seq,
        agent: agent.into(),
        is_broadcast: message.is_broadcast(),
        state: State {
            folder,
            ..State::default()
        },
        ..RecipientCopy::default()
    }
}

impl Copies<'_> {
    fn select(&self, which: &str, params: impl Params) -> Result<Vec<RecipientCopy>> {
        let sql = format!("SELECT seq, agent, broadcast, folder, delivery, stamps, token, consumer, presentations, first_presented,
               due, reason FROM copies {which}");
        self.all(&sql, params, |row| {
            Ok(RecipientCopy {
                seq: row.get(0)?,
                agent: text(row, 1)?,
                is_broadcast: row.get(2)?,
                state: state_at(row, 3)?,
                token: maybe_text(row, 6)?,
                consumer: maybe_text(row, 7)?,
                presentations: row.get(8)?,
                first_presented: row.get(9)?,
                due: row.get(10)?,
                reason: maybe_text(row, 11)?,
            })
        })
    }

    pub(super) fn stored(&self, seq: Seq, agent: &str) -> Result<Option<RecipientCopy>> {
        Ok(self
            .select("WHERE seq = ? AND agent = ?", params![seq, agent])?
            .pop())
    }

    /// The copy of a recipient of the message. One with no row has not touched that broadcast.
    pub fn get(&self, seq: Seq, agent: &str) -> Result<RecipientCopy> {
        let untouched = || RecipientCopy {
            seq,
            agent: agent.into(),
            is_broadcast: true,
            ..RecipientCopy::default()
        };
        Ok(self.stored(seq, agent)?.unwrap_or_else(untouched))
    }

    /// Every copy of the message that has a row, by agent.
    pub fn of_message(&self, seq: Seq) -> Result<Vec<RecipientCopy>> {
        self.select("WHERE seq = ? ORDER BY agent", [seq])
    }

    pub fn with_token(&self, seq: Seq, token: &str) -> Result<Option<RecipientCopy>> {
        Ok(self
            .select("WHERE seq = ? AND token = ?", params![seq, token])?
            .pop())
    }

    pub fn held_by(&self, agent: &str, consumer: &str) -> Result<Vec<RecipientCopy>> {
        let which = "INDEXED BY copies_by_lane
                     WHERE agent = ? AND folder = 'inbox' AND delivery = 'leased' AND consumer = ?";
        self.select(which, [agent, consumer])
    }

    /// When the message of a live lease that `agent` holds was first presented. The leases of `except` do not count.
    pub fn leased_since(&self, agent: &str, except: Option<&str>) -> Result<Option<i64>> {
        let sql = "SELECT ifnull(first_presented, ?2) FROM copies INDEXED BY copies_by_lane
                   WHERE agent = ?1 AND folder = 'inbox' AND delivery = 'leased' AND due > ?2 AND (consumer = ?3) IS NOT TRUE LIMIT 1";
        self.first(sql, params![agent, self.now_ms(), except], |row| row.get(0))
    }

    /// When the first of `agent`'s delays, or of other consumers' leases, ends or ended.
    pub fn first_due(&self, agent: &str, consumer: &str) -> Result<Option<i64>> {
        let sql = "SELECT due FROM copies INDEXED BY copies_by_due
                   WHERE agent = ? AND due NOT NULL AND (delivery = 'released' OR consumer <> ?) ORDER BY due LIMIT 1";
        self.first(sql, [agent, consumer], |row| row.get(0))
    }

    /// Whether fewer of `agent`'s leases and delays have ended than have not, roughly. It counts both in growing
    /// steps, so that the cost follows the smaller number.
    pub fn has_few_due(&self, agent: &str) -> Result<bool> {
        let sql = "SELECT count(*) FROM (
                     SELECT 1 FROM copies INDEXED BY copies_by_due WHERE agent = ? AND due BETWEEN ? AND ? LIMIT +?)";
        let now = self.now_ms();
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

    /// The last `limit` messages that were cancelled before each recipient saw them.
    pub fn withdrawn(&self, limit: i64) -> Result<Vec<Seq>> {
        let sql = "SELECT c.seq FROM tally AS t CROSS JOIN copies AS c WHERE t.folder = 'withdrawn' AND c.agent = t.agent
                     AND c.seq IN (SELECT seq FROM copies WHERE agent = t.agent AND folder = 'withdrawn'
                       AND delivery = 'none' AND stamps = t.stamps ORDER BY seq DESC LIMIT +?)";
        self.all(sql, [limit], |row| row.get(0))
    }

    pub fn is_read_by_anyone(&self, broadcast: &Envelope) -> Result<bool> {
        let sql =
            "SELECT 1 FROM broadcast_acks WHERE message_id = ? AND agent <> ? AND read_at NOT NULL";
        self.exists(sql, [&broadcast.id, &broadcast.from])
    }

    /// When `agent` read the message, and when it acknowledged it.
    pub(super) fn stamp_times(
        &self,
        message: &Envelope,
        agent: &str,
    ) -> Result<[Option<String>; 2]> {
        let times = |row: &Row| Ok([maybe_text(row, 0)?, maybe_text(row, 1)?]);
        let found = if message.is_broadcast() {
            let sql = "SELECT read_at, acked_at FROM broadcast_acks
                       WHERE message_id = (SELECT id FROM messages WHERE seq = ?) AND agent = ? AND agent <> '*'";
            self.first(sql, params![message.seq, agent], times)?
        } else {
            self.first(
                "SELECT read_at, acked_at FROM messages WHERE seq = ?",
                [message.seq],
                times,
            )?
        };
        Ok(found.unwrap_or_default())
    }

    /// The copy as it is exported and relayed.
    pub(super) fn record(&self, message: &Envelope, copy: &RecipientCopy) -> Result<CopyRecord> {
        let [read_at, acked_at] = self.stamp_times(message, &copy.agent)?;
        Ok(CopyRecord {
            agent: copy.agent.clone(),
            place: copy.state.place().into(),
            read_at,
            acked_at,
            consumer: copy.consumer.clone(),
            presentations: copy
                .presentations
                .try_into()
                .ok()
                .filter(|count| *count > 0),
            first_presented_ms: copy.first_presented,
            due_ms: copy.due,
            reason: copy.reason.clone(),
        })
    }

    /// Does what `event` means to `agent`'s copy of `message`, and gives the copy as it then is. An agent's own acts
    /// come through `Acting`.
    pub fn apply(
        &self,
        message: &Envelope,
        agent: &str,
        event: CopyEvent,
    ) -> Result<RecipientCopy> {
        self.apply_to(message, agent, self.stored(message.seq, agent)?, event)
    }

    /// As `apply`, for a caller that has the row, or knows that there is none.
    pub(super) fn apply_to(
        &self,
        message: &Envelope,
        agent: &str,
        stored: Option<RecipientCopy>,
        event: CopyEvent,
    ) -> Result<RecipientCopy> {
        let is_stored = stored.is_some();
        let before = stored.unwrap_or_else(|| untouched(message, agent));
        let after = before.after(event, self.now_ms(), message.is_own_mail_of(agent));
        if !is_stored {
            self.insert(message, &after)?;
        } else if after != before {
            self.update(&before, &after)?;
        }
        if after == before {
            return Ok(after);
        }
        if (after.state.read, after.state.acked) != (before.state.read, before.state.acked) {
            self.write_stamps(message, &after, event)?;
        }
        let task = if message.headers.task.is_some() && agent == message.to {
            let change = TaskEvent::CopyChanged {
                cause: event,
                before: before.state,
                after: after.state,
                has_check: message.check().is_some(),
            };
            if let Some(lease_ends) = after.due.filter(|_| after.state.is_leased()) {
                let check = TaskEvent::CheckBy(Stall::of_lease(lease_ends).at);
                self.tasks().apply(message.seq, check)?;
            }
            let has_failed_twice = before.state.is_failed() && after.state.is_failed();
            if has_failed_twice && before.first_presented != after.first_presented {
                self.tasks().apply(message.seq, TaskEvent::FailedAgain)?;
            }
            self.tasks().apply(message.seq, change)?
        } else {
            None
        };
        if is_stored && before.state.is_unacked() && !after.state.is_unacked() {
            self.duties().follow_settled(message.seq, agent)?;
        }
        if after.state.is_withdrawn() && !before.state.is_withdrawn() {
            self.events()
                .record_about(EventKind::Withdrawn, agent, message)?;
        }
        self.outbox().queue_copy(message, &after, task.as_ref())?;
        Ok(after)
    }

    fn insert(&self, message: &Envelope, copy: &RecipientCopy) -> Result<()> {
        let RecipientCopy {
            seq,
            agent,
            is_broadcast,
            state,
            token,
            consumer,
            presentations,
            first_presented,
            due,
            reason,
        } = copy;
        self.run(
            "INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
            params![
                seq,
                agent,
                is_broadcast,
                message.headers.priority == Priority::Urgent,
                state.folder.name(),
                state.delivery.name(),
                stamp_bits(*state),
                token,
                consumer,
                presentations,
                first_presented,
                due,
                reason,
            ],
        )?;
        self.lanes().count(copy, 1)?;
        if *is_broadcast && agent != EVERYONE {
            self.lanes().split_gap(agent, *seq)?;
            self.agents().note_sign(agent, None)?;
        }
        Ok(())
    }

    fn update(&self, before: &RecipientCopy, after: &RecipientCopy) -> Result<()> {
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
            ..
        } = after;
        self.run(
            "UPDATE copies SET folder = ?, delivery = ?, stamps = ?, token = ?, consumer = ?, presentations = ?,
               first_presented = ?, due = ?, reason = ? WHERE seq = ? AND agent = ?",
            params![
                state.folder.name(),
                state.delivery.name(),
                stamp_bits(*state),
                token,
                consumer,
                presentations,
                first_presented,
                due,
                reason,
                seq,
                agent,
            ],
        )?;
        if after.state != before.state {
            self.lanes().count(after, 1)?;
            self.lanes().count(before, -1)?;
        }
        Ok(())
    }

    /// Makes the Python tool's tables agree with the copy's stamps. One that is already set keeps its time.
    fn write_stamps(
        &self,
        message: &Envelope,
        copy: &RecipientCopy,
        event: CopyEvent,
    ) -> Result<()> {
        let State { read, acked, .. } = copy.state;
        let [read_at, acked_at] = match event {
            CopyEvent::Observe(_) => self.stamp_times(message, &copy.agent)?,
            CopyEvent::Merge { record, .. } => [record.read_at.clone(), record.acked_at.clone()],
            _ => [Some(stamp(self.now)), acked.then(|| stamp(self.now))],
        };
        if !matches!(event, CopyEvent::Observe(_)) {
            let sql = if copy.is_broadcast {
                "INSERT INTO broadcast_acks (message_id, agent, read_at, acked_at)
                 SELECT id, ?2, iif(?3, ?4, NULL), ?5 FROM messages WHERE seq = ?1
                 ON CONFLICT (message_id, agent) DO UPDATE
                 SET read_at = iif(?3, ifnull(read_at, ?4), NULL), acked_at = ifnull(acked_at, ?5)"
            } else {
                "UPDATE messages SET read_at = iif(?3, ifnull(read_at, ?4), NULL), acked_at = ifnull(acked_at, ?5) WHERE seq = ?1"
            };
            self.run(sql, params![copy.seq, copy.agent, read, read_at, acked_at])?;
        }
        if read && !copy.state.is_kept_back() {
            let at = acked_at.or(read_at).as_deref().and_then(millis);
            self.agents().note_sign(&copy.agent, at)?;
            // Our own calls record their progress themselves.
            if let (CopyEvent::Observe(_), Some(at)) = (event, at) {
                self.agents()
                    .note_progress_at(&copy.agent, at.min(self.now_ms()))?;
            }
        }
        Ok(())
    }

    /// Gives the copy that `former` has of `message` to the recipient that the message now has, with any lease.
    pub(super) fn hand_over(&self, message: &Envelope, former: &str) -> Result<()> {
        let before = self.get(message.seq, former)?;
        let after = RecipientCopy {
            agent: message.to.clone(),
            ..before.clone()
        };
        self.remove(&before)?;
        self.insert(message, &after)?;
        let task = self.tasks().get(message.seq)?;
        self.outbox().queue_copy(message, &after, task.as_ref())
    }

    pub(super) fn remove(&self, copy: &RecipientCopy) -> Result<()> {
        self.run(
            "DELETE FROM copies WHERE seq = ? AND agent = ?",
            params![copy.seq, copy.agent],
        )?;
        self.lanes().count(copy, -1)
    }
}
