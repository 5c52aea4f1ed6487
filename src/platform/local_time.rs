//! Times in this machine's time zone, which the system reads from `TZ` and its own files.

use jiff::{Timestamp, tz::Offset};

use crate::mail::{error::Result, time};

/// RFC 3339 with microseconds and the local offset. The Python tool sorts times as text, so ours
/// must look exactly like its own.
pub fn stamp(at: Timestamp) -> String {
    format!("{:.6}", at.display_with_offset(local_offset(at)))
}

/// Asks the C library, because jiff lists the whole zoneinfo folder first, which takes a millisecond.
#[cfg(unix)]
#[allow(unsafe_code, reason = "std has no local time")]
fn local_offset(at: Timestamp) -> Offset {
    // SAFETY: zero is valid for every field of `tm`, and both pointers outlive the call.
    let seconds = unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&(at.as_second() as _), &mut local);
        local.tm_gmtoff
    };
    Offset::from_seconds(seconds as i32).unwrap_or(Offset::UTC)
}

#[cfg(not(unix))]
fn local_offset(at: Timestamp) -> Offset {
    jiff::tz::TimeZone::system().to_offset(at)
}

/// The `stamp` of a time in Unix milliseconds.
pub fn stamp_millis(at: i64) -> String {
    stamp(Timestamp::from_millisecond(at).unwrap_or(Timestamp::MAX))
}

/// An age such as `2h`, an instant, or a local date or time.
pub fn parse_since(when: &str, now: Timestamp) -> Result<Timestamp> {
    time::parse_since_in(local_offset, when, now)
}

/// A span from now such as `2h`, an instant, or a local date or time.
pub fn parse_due(when: &str, now: Timestamp) -> Result<Timestamp> {
    time::parse_due_in(local_offset, when, now)
}
