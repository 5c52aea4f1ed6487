//! Telling from two readings of the clocks whether the wall clock has been set back, or the machine has slept.
//! All times are milliseconds.

use super::stall::MINUTE_MS;

/// A smaller difference between the clocks is noise.
const TOLERANCE_MS: i64 = 2000;
/// The wall clock jumps at least this far ahead of the others when a paused virtual machine goes on.
const LEAST_PAUSE_MS: i64 = 2 * MINUTE_MS;
/// A frozen container sees no jump. It is told from a machine under load by standing still for this long.
const LEAST_FREEZE_MS: i64 = 60 * MINUTE_MS;
/// How long after a sleep a live agent has to show progress, and a live consumer to renew its leases.
pub const AFTER_SLEEP_MS: i64 = MINUTE_MS;

/// How the machine has spent the time since it started. Nobody can set these clocks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Uptime {
    pub awake: i64,
    pub asleep: i64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// Unix time.
    pub wall: i64,
    pub uptime: Uptime,
}

/// What the clocks have done between two readings.
#[derive(Clone, Copy)]
pub struct Interval {
    pub wall: i64,
    asleep: i64,
    /// How much further the wall clock has gone than the others.
    jump: i64,
}

impl Interval {
    pub fn between(earlier: Reading, later: Reading) -> Self {
        let wall = later.wall.saturating_sub(earlier.wall);
        let awake = later.uptime.awake.saturating_sub(earlier.uptime.awake);
        let asleep = later.uptime.asleep.saturating_sub(earlier.uptime.asleep);
        Self {
            wall,
            asleep,
            jump: wall.saturating_sub(awake).saturating_sub(asleep),
        }
    }

    /// Whether time has simply passed.
    pub fn is_steady(self) -> bool {
        self.jump.saturating_abs() <= TOLERANCE_MS
            && self.wall >= -TOLERANCE_MS
            && !self.has_suspension()
    }

    /// How far the wall clock has been set back, if it has. Uptimes can be compared only if both are `of_one_boot`.
    pub fn setback(self, of_one_boot: bool) -> Option<i64> {
        let moved = if of_one_boot {
            self.wall.min(self.jump)
        } else {
            self.wall
        };
        (moved < -TOLERANCE_MS).then_some(moved.saturating_neg())
    }

    pub fn has_suspension(self) -> bool {
        self.asleep > TOLERANCE_MS
    }

    /// Whether it looks as a pause does from inside a virtual machine or a container, which count no time asleep.
    pub fn may_have_pause(self) -> bool {
        self.jump >= LEAST_PAUSE_MS || self.wall > LEAST_FREEZE_MS
    }
}

/// The machine's latest sleep.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sleep {
    pub from: i64,
    pub until: i64,
}

impl Sleep {
    /// When a time limit that was to end `at` that time does end. Nobody can act during a sleep.
    pub fn postpone(self, at: i64) -> i64 {
        if at > self.from {
            at.max(self.until.saturating_add(AFTER_SLEEP_MS))
        } else {
            at
        }
    }
}
