//! Parsing times and spans. `platform::local_time` supplies this machine's time zone, and writes the stored form.

use jiff::{
    Span, Timestamp, ZonedDateTime,
    civil::{DateTime, Time},
    fmt::temporal::Pieces,
    tz::{Offset, TimeZone},
};

use super::{bad_input::BadInput, error::Result, task_error::TaskError};

/// A time zone, as the offset from UTC that it has at an instant.
type Zone = fn(Timestamp) -> Offset;

/// SQLite's dates start at the year 0, so anything earlier is taken as that.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_000_000, 0);
const END_OF_DAY: Time = Time::constant(23, 59, 59, 999_000_000);

/// Outside the ISO form of a span, a lone `M` is written for months as well as for minutes.
pub fn has_ambiguous_unit(text: &str) -> bool {
    let mut units = text.split(|letter: char| !letter.is_alphabetic());
    !text.trim_start_matches([' ', '+']).starts_with(['P', 'p']) && units.any(|unit| unit == "M")
}

/// A span such as `90s`, `1h30m`, `30 minutes` or `PT30M`, in any letter case.
pub fn parse_span(text: &str) -> Option<Span> {
    let lower_case = text.trim().to_ascii_lowercase();
    let span = lower_case.trim_start_matches("in ").parse::<Span>().ok();
    span.filter(|span| !span.is_negative() && !has_ambiguous_unit(text))
}

/// Every day counts as 24 hours, and months follow the calendar.
fn add_span(now: Timestamp, span: Span) -> Option<Timestamp> {
    let sum = now.to_zoned_datetime(TimeZone::UTC).checked_add(span);
    sum.ok().map(|sum| sum.timestamp())
}

/// A date or a time, in `zone` unless it has an offset or names a zone in brackets. A date alone gets `time_of_day`.
fn parse_instant(zone: Zone, text: &str, time_of_day: Time, now: Timestamp) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or(time_of_day));
    let instant = match (pieces.to_time_zone().ok()?, pieces.offset()) {
        // This refuses an offset that the zone does not have at that time.
        (Some(_), Some(_)) => text.parse::<ZonedDateTime>().ok()?.timestamp(),
        (Some(named), None) => named.to_timestamp(civil).ok()?,
        (None, Some(_)) => text.parse().ok()?,
        (None, None) => {
            // The UTC offset depends on the instant, so it is found from a first guess at the instant.
            let guess = zone(now).to_timestamp(civil).ok()?;
            zone(guess).to_timestamp(civil).ok()?
        }
    };
    Some(instant.max(YEAR_ZERO))
}

/// An age such as `2h`, or an instant. A date means the start of that day.
pub fn parse_since_in(zone: Zone, when: &str, now: Timestamp) -> Result<Timestamp> {
    parse_span(when)
        .map(|age| add_span(now, -age).unwrap_or(YEAR_ZERO).max(YEAR_ZERO))
        .or_else(|| parse_instant(zone, when, Time::midnight(), now))
        .ok_or_else(|| {
            BadInput::Time {
                option: "since",
                given: when.into(),
            }
            .into()
        })
}

/// A span from now such as `2h`, or an instant. A date means the end of that day.
pub fn parse_due_in(zone: Zone, when: &str, now: Timestamp) -> Result<Timestamp> {
    let when = when.trim();
    match parse_span(when) {
        Some(span) => add_span(now, span),
        None => parse_instant(zone, when, END_OF_DAY, now),
    }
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
