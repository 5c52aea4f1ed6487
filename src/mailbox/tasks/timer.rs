//! When a wait looks for the notices that are due. Times are Unix milliseconds.

use std::ops::Range;

use jiff::Timestamp;

use super::due::{DueNotices, Poll};
use crate::{
    mailbox::{BUSY_TIMEOUT_IN_PASSING, Mailbox},
    store::Version,
};

/// Nothing wakes a wait when a worker is killed, so it polls, though no more often than this.
const SHORTEST_MS: i64 = 5_000;
/// Most waits that have mail to find have found it by then, and so never pay for a poll of everyone.
const FIRST_POLL_OF_EVERYONE_MS: i64 = 1000;

/// The interval between polls grows with the number of recipients, which keeps an idle wait cheap.
struct Pace {
    ms_per_recipient: i64,
    longest_ms: i64,
}

const OWN_TASKS: Pace = Pace {
    ms_per_recipient: 200,
    longest_ms: 50_000,
};
/// Every wait polls these, since a task's sender may have none. So each does that more seldom.
const ALL_TASKS: Pace = Pace {
    ms_per_recipient: 1000,
    longest_ms: 300_000,
};

impl Pace {
    /// The span in which no further poll is due, after one that has left `due`.
    fn pause(&self, due: &DueNotices, now: i64) -> Range<i64> {
        let interval =
            (due.polled as i64 * self.ms_per_recipient).clamp(SHORTEST_MS, self.longest_ms);
        now..due.next_stall.unwrap_or(i64::MAX).min(now + interval)
    }
}

/// A clock that jumps out of a pause, either way, makes a poll due.
#[derive(Default)]
pub(in crate::mailbox) struct NoticeTimer {
    /// The mailbox's version at the last look.
    version: Option<Version>,
    next_check: Option<i64>,
    pause_for_own: Range<i64>,
    pause_for_all: Option<Range<i64>>,
}

impl NoticeTimer {
    /// Raises notices if the mailbox has changed or it is time to, and says whether it has looked.
    pub fn look(&mut self, mailbox: &Mailbox, agent: &str, version: Version) -> bool {
        let now = mailbox.now().as_millisecond();
        let pause_for_all = self
            .pause_for_all
            .get_or_insert(now..now + FIRST_POLL_OF_EVERYONE_MS);
        let poll = if !pause_for_all.contains(&now) {
            Poll::Everyone
        } else if !self.pause_for_own.contains(&now) {
            Poll::AllRecipientsOf(agent)
        } else if self.version != Some(version) || self.next_check.is_some_and(|at| at <= now) {
            Poll::Nobody
        } else {
            return false;
        };
        self.version = Some(version);
        match mailbox.raise_all_notices(poll) {
            Ok(left) => {
                self.next_check = left.next_check;
                match poll {
                    Poll::Everyone => *pause_for_all = ALL_TASKS.pause(&left, now),
                    Poll::AllRecipientsOf(_) => self.pause_for_own = OWN_TASKS.pause(&left, now),
                    _ => {}
                }
                // A poll of everyone has covered the agent's own tasks.
                if !self.pause_for_own.contains(&now) {
                    self.pause_for_own = now..pause_for_all.end.min(now + SHORTEST_MS);
                }
            }
            // The wait's own check reports a failure that matters to it.
            Err(error) => {
                let pause = if error.retryable() {
                    BUSY_TIMEOUT_IN_PASSING.as_millis() as i64
                } else {
                    SHORTEST_MS
                };
                self.next_check = None;
                self.pause_for_own = now..now + pause;
                *pause_for_all = now..now + pause;
            }
        }
        true
    }

    /// When the next look is due, unless the mailbox changes first.
    pub fn due(&self) -> Option<Timestamp> {
        let pauses = self.pause_for_all.iter().chain([&self.pause_for_own]);
        let first = pauses.map(|pause| pause.end).chain(self.next_check).min()?;
        Timestamp::from_millisecond(first).ok()
    }
}
