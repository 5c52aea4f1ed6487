//! Keeping stored times true when the wall clock is set back, or the machine sleeps.
//!
//! The mailbox has a recent reading of the clocks, and each writer first compares its own with that.

use rusqlite::{Row, params};

use super::{
    tx::{queries, text},
    watches::WatchKind,
};
use crate::{
    mail::{
        clock::{AFTER_SLEEP_MS, Interval, Reading, Sleep, Uptime},
        copy::CopyEvent,
        error::Result,
        task_progress::TaskEvent,
    },
    platform::host,
};

/// The stored reading is renewed once it is this old, which spares most changes a write.
const RENEW_AFTER_MS: i64 = 5000;
/// A watch renews it too with each heartbeat. So if it is this old, no watch has been able to run.
const GAP_MS: i64 = 15_000;

/// The columns whose times are compared with the clock, by table, and which rows may have any.
const TIMED: [(&str, &[&str], &str); 8] = [
    (
        "agents",
        &[
            "active",
            "seen",
            "retired",
            "progress",
            "wait_ended",
            "reported",
        ],
        "1",
    ),
    (
        "sessions",
        &[
            "since",
            "seen",
            "told_of_urgent",
            "subagent_seen",
            "limit_since",
            "limit_resets",
        ],
        "1",
    ),
    ("copies", &["due", "first_presented"], "due NOT NULL"),
    ("duties", &["since", "told_at", "check_at"], "1"),
    ("reservations", &["since", "expires"], "1"),
    ("edits", &["expires"], "1"),
    ("wanted_files", &["ask_at"], "1"),
    ("file_requests", &["since"], "since NOT NULL"),
];

queries!(Clock from clock);

/// What the mailbox has recorded of the clocks.
#[derive(Clone, Copy, Default)]
pub(super) struct ClockRecord {
    last: Option<Reading>,
    sleep: Sleep,
}

impl ClockRecord {
    /// The columns `clock, awake, asleep, slept, woke`, which start at `column`. They are null until the first write.
    pub fn at(row: &Row, column: usize) -> rusqlite::Result<Self> {
        let number = |offset: usize| row.get(column + offset);
        let uptime = Uptime {
            awake: number(1)?,
            asleep: number(2)?,
        };
        Ok(Self {
            last: Some(Reading {
                wall: number(0)?,
                uptime,
            }),
            sleep: Sleep {
                from: number(3)?,
                until: number(4)?,
            },
        })
    }
}

