//! A task is a message that stays open until it has an outcome.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conversation::Activity;

/// The sender of the notices that the mailbox itself writes.
pub const POSTMASTER: &str = "agent-mail:postmaster";

/// A task is open while it is `waiting`, `pending` or `started`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// It waits for other tasks, and its recipient does not have it yet.
    Waiting,
    #[default]
    Pending,
    /// Its recipient has read or claimed it.
    Started,
    Done,
    Failed,
    Cancelled,
}

impl TaskState {
    /// The open states come first.
    pub const ALL: [Self; 6] = [
        Self::Waiting,
        Self::Pending,
        Self::Started,
        Self::Done,
        Self::Failed,
        Self::Cancelled,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Pending => "pending",
            Self::Started => "started",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Pending | Self::Started)
    }

    /// Whether it is open and waits no more.
    pub fn is_with_recipient(self) -> bool {
        matches!(self, Self::Pending | Self::Started)
    }
}

/// What a message shows of its task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<String>,
    /// While it waits: the span that it will have from its release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_in: Option<String>,
    /// While it waits: those among whom its recipient will be chosen. Until then, `to` is `project:*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub any: Vec<String>,
    /// For a task with `after`: when its recipient got it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<String>,
    /// The command that must pass for the task to be done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

/// Why the mailbox has written about a task or a message. Later releases may add causes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Notice {
    Late,
    Gone,
    Quiet,
    Unanswered,
    Stranded,
    Escalated,
    Done,
    Failed,
    Cancelled,
    Undelivered,
}

/// What is known of why a task's recipient makes no progress. Later releases may add causes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QuietCause {
    /// It is between turns.
    Idle,
    /// Its runtime waits for a person to allow a tool.
    Permission,
    /// Its runtime waits for a person to answer a question.
    Question,
    /// Its last turn ended in an error.
    Error,
    /// Its last turn ended at a rate or usage limit.
    Limit,
    /// Its machine is silent.
    Machine,
    /// It may be working, and nothing shows that.
    NoSign,
}

impl QuietCause {
    /// The cause for an agent that is blocked for `reason`.
    pub fn of_block(reason: Option<&str>) -> Self {
        match reason.map(Activity::parse) {
            Some(Activity::NeedsPermission) => Self::Permission,
            Some(Activity::NeedsAnswer) => Self::Question,
            Some(Activity::Limited) => Self::Limit,
            _ => Self::Error,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Urgent,
    /// It wakes nobody.
    Fyi,
    #[default]
    Normal,
}

impl Priority {
    pub fn parse(name: &str) -> Option<Self> {
        let known = [
            ("urgent", Self::Urgent),
            ("normal", Self::Normal),
            ("fyi", Self::Fyi),
        ];
        known
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, priority)| priority)
    }

    pub fn is_normal(&self) -> bool {
        *self == Self::Normal
    }
}
