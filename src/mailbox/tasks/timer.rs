//! When a wait looks for the notices that are due.

use std::ops::{Range, RangeInclusive};

use jiff::Timestamp;

use super::due::{BUSY_TIMEOUT, Poll};
use crate::{mailbox::Mailbox, store::Version};

/// Nothing wakes a wait when a worker is killed, so the wait polls the recipients of its agent's tasks this often.
const POLL_EVERY_MS: RangeInclusive<i64> = 5_000..=50_000;
/// The interval grows with their number, which keeps an idle wait cheap.
const POLL_MS_PER_RECIPIENT: i64 = 200;

/// Times are Unix milliseconds.
#[derive(Default)]
pub(in crate::mailbox) struct NoticeTimer {
    /// The mailbox's version at the last look.
    version: Option<Version>,
    next_check: Option<i64>,
    /// No poll is due in this span. A clock that jumps out of it either way makes one due.
    between_polls: Range<i64>,
}

impl NoticeTimer {
    /// Raises notices if the mailbox has changed or it is time to, and says whether it has looked.
    pub fn look(&mut self, mailbox: &Mailbox, agent: &str, version: Version) -> bool {
        let now = mailbox.now().as_millisecond();
        let polls = !self.between_polls.contains(&now);
        if !polls && self.version == Some(version) && self.next_check.is_none_or(|at| now < at) {
            return false;
        }
        self.version = Some(version);
        let (shortest, longest) = POLL_EVERY_MS.into_inner();
        match mailbox.raise_all_notices(if polls {
            Poll::AllRecipientsOf(agent)
        } else {
            Poll::Nobody
        }) {
            Ok(left) => {
                self.next_check = left.next_check;
                if polls {
                    let interval =
                        (left.polled as i64 * POLL_MS_PER_RECIPIENT).clamp(shortest, longest);
                    self.between_polls =
                        now..left.next_stall.unwrap_or(i64::MAX).min(now + interval);
                }
            }
            // The wait's own check reports a failure that matters to it.
            Err(error) => {
                let pause = if error.retryable() {
                    BUSY_TIMEOUT.as_millis() as i64
                } else {
                    shortest
                };
                self.next_check = None;
                self.between_polls = now..now + pause;
            }
        }
        true
    }

    /// When the next look is due, unless the mailbox changes first.
    pub fn due(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(
            self.next_check
                .unwrap_or(i64::MAX)
                .min(self.between_polls.end),
        )
        .ok()
    }
}
