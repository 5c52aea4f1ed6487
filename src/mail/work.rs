//! What ties an outcome to code: where a worker's tree stands, and the check that it has passed.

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
    /// The commit that it ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}
