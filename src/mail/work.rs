//! What ties an outcome to code: where a worker's tree stands, and the check that it has passed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a worker's code stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Work {
    /// The top of its git working tree.
    pub folder: String,
    /// There is none on a detached HEAD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    pub commit: String,
    /// How many paths are changed or untracked, and so are not in the commit.
    pub dirty: u32,
}

/// The task's check, which has passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PassedCheck {
    pub command: String,
    /// The commit that it ran on. There is none if the tree was dirty when it began, or HEAD moved meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// For people, as in `3f2a1c9e on main in /src/app, 2 uncommitted`.
impl fmt::Display for Work {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.8}", self.commit)?;
        if let Some(branch) = &self.branch {
            write!(out, " on {branch}")?;
        }
        write!(out, " in {}", self.folder)?;
        match self.dirty {
            0 => Ok(()),
            dirty => write!(out, ", {dirty} uncommitted"),
        }
    }
}

impl fmt::Display for PassedCheck {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.commit {
            Some(commit) => write!(out, "{}, on {commit:.8}", self.command),
            None => write!(out, "{}", self.command),
        }
    }
}
