//! Bad input that only the command line can be given.

use crate::mail::{error::Error, text::clip};

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    #[error("Unknown --fields: {}. Choose from {}.", clip(&unknown.join(",")), valid.join(","))]
    UnknownFields {
        unknown: Vec<String>,
        valid: Vec<String>,
    },

    #[error(
        "Invalid --refs JSON: {}. It must be a JSON array of strings. Use --ref PATH instead, once for each \
         path; that needs no escaping.",
        clip(given)
    )]
    RefsJson { given: String },

    /// Given to `describe`. The explanation is the parser's, which names the nearest command.
    #[error("{explanation}")]
    UnknownCommand { explanation: String },

    #[error("watch has no --{flag}. {instead}")]
    GuessedWatchFlag {
        flag: &'static str,
        instead: &'static str,
    },

    #[error(
        "Cannot start '{}': {cause}. Give a program that is on PATH, or its path; for shell syntax use \
         -- sh -c 'exec …'. The message was not presented.",
        clip(program)
    )]
    CannotStart {
        program: String,
        cause: std::io::Error,
    },

    #[error(
        "Cannot run {}: {cause}. Give a program that is on PATH, or its path.",
        clip(program)
    )]
    CannotNotify {
        program: String,
        cause: std::io::Error,
    },
}

impl From<CliError> for Error {
    fn from(error: CliError) -> Self {
        Self::Command(Box::new(error))
    }
}
