//! When an agent that should be working counts as stalled. Times are Unix milliseconds.

use super::{
    agent_state::{AgentState, StateReport},
    task::{Notice, QuietCause},
};

pub const MINUTE_MS: i64 = 60 * 1000;
/// The time of what will not happen.
pub const NEVER: i64 = i64::MAX;
/// An agent that has been gone for this long is reported, as is a lease that ran out this long ago.
pub const GONE_AFTER_MS: i64 = MINUTE_MS;
/// So is an agent that has made no progress for this long, and is known not to be working.
pub const QUIET_AFTER_MS: i64 = 10 * MINUTE_MS;
/// One that may be working gets longer, since a single tool call can be slow.
const QUIET_AT_WORK_AFTER_MS: i64 = 30 * MINUTE_MS;

/// What will be true from the time `at` on, if nothing changes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stall {
    pub kind: StallKind,
    /// The end, or the last progress.
    pub began: i64,
    pub at: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StallKind {
    Ended,
    LeaseRanOut,
    Quiet(QuietCause),
}

impl StallKind {
    /// How long it lasts before it is reported.
    pub fn patience(self) -> i64 {
        match self {
            Self::Ended | Self::LeaseRanOut => GONE_AFTER_MS,
            Self::Quiet(QuietCause::NoSign | QuietCause::Machine) => QUIET_AT_WORK_AFTER_MS,
            Self::Quiet(_) => QUIET_AFTER_MS,
        }
    }
}

impl Stall {
    fn new(kind: StallKind, began: i64) -> Self {
        let at = began.saturating_add(kind.patience());
        Self { kind, began, at }
    }

    /// The stall of an agent in the state `report`, which has been expected to make progress `since` that time.
    pub fn of(report: &StateReport, since: i64, now: i64) -> Self {
        let quiet = |cause| Self::new(StallKind::Quiet(cause), since);
        let ended = Self::new(StallKind::Ended, report.since.unwrap_or(now));
        match report.state {
            AgentState::Retired => Self {
                at: ended.began.min(now),
                ..ended
            },
            // A death counts from when it is first noticed.
            AgentState::Gone if report.has_unrecorded_death => Self::new(StallKind::Ended, now),
            AgentState::Gone => ended,
            _ if report.is_retrying() => quiet(QuietCause::Limit),
            AgentState::Idle | AgentState::Away => quiet(QuietCause::Idle),
            AgentState::Blocked => quiet(QuietCause::of_block(report.reason)),
            _ if report.is_on_silent_machine() => quiet(QuietCause::Machine),
            AgentState::Working | AgentState::Unknown => quiet(QuietCause::NoSign),
        }
    }

    pub fn of_lease(ends: i64) -> Self {
        Self::new(StallKind::LeaseRanOut, ends)
    }

    pub fn notice(self) -> Notice {
        match self.kind {
            StallKind::Ended | StallKind::LeaseRanOut => Notice::Gone,
            StallKind::Quiet(_) => Notice::Quiet,
        }
    }

    pub fn cause(self) -> Option<QuietCause> {
        match self.kind {
            StallKind::Quiet(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether waiting for another agent can explain it. One that is blocked or has ended could not act on an answer.
    pub fn is_excusable(self) -> bool {
        matches!(
            self.cause(),
            Some(QuietCause::Idle | QuietCause::NoSign | QuietCause::Machine)
        )
    }
}
