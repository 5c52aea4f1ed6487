//! The ways in which attaching files fails.

use std::io;

use super::{
    attachment::{MAX_BYTES, MAX_CALL_BYTES, MAX_FILES},
    bad_input::BadInput,
    error::Error,
    terms::Terms,
    text::clip,
};

/// Why files cannot be attached. `given` is the entry as the caller wrote it.
#[derive(Debug)]
pub enum AttachError {
    TooMany { count: usize },
    TooLarge { bytes: u64, largest: String },
    TooLargeTogether { bytes: u64 },
    Folder { given: String },
    Special { given: String },
    Remote { given: String },
    Mailbox { given: String },
    Changing { given: String },
    Unreadable { given: String, cause: io::Error },
}

impl AttachError {
    pub fn text(&self, terms: &dyn Terms) -> String {
        let attach = terms.option("attach");
        let refs = terms.option("refs");
        let entry =
            |given: &str, problem: &str| format!("{attach} entry {} {problem}", clip(given));
        match self {
            Self::TooMany { count } => {
                format!(
                    "{attach} has {count} files; the limit is {MAX_FILES}. Pack them into one archive, and attach that."
                )
            }
            Self::TooLarge { bytes, largest } => format!(
                "The attachments are {bytes} bytes; the limit for a message is {MAX_BYTES} (25 MiB). Compress the \
                 largest, {}, or send only its path with {refs}.",
                clip(largest)
            ),
            Self::TooLargeTogether { bytes } => {
                format!(
                    "The drafts attach {bytes} bytes or more; the limit for one call is {MAX_CALL_BYTES} (100 MiB). Send \
                 fewer at a time."
                )
            }
            Self::Folder { given } => entry(
                given,
                &format!(
                    "is a folder. Pack it into an archive and attach that, or send only its path with {refs}."
                ),
            ),
            Self::Special { given } => entry(
                given,
                "is a device, a pipe or a socket. Save the content to a file, and attach that.",
            ),
            Self::Remote { given } => entry(
                given,
                &format!("is on another machine, so it cannot be read. Pass it on with {refs}."),
            ),
            Self::Mailbox { given } => entry(
                given,
                "is the mailbox itself. Attach a copy, made with: agent-mail backup FILE",
            ),
            Self::Changing { given } => entry(
                given,
                "changed while it was read. Wait until it is complete, or copy it and attach the copy.",
            ),
            Self::Unreadable { given, cause } => entry(
                given,
                &format!("cannot be read: {cause}. Give a file that you may read."),
            ),
        }
    }
}

impl From<AttachError> for Error {
    fn from(error: AttachError) -> Self {
        BadInput::Attach(error).into()
    }
}