impl Clock<'_> {
    fn reading(&self) -> Reading {
        Reading {
            wall: self.now_ms(),
            uptime: self.uptime,
        }
    }

    /// See `Sleep::postpone`.
    pub fn after_sleep(&self, at: i64) -> i64 {
        self.clock_record.get().sleep.postpone(at)
    }

    /// Whether stored times cannot be trusted until somebody has written.
    pub fn has_jumped(&self) -> bool {
        let last = self.clock_record.get().last;
        last.is_some_and(|last| !Interval::between(last, self.reading()).is_steady())
    }

    /// Makes up for whatever the clocks have done since the stored reading, and renews that.
    pub(super) fn follow(&self) -> Result<()> {
        let ClockRecord { last, mut sleep } = self.clock_record.get();
        let now = self.reading();
        let Some(last) = last else {
            return self.record(sleep, Some(host::boot()));
        };
        let interval = Interval::between(last, now);
        if interval.is_steady() && interval.wall < RENEW_AFTER_MS {
            return Ok(());
        }
        let boot = (!interval.is_steady()).then(host::boot);
        let mut last_wall = last.wall;
        if let Some(boot) = &boot
            && let Some(setback) = interval.setback(self.is_recorded_boot(boot)?)
        {
            self.move_times_back(setback)?;
            last_wall = last_wall.saturating_sub(setback);
            sleep.from = sleep.from.saturating_sub(setback);
            sleep.until = sleep.until.saturating_sub(setback);
        }
        if now.wall.saturating_sub(last_wall) >= GAP_MS && self.bridge_gap(last_wall, interval)? {
            // A laptop wakes for moments during the night, and those are no time in which to show progress.
            if !interval.has_suspension() || last_wall >= sleep.until.saturating_add(AFTER_SLEEP_MS)
            {
                sleep.from = last_wall;
            }
            sleep.until = now.wall;
        }
        self.record(sleep, boot)
    }

    fn is_recorded_boot(&self, boot: &str) -> Result<bool> {
        let recorded = self.first("SELECT boot FROM mailbox", [], |row| text(row, 0))?;
        Ok(!boot.is_empty() && recorded.as_deref() == Some(boot))
    }

    fn record(&self, sleep: Sleep, boot: Option<String>) -> Result<()> {
        let now = self.reading();
        self.clock_record.set(ClockRecord {
            last: Some(now),
            sleep,
        });
        self.run(
            "UPDATE mailbox SET clock = ?, awake = ?, asleep = ?, slept = ?, woke = ?, boot = ifnull(?, boot)",
            params![
                now.wall,
                now.uptime.awake,
                now.uptime.asleep,
                sleep.from,
                sleep.until,
                boot
            ],
        )
        .map(drop)
    }

    /// Gives every stored time the age that it really has. A time of 0 stands for none.
    fn move_times_back(&self, by: i64) -> Result<()> {
        for (table, columns, rows) in TIMED {
            let moved = columns
                .iter()
                .map(|column| format!("{column} = iif({column}, {column} - ?1, {column})"));
            let moved = moved.collect::<Vec<_>>().join(", ");
            self.run(&format!("UPDATE {table} SET {moved} WHERE {rows}"), [by])?;
        }
        for task in self.tasks().all_open()? {
            let moved = self.tasks().apply(task.seq, TaskEvent::ClockSetBack(by))?;
            if let Some(due) = moved.and_then(|task| task.due).filter(|_| task.due_is_span) {
                self.change_shown_deadline(task.seq, due)?;
            }
        }
        Ok(())
    }

    /// Nobody has written `since` that time. The watches that were beating then and still run have had no chance to
    /// renew anything, so this does that for them. It says whether the machine has slept.
    fn bridge_gap(&self, since: i64, interval: Interval) -> Result<bool> {
        let watches = self
            .sessions()
            .watches_seen_since(since.saturating_sub(GAP_MS))?;
        let is_running = watches
            .iter()
            .map(|(_, watch)| host::is_running(&watch.host));
        let is_running: Vec<_> = is_running.collect();
        let has_slept = interval.has_suspension()
            || (interval.may_have_pause() && is_running.contains(&Some(true)));
        for ((agent, watch), is_running) in watches.iter().zip(is_running) {
            if !is_running.unwrap_or(has_slept) {
                continue;
            }
            if has_slept {
                self.sessions().take_watch_as_seen(agent, watch)?;
            }
            if let WatchKind::Consume(consumer) = &watch.kind
                && self.renew_leases(agent, consumer, since)?
                && has_slept
            {
                self.agents().note_progress(agent)?;
            }
        }
        Ok(has_slept)
    }

    /// Renews those of the consumer's leases that were running at the time `since`, and says whether there were any.
    fn renew_leases(&self, agent: &str, consumer: &str, since: i64) -> Result<bool> {
        let ending = since..self.now_ms() + AFTER_SLEEP_MS;
        let mut has_renewed = false;
        for copy in self.copies().held_by(agent, consumer)? {
            if copy.due.is_some_and(|due| ending.contains(&due)) {
                let event = CopyEvent::Extend {
                    lease_ms: AFTER_SLEEP_MS,
                };
                self.copies()
                    .apply(&self.envelope(copy.seq)?, agent, event)?;
                has_renewed = true;
            }
        }
        Ok(has_renewed)
    }
}
