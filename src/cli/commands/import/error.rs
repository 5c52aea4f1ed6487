//! The ways in which a file fails to be an export.

use std::io;

use super::lines::{MAX_LINE_BYTES, MAX_LINE_VALUES};
use crate::{
    cli::commands::export::{FORMAT, VERSION},
    mail::{error::Error, text::clip},
};

/// Why the file called `name` cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "Cannot read {}: {cause}. Give a file that `agent-mail export` wrote.",
        clip(name)
    )]
    Unreadable { name: String, cause: io::Error },

    #[error(
        "Cannot copy the pipe to a temporary file: {0}. Set TMPDIR to a folder with room, or give a file."
    )]
    CannotCopy(io::Error),

    #[error("Cannot import line {number} of {}: {cause}", clip(name))]
    Line {
        name: String,
        number: u64,
        cause: LineError,
    },
}

impl From<ImportError> for Error {
    fn from(error: ImportError) -> Self {
        Self::Command(Box::new(error))
    }
}

/// What is wrong with one line.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("it cannot be read ({0}).")]
    Unreadable(io::Error),

    #[error(
        "it cannot be copied to a temporary file ({0}). Set TMPDIR to a folder with room, or give a file."
    )]
    CannotCopy(io::Error),

    #[error("it is over {} MiB, which is the limit. Remove that message, or move the mailbox with `agent-mail backup`.", MAX_LINE_BYTES >> 20)]
    TooLong,

    #[error(
        "it has over {MAX_LINE_VALUES} values in its arrays and objects, which is the limit. Correct the line."
    )]
    TooManyValues,

    #[error("the file is empty. Give what `agent-mail export` printed.")]
    Empty,

    #[error(
        "this is a mailbox, not an export. Run export with AGENT_MAIL_DB set to it, and import that."
    )]
    Mailbox,

    #[error("the file is compressed. Pipe it through gunzip into: import -")]
    Compressed,

    #[error(
        "it has NUL bytes: the file is binary, UTF-32, or UTF-16 without a byte-order mark. Save it as UTF-8."
    )]
    Nul,

    #[error("it is not UTF-8. Save the file as UTF-8.")]
    NotUtf8,

    #[error("its lines end in CR alone. Save the file with LF or CRLF.")]
    CrLineEnds,

    #[error(
        "it is not the header of an export, {{\"format\":\"{FORMAT}\",\"version\":{VERSION}}}. Give what \
         `agent-mail export` printed, with one JSON object on each line."
    )]
    NoHeader,

    #[error("its header is malformed ({}). Correct it, or export again.", without_line(.0))]
    MalformedHeader(serde_json::Error),

    #[error("it has version {0}, and this agent-mail reads {VERSION}. Upgrade it.")]
    UnknownVersion(u64),

    #[error("it is not a message ({}). Correct the line, or export again.", without_line(.0))]
    MalformedMessage(serde_json::Error),

    /// The line is a message that `Record::check` refuses, for the given reason.
    #[error("{0}. Correct the line.")]
    InvalidMessage(String),

    #[error(
        "the export is cut short, with {missing} of its messages missing. Export again; or, if you removed \
         them, remove \"messages\" from its header too."
    )]
    CutShort { missing: u64 },
}

/// The parser is given one line at a time, so the line number in its error would mislead.
fn without_line(error: &serde_json::Error) -> String {
    clip(&error.to_string().replace(" at line 1 column", " at column")).into()
}
