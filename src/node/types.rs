//! The requests and answers that only the addon has.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mailbox::{
    Durability,
    delivery::{claim::Failure, lease::Outcome},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MailboxOptions {
    /// Default: `AGENT_MAIL_DB`, or else `~/.agent-mail/mail.db`.
    pub path: Option<String>,
    /// How long a quick call waits for another writer before it throws `busy`. Default: 10,000.
    pub busy_timeout_ms: Option<u32>,
    /// What a finished call survives: a power cut (the default), or any crash of a process.
    #[schemars(with = "Option<String>", extend("enum" = ["power", "process"]))]
    pub durability: Option<Durability>,
}

/// `reserve` takes its paths as an argument, so they are no option.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReserveOptions {
    /// Default: 60. At most 1440.
    pub minutes: Option<f64>,
    /// Where relative paths start. Default: the working directory.
    pub cwd: Option<PathBuf>,
}

/// JavaScript returns `outcome` to its caller, and logs `failed`.
#[derive(Serialize)]
pub struct Release<'a> {
    pub outcome: &'a Outcome,
    pub failed: &'a [Failure],
}
