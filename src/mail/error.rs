//! Every way an operation fails. An error is data, which a front end turns into text in its own terms.

use std::{fmt, path::PathBuf};

use super::{
    bad_input::BadInput,
    terms::{Call, Shell, Terms},
    text::{MAX_ERROR_BYTES, bound_error, fits_in},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub const MIN_SHORT_ID: usize = 6;

#[derive(Debug)]
pub enum Error {
    Input(BadInput),
    /// Bad input to something that only one front end has. The cause is of that module's own error type.
    Command(Box<dyn std::error::Error + Send + Sync>),
    /// A command line that cannot be parsed, or lacks something.
    Missing(String),
    /// All that is wrong with one send.
    Problems(Vec<Error>),
    NotFound {
        id: String,
    },
    NotRecipient {
        agent: String,
        id: String,
        from: String,
        to: String,
    },
    NotSender {
        agent: String,
        id: String,
        from: String,
    },
    /// A reply names one sender, and its token belongs to `holder`.
    NotHolder {
        agent: String,
        token: String,
        holder: String,
    },
    NotHome {
        agent: String,
        home: String,
    },
    Leased {
        id: String,
        consumer: String,
        until: String,
    },
    Reserved {
        holder: String,
        path: String,
        until: String,
    },
    StaleDelivery {
        token: String,
        cause: StaleCause,
    },
    Replay {
        sender: String,
        key: String,
    },
    Busy {
        path: PathBuf,
        cause: String,
    },
    Storage {
        path: PathBuf,
        cause: String,
        remedy: String,
    },
    NewerFormat {
        path: PathBuf,
        format: i64,
    },
    /// The answer could not be handed to the caller.
    Output(String),
    OutputStalled,
    Closed,
    /// SQLite's own error, until `Store` turns it into `Busy` or `Storage`, which name the path and a remedy.
    Sqlite(rusqlite::Error),
    /// Another error, with a note of what has taken effect in spite of it.
    Noted {
        error: Box<Error>,
        note: String,
    },
}

/// Why a token no longer holds its message.
#[derive(Debug, Clone, Copy)]
pub enum StaleCause {
    Deleted,
    Superseded,
    Acknowledged,
    Cancelled,
    Released,
    Failed,
    Moved,
}

impl Error {
    /// The error for an id that names no stored message.
    pub fn no_message(id: &str) -> Self {
        match check_id(id) {
            Ok(()) => Self::NotFound { id: id.into() },
            Err(invalid) => invalid,
        }
    }

    /// Returns a single problem as it is, several as a numbered list, and success if there are none.
    pub fn all(mut problems: Vec<Error>) -> Result<()> {
        match problems.len() {
            0 => Ok(()),
            1 => Err(problems.remove(0)),
            _ => Err(Self::Problems(problems)),
        }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self::Noted {
            error: Box::new(self),
            note: note.into(),
        }
    }

    /// The `code` of a `MailError`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Input(_) | Self::Command(_) | Self::Missing(_) | Self::Problems(_) => {
                "invalid_input"
            }
            Self::NotFound { .. } => "not_found",
            Self::NotRecipient { .. }
            | Self::NotSender { .. }
            | Self::NotHolder { .. }
            | Self::NotHome { .. } => "not_recipient",
            Self::Busy { .. }
            | Self::Leased { .. }
            | Self::Reserved { .. }
            | Self::OutputStalled => "busy",
            Self::StaleDelivery { .. } => "stale_delivery",
            Self::Replay { .. } => "replay",
            Self::Storage { .. } | Self::Sqlite(_) => "storage",
            Self::NewerFormat { .. } => "newer_format",
            Self::Closed => "closed",
            Self::Output(_) => "internal",
            Self::Noted { error, .. } => error.code(),
        }
    }

    pub fn retryable(&self) -> bool {
        self.code() == "busy"
    }

    /// Models act on this text, so it names the offending value and the fix.
    pub fn text(&self, terms: &dyn Terms) -> String {
        bound_error(self.whole_text(terms))
    }

    fn whole_text(&self, terms: &dyn Terms) -> String {
        match self {
            Self::Input(input) => input.text(terms),
            Self::Command(cause) => cause.to_string(),
            Self::Missing(text) | Self::Output(text) => text.clone(),
            Self::Problems(problems) => list_problems(problems, terms),
            Self::NotFound { id } => format!(
                "Message not found: {id}. Copy the id from {} or {}; if it is right, the message was deleted or \
                 is in another mailbox.",
                terms.operation("read"),
                terms.operation("list")
            ),
            Self::NotRecipient {
                agent,
                id,
                from,
                to,
            } => format!("{agent} is not a recipient of {id}, which went from {from} to {to}. Only a recipient settles \
                 its mail; nothing was changed."),
            Self::NotSender { agent, id, from } => format!(
                "{id} was sent by {from}, not {agent}, and only its sender can withdraw it; nothing was changed. Its \
                 recipient gives a task up with {} and {}.",
                terms.operation("finish"),
                terms.option("fail")
            ),
            Self::NotHolder {
                agent,
                token,
                holder,
            } => format!(
                "{agent} is not a recipient of the claimed message; nothing was changed. Token {token} is \
                 {holder}'s; leave {} out.",
                terms.option("from")
            ),
            Self::NotHome { agent, home } => {
                format!("The home of {agent} is the machine {home}, and only there is its mail delivered and settled; nothing \
                 was changed. Use another address on this machine. Only if that agent has moved here, run: \
                 agent-mail relay home {agent}")
            }
            Self::Leased {
                id,
                consumer,
                until,
            } => format!(
                "Message {id} is being handled by consumer '{consumer}' under a lease that ends at {until}; nothing \
                 was changed. Its holder finishes it with `{}`; otherwise retry after that time.",
                terms.call(&Call::new("complete").argument("token", "TOKEN"))
            ),
            Self::Reserved {
                holder,
                path,
                until,
            } => format!(
                "{holder} has reserved {} until {until}, so nothing was reserved. Work on other files, or ask {holder} to release it, with {}.",
                super::text::clip(path),
                terms.operation("send")
            ),
            Self::StaleDelivery { token, cause } => format!(
                "Token {token} no longer holds its message: {}. Nothing was changed; claim again for your next message.",
                cause.text(terms)
            ),
            Self::Replay { sender, key } => {
                format!("Key '{key}' was already used by {sender} for a different message, so this send is refused as a \
                 replay. To retry, repeat the first send exactly; for a new message, use a new key.")
            }
            Self::Busy { path, cause } => format!(
                "The mailbox {} is busy: {cause}. Try again.",
                path.display()
            ),
            Self::Storage {
                path,
                cause,
                remedy,
            } => {
                format!(
                    "Cannot use the mailbox {}: {cause}. {remedy}",
                    path.display()
                )
            }
            Self::NewerFormat { path, format } => format!(
                "The mailbox {} has format {format}, which needs a newer agent-mail than this one ({}); it was \
                 left untouched. Upgrade agent-mail.",
                path.display(),
                env!("CARGO_PKG_VERSION")
            ),
            Self::OutputStalled => "Standard output is full because nobody is reading it; nothing was changed. Run the command again.".into(),
            Self::Closed => "This Mailbox is closed. Open a new one.".into(),
            Self::Sqlite(error) => format!("SQLite failed: {error}"),
            Self::Noted { error, note } => format!("{} {note}", error.text(terms)),
        }
    }
}

