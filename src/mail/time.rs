//! Parsing times and spans. `platform::local_time` supplies this machine's time zone, and writes the stored form.

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};

use super::{bad_input::BadInput, error::Result, task_error::TaskError};

/// A time zone, as the offset from UTC that it has at an instant.
type Zone = fn(Timestamp) -> Offset;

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

/// An instant, or a date or time in `zone`.
fn parse_instant(zone: Zone, text: &str, now: Timestamp) -> Option<Timestamp> {
    let local = || {
        // The UTC offset depends on the instant, so it is found from a first guess at the instant.
        let civil: DateTime = text.parse().ok()?;
        let guess = zone(now).to_timestamp(civil).ok()?;
        zone(guess).to_timestamp(civil).ok()
    };
    text.parse()
        .ok()
        .or_else(local)
        .map(|at: Timestamp| at.max(YEAR_ZERO))
}

/// An age such as `2h`, or an instant.
pub fn parse_since_in(zone: Zone, when: &str, now: Timestamp) -> Result<Timestamp> {
    parse_span(when)
        .map(|age| now.checked_sub(age).unwrap_or(YEAR_ZERO).max(YEAR_ZERO))
        .or_else(|| parse_instant(zone, when, now))
        .ok_or_else(|| {
            BadInput::Time {
                option: "since",
                given: when.into(),
            }
            .into()
        })
}

/// A span from now such as `2h`, or an instant.
pub fn parse_due_in(zone: Zone, when: &str, now: Timestamp) -> Result<Timestamp> {
    let when = when.trim();
    parse_span(&when.to_ascii_lowercase())
        .map_or_else(
            || parse_instant(zone, when, now),
            |span| now.checked_add(span).ok(),
        )
        .ok_or_else(|| TaskError::Due { given: when.into() }.into())
}

/// Refuses text that has none of the forms of a deadline. That depends on neither the clock nor the zone.
pub fn check_due(when: &str) -> Result<()> {
    parse_due_in(|_| Offset::UTC, when, Timestamp::UNIX_EPOCH).map(drop)
}

/// A stored time in Unix milliseconds, if it can be parsed.
pub fn millis(stamp: &str) -> Option<i64> {
    stamp
        .parse::<Timestamp>()
        .ok()
        .map(Timestamp::as_millisecond)
}
