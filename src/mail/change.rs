//! What one machine tells the others. The field names are a public format.

use serde::{Deserialize, Serialize};

use super::{
    address::EVERYONE,
    record::{CopyRecord, Record},
    task::TaskState,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    Message {
        message: Box<Record>,
    },
    State {
        id: String,
        copy: CopyRecord,
        /// The rank of the sending machine's claim to be the home. The change with the highest rank decides
        /// the copy's place, and among equal ranks the one with the highest number does.
        rank: Option<i64>,
        /// For a task: `done` or `failed` if it has ended so with no reply, and otherwise `started`. Other mail has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outcome: Option<TaskState>,
    },
    Deleted {
        id: String,
    },
    /// The message's party `former` has taken the address `agent`.
    Renamed {
        id: String,
        former: String,
        agent: String,
    },
    /// The sending machine is this address's home, unless a claim of a higher rank is known.
    Home {
        agent: String,
        rank: i64,
    },
    /// It only uses up a number.
    Tick,
}

impl Change {
    /// Whether both record the same act. What is looked up at the time of publishing is not compared.
    pub fn is_same_act(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Message { message: one }, Self::Message { message: other }) => {
                one.id == other.id
            }
            (
                Self::State { id, copy, rank, .. },
                Self::State {
                    id: other_id,
                    copy: other_copy,
                    rank: other_rank,
                    ..
                },
            ) => (id, copy, rank) == (other_id, other_copy, other_rank),
            (Self::Deleted { id }, Self::Deleted { id: other }) => id == other,
            (
                Self::Renamed { id, agent, .. },
                Self::Renamed {
                    id: other_id,
                    agent: other_agent,
                    ..
                },
            ) => (id, agent) == (other_id, other_agent),
            (
                Self::Home { agent, rank },
                Self::Home {
                    agent: other_agent,
                    rank: other_rank,
                },
            ) => (agent, rank) == (other_agent, other_rank),
            (one, other) => matches!((one, other), (Self::Tick, Self::Tick)),
        }
    }
}

/// Whether `address` is in one of `projects`. An empty list means all projects.
pub fn is_in_projects(address: &str, projects: &[String]) -> bool {
    let project = address.split_once(':').map(|(project, _)| project);
    projects.is_empty()
        || projects
            .iter()
            .any(|chosen| Some(chosen.as_str()) == project)
}

/// The address to whose project a message belongs: its recipient, or for a broadcast its sender.
pub fn owner<'a>(from: &'a str, to: &'a str) -> &'a str {
    if to == EVERYONE { from } else { to }
}

/// A machine's changes have rising numbers, which it never uses twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Numbered {
    pub n: i64,
    #[serde(flatten)]
    pub change: Change,
}

/// All of a machine's changes whose numbers are above `after`, up to `through`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub after: i64,
    pub through: i64,
    pub changes: Vec<Numbered>,
}

/// The signer of a relay envelope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Signer {
    pub machine: String,
    pub key: String,
}

/// Why a relay envelope was kept out of the mailbox.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rejection {
    Unsigned,
    Altered,
    Untrusted,
    Replay,
    /// The relay envelope is properly signed, but is malformed, or is of another version or fleet.
    Unreadable,
    /// This machine made the relay envelope, and the server would not take it.
    TooLarge,
}

impl Rejection {
    pub const ALL: [Self; 6] = [
        Self::Unsigned,
        Self::Altered,
        Self::Untrusted,
        Self::Replay,
        Self::Unreadable,
        Self::TooLarge,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unsigned => "unsigned",
            Self::Altered => "altered",
            Self::Untrusted => "untrusted",
            Self::Replay => "replay",
            Self::Unreadable => "unreadable",
            Self::TooLarge => "too_large",
        }
    }
}

/// What a relay envelope turns out to be once it is opened.
pub enum Opened {
    Accepted(Signer, Batch),
    Rejected(Rejection, Option<Signer>),
    /// This machine sent the batch itself.
    Echo(Batch),
    /// The batch is encrypted with a key that this machine does not have.
    Locked {
        signer: Signer,
        key_id: String,
    },
    /// It is about the fleet, and holds no change.
    NotMail,
}
