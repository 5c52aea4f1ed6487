//! The kinds of entry in the log of events.

use super::{conversation::Activity, task::TaskState};

#[derive(Clone, Copy, PartialEq)]
pub enum EventKind {
    /// A message has arrived.
    Message,
    /// Its sender has cancelled a message before its recipient saw it.
    Withdrawn,
    /// `delete` has removed a message.
    Deleted,
    /// A task has entered this state.
    Task(TaskState),
    /// A conversation has started, or has come to another point in its turn.
    Turn(Activity),
    /// A conversation has ended, or has given up its address.
    Ended,
    Retired,
    /// A change that only the relay has use for, such as to a copy or to a home.
    Relayed,
}

impl EventKind {
    pub fn name(self) -> String {
        match self {
            Self::Message => "message".into(),
            Self::Withdrawn => "withdrawn".into(),
            Self::Deleted => "deleted".into(),
            Self::Task(state) => format!("task_{}", state.name()),
            Self::Turn(Activity::Unreported) => "started".into(),
            Self::Turn(activity) => format!("turn_{}", activity.name()),
            Self::Ended => "ended".into(),
            Self::Retired => "retired".into(),
            Self::Relayed => "relayed".into(),
        }
    }
}
