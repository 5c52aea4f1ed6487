//! Times as the mailbox stores them.

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};

use super::{bad_input::BadInput, error::Result, task_error::TaskError};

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

/// SQLite's dates start at the year 0, so anything earlier is taken as that.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_000_000, 0);

/// A span such as `90s` or `2h`. One too long to represent is the longest there is.
fn parse_span(text: &str) -> Option<SignedDuration> {
    let units = [
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86400.0),
        ("w", 604800.0),
    ];
    let (digits, seconds) = units
        .iter()
        .find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))?;
    let count = digits.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
    Some(SignedDuration::try_from_secs_f64(count * seconds).unwrap_or(SignedDuration::MAX))
}

/// An instant, or a local date or time.
fn parse_instant(text: &str, now: Timestamp) -> Option<Timestamp> {
    let local = || {
        // The UTC offset depends on the instant, so it is found from a first guess at the instant.
        let civil: DateTime = text.parse().ok()?;
        let guess = local_offset(now).to_timestamp(civil).ok()?;
        local_offset(guess).to_timestamp(civil).ok()
    };
    text.parse()
        .ok()
        .or_else(local)
        .map(|at: Timestamp| at.max(YEAR_ZERO))
}

/// An age such as `2h`, or an instant.
pub fn parse_since(when: &str, now: Timestamp) -> Result<Timestamp> {
    parse_span(when)
        .map(|age| now.checked_sub(age).unwrap_or(YEAR_ZERO).max(YEAR_ZERO))
        .or_else(|| parse_instant(when, now))
        .ok_or_else(|| {
            BadInput::Time {
                option: "since",
                given: when.into(),
            }
            .into()
        })
}

/// A span from now such as `2h`, or an instant.
pub fn parse_due(when: &str, now: Timestamp) -> Result<Timestamp> {
    let when = when.trim();
    parse_span(&when.to_ascii_lowercase())
        .map_or_else(
            || parse_instant(when, now),
            |span| now.checked_add(span).ok(),
        )
        .ok_or_else(|| TaskError::Due { given: when.into() }.into())
}

/// A stored time in Unix milliseconds, if it can be parsed.
pub fn millis(stamp: &str) -> Option<i64> {
    stamp
        .parse::<Timestamp>()
        .ok()
        .map(Timestamp::as_millisecond)
}
