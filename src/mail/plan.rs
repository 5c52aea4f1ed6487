//! How tasks hang together: one that waits for others, and one that takes another's place.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{message::Envelope, task::TaskState, work::Work};

/// The most tasks that one may wait for.
pub const MAX_PREREQUISITES: usize = 50;

/// A task that another waits for, or has waited for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prerequisite {
    pub id: String,
    /// The id of the reply that has its result. Null until it is done, or if it was done with no reply.
    pub reply: Option<String>,
    /// Where its code is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// Absent once it is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<NotDone>,
}

/// Why a task still has to wait for another.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum NotDone {
    Open,
    Failed,
    Cancelled,
    Missing,
}

impl NotDone {
    /// What a sentence says of a task in this state.
    pub fn clause(self) -> &'static str {
        match self {
            Self::Open => "is still open",
            Self::Failed => "has failed",
            Self::Cancelled => "was cancelled",
            Self::Missing => "is not in this mailbox",
        }
    }

    pub fn of(state: TaskState) -> Option<Self> {
        match state {
            TaskState::Done => None,
            TaskState::Failed => Some(Self::Failed),
            TaskState::Cancelled => Some(Self::Cancelled),
            _ => Some(Self::Open),
        }
    }
}

impl Prerequisite {
    pub fn open(id: String) -> Self {
        Self {
            id,
            reply: None,
            work: None,
            state: Some(NotDone::Open),
        }
    }

    pub fn is_done(&self) -> bool {
        self.state.is_none()
    }

    /// Whether it will not be done unless somebody acts.
    pub fn is_dead_end(&self) -> bool {
        self.state.is_some_and(|state| state != NotDone::Open)
    }
}

/// All that is decided when a task stops waiting. Other machines get it, so the field names are a public format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    /// The agent that `any` has chosen, or else the one that the task was for.
    pub to: String,
    pub at: String,
    pub due: Option<String>,
    pub after: Vec<Prerequisite>,
}

impl Release {
    /// The release that `message` has had, if any.
    pub fn of(message: &Envelope) -> Option<Self> {
        let task = message.headers.task.as_ref()?;
        Some(Self {
            to: message.to.clone(),
            at: task.released.clone()?,
            due: task.due.clone(),
            after: message.headers.after.clone(),
        })
    }

    /// Makes `message` what its recipient is to get.
    pub fn apply_to(&self, message: &mut Envelope) {
        let task = message.headers.task.get_or_insert_default();
        // A recipient that was named may have taken another address since.
        if !std::mem::take(&mut task.any).is_empty() {
            message.to = self.to.clone();
        }
        task.state = TaskState::Pending;
        task.released = Some(self.at.clone());
        task.due = self.due.clone();
        task.due_in = None;
        message.headers.after = self.after.clone();
    }
}

/// The task that `reassign` has made this one from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReassignedFrom {
    pub id: String,
    /// Who had it.
    pub agent: String,
    /// What its sender has to say to the new recipient.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// How far that agent had come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
}
