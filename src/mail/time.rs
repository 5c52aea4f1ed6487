//! Times as the mailbox stores them.

use jiff::{Timestamp, tz::TimeZone};

/// RFC 3339 with microseconds and the local offset. The Python tool sorts times as text, so ours
/// must look exactly like its own.
pub fn stamp(at: Timestamp) -> String {
    format!("{:.6}", at.display_with_offset(TimeZone::system().to_offset(at)))
}
