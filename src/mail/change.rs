//! What one machine tells the others. The field names are a public format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    address::EVERYONE,
    file_change::FileChange,
    plan::Release,
    ranges::Ranges,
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
        /// For a task, how it had ended. The change that said so may come later, or never.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ending: Option<Ending>,
    },
    /// The task waits no more. Several machines may say so, and the first that is heard counts.
    Released {
        id: String,
        release: Release,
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
    /// The sending machine is about to make itself this address's home, unless another's bid is earlier in the stream.
    Bid {
        agent: String,
    },
    File(FileChange),
    /// It only uses up a number.
    Tick,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub state: TaskState,
    /// The id of the reply that finished the task, if that crosses too.
    pub reply: Option<String>,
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
            (Self::Deleted { id, .. }, Self::Deleted { id: other, .. })
            | (Self::Released { id, .. }, Self::Released { id: other, .. }) => id == other,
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
            (Self::Bid { agent }, Self::Bid { agent: other }) => agent == other,
            (Self::File(one), Self::File(other)) => one == other,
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
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub after: i64,
    pub through: i64,
    pub changes: Vec<Numbered>,
    /// The changes have been published before, so a machine that has them does not count a replay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub again: bool,
    /// The machine that made the changes, if another passes them on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<Signer>,
    /// The batch is empty because its machine's log no longer goes back so far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
}

impl Batch {
    pub fn numbers(&self) -> Ranges {
        (self.after, self.through).into()
    }

    /// Keeps about `fraction` of the changes, and at least one. The later ones are left to another batch.
    pub fn shorten(&mut self, fraction: f64) {
        let count = (self.changes.len() as f64 * fraction) as usize;
        self.changes.truncate(count.max(1));
        self.through = self.changes.last().map_or(self.through, |last| last.n);
    }
}

/// In the mailbox, this stands for the machine's own public key, which only its relay knows.
pub const OWN_KEY: &str = "";

/// The numbers of the changes that a machine has, by the public key of the machine that made them.
pub type Inventory = BTreeMap<String, Ranges>;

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
    /// This machine made the changes itself.
    Echo(Batch),
    /// Another member says what it has, and so asks for the rest. It has an entry for each key of the fleet.
    Inventory(Signer, Inventory),
    /// The batch is encrypted with a key that this machine does not have.
    Locked {
        signer: Signer,
        key_id: String,
    },
    /// It is about the fleet, and holds no change.
    NotMail,
}