/// A numbered list of as many as fit, and at least one.
fn list_problems(problems: &[Error], terms: &dyn Terms) -> String {
    const ROOM_FOR_LAST_LINE: usize = 200;
    let mut text = format!("{} problems with this send:", problems.len());
    for (at, problem) in problems.iter().enumerate() {
        let longer = format!("{text}\n{}. {}", at + 1, problem.text(terms));
        if at > 0 && !fits_in(&longer, MAX_ERROR_BYTES - ROOM_FOR_LAST_LINE) {
            return format!("{text}\n{} more are not shown.", problems.len() - at);
        }
        text = longer;
    }
    text
}

impl StaleCause {
    fn text(self, terms: &dyn Terms) -> String {
        match self {
            Self::Deleted => "its message was deleted, or is in another mailbox".into(),
            Self::Superseded => "it was superseded when the message was presented again".into(),
            Self::Acknowledged => {
                format!(
                    "the message is already acknowledged (to reply even so, use {})",
                    terms.option("reply_to")
                )
            }
            Self::Cancelled => "its sender cancelled it".into(),
            Self::Released => "the delivery was released".into(),
            Self::Failed => "the delivery has failed".into(),
            Self::Moved => "the message was archived, deleted or changed".into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&Shell))
    }
}

impl std::error::Error for Error {}

impl From<BadInput> for Error {
    fn from(input: BadInput) -> Self {
        Self::Input(input)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// Whether `text` is the start of a UUID, long enough to stand for it.
pub fn is_short_id(text: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| {
        if [8, 13, 18, 23].contains(&at) {
            byte == b'-'
        } else {
            byte.is_ascii_hexdigit()
        }
    };
    (MIN_SHORT_ID..36).contains(&text.len()) && text.bytes().enumerate().all(fits)
}

/// Refuses text that is neither a hyphenated UUID nor the start of one.
pub fn check_id(id: &str) -> Result<()> {
    if is_short_id(id) || (id.len() == 36 && uuid::Uuid::try_parse(id).is_ok()) {
        return Ok(());
    }
    Err(BadInput::MessageId { given: id.into() }.into())
}
