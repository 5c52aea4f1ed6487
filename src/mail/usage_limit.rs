//! A rate or usage limit that a conversation has met, and when to try again. Times are Unix milliseconds.

use super::stall::MINUTE_MS;

const FIRST_PAUSE_MS: i64 = MINUTE_MS;
const LONGEST_PAUSE_MS: i64 = 30 * MINUTE_MS;
/// A limit may be lifted before its reset, so even a weekly one is tried this often. A five-hour one is waited out.
const LONGEST_WAIT_MS: i64 = 6 * 60 * MINUTE_MS;
/// No allowance is for longer than a month, so a later reset is taken for a mistake.
const FURTHEST_RESET_MS: i64 = 32 * 24 * 60 * MINUTE_MS;

/// It lasts through retries that fail, until the model is seen to have answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UsageLimit {
    /// When the conversation first met it.
    pub since: i64,
    /// When the runtime said that it would end, at the latest failure. `reset` says whether that is of use.
    pub resets_at: Option<i64>,
    /// How many retries in a row have been made with no reset time to go by.
    pub retries: i64,
}

impl UsageLimit {
    /// The limit after a turn has failed at it. `earlier` is the one that the conversation had not got past.
    pub fn met(earlier: Option<Self>, resets_at: Option<i64>, now: i64) -> Self {
        let limit = Self {
            since: earlier.map_or(now, |limit| limit.since),
            resets_at,
            retries: earlier.map_or(0, |limit| limit.retries),
        };
        // A runtime may report one failure twice, and the later time must not pass for a reset.
        Self {
            resets_at: limit.reset(now),
            ..limit
        }
    }

    /// The reset to wait for, after a turn that failed at `failed_at`. One that is past or seconds away does not
    /// count, since a server that always gave such a time would be asked without pause.
    pub fn reset(self, failed_at: i64) -> Option<i64> {
        self.resets_at.filter(|at| {
            (FIRST_PAUSE_MS..=FURTHEST_RESET_MS).contains(&at.saturating_sub(failed_at))
        })
    }

    /// When to try again, after a turn that failed at `failed_at`.
    pub fn retry_at(self, failed_at: i64, now: i64) -> i64 {
        let wait = match self.reset(failed_at) {
            Some(at) => (at - failed_at).min(LONGEST_WAIT_MS),
            None => (FIRST_PAUSE_MS << self.retries.clamp(0, 10)).min(LONGEST_PAUSE_MS),
        };
        // A stored failure that lies in the future gives nothing to count from.
        if failed_at > now.saturating_add(FIRST_PAUSE_MS) {
            now
        } else {
            failed_at.saturating_add(wait)
        }
    }

    /// The limit once the retry that was due after `failed_at` has been made.
    pub fn retried(self, failed_at: i64) -> Self {
        let retries = match self.reset(failed_at) {
            Some(_) => 0,
            None => self.retries.max(0).saturating_add(1),
        };
        Self { retries, ..self }
    }
}
