//! What machines tell each other about a file that one of them lacks. The field names are a public format.

use serde::{Deserialize, Serialize};

use super::attachment::{Hash, Hex, Ticket};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// An address in the project of a message that has the file.
    pub agent: String,
    pub sha256: Hash,
    #[serde(flatten)]
    pub step: FileStep,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum FileStep {
    /// The machine lacks the file, and gets no further with these downloads, of which the last is the newest.
    Wanted { stuck: Vec<Stuck> },
    /// The file is in the stream, or on its way there.
    Offered { ticket: Ticket },
    /// The machine that had asked has the file now.
    Received,
}

/// The next chunk that a download needs, and the machine that uploads it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub machine: String,
    pub ticket: Hex<16>,
    pub chunk: u32,
}
