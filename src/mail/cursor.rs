//! The cursor of `listen`, which is all that a listener needs to go on where it stopped.

use std::fmt;

use super::{bad_input::BadInput, error::Result, message::Seq};

/// Written `40`, or `12.40` while working through what was unread when the listener started.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor {
    /// Everything up to here has been reported.
    pub after: Seq,
    /// Up to this message only unread mail is reported. After it, every arrival is reported.
    pub backlog_end: Seq,
}

impl Cursor {
    pub fn parse(text: &str) -> Result<Self> {
        let number = |digits: &str| {
            digits
                .bytes()
                .all(|b| b.is_ascii_digit())
                .then(|| digits.parse().ok())?
        };
        let (after, backlog_end) = text.split_once('.').unwrap_or((text, "0"));
        match (number(after), number(backlog_end)) {
            (Some(after), Some(backlog_end)) => Ok(Self { after, backlog_end }),
            _ => Err(BadInput::Cursor { given: text.into() }.into()),
        }
    }

    pub fn is_in_backlog(self) -> bool {
        self.after < self.backlog_end
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.after)?;
        if self.is_in_backlog() {
            write!(f, ".{}", self.backlog_end)
        } else {
            Ok(())
        }
    }
}
