use jiff::{Timestamp, tz::Offset};

use crate::mail::time::{parse_due_in, parse_since_in};

fn now() -> Timestamp {
    "2030-01-15T10:00:00Z".parse().unwrap()
}

fn two_hours_east(_: Timestamp) -> Offset {
    Offset::constant(2)
}

fn due(text: &str) -> Option<String> {
    let due = parse_due_in(two_hours_east, text, now());
    due.ok().map(|due| due.to_string())
}

#[test]
fn a_deadline_is_read_as_it_was_meant() {
    let cases = [
        ("90s", "2030-01-15T10:01:30Z"),
        ("1h30m", "2030-01-15T11:30:00Z"),
        ("1.5h", "2030-01-15T11:30:00Z"),
        (" 30 Minutes ", "2030-01-15T10:30:00Z"),
        ("in 30 min", "2030-01-15T10:30:00Z"),
        ("PT30M", "2030-01-15T10:30:00Z"),
        ("2H", "2030-01-15T12:00:00Z"),
        ("1w", "2030-01-22T10:00:00Z"),
        ("P1M", "2030-02-15T10:00:00Z"),
        ("1 month", "2030-02-15T10:00:00Z"),
        ("2030-01-15", "2030-01-15T21:59:59.999Z"),
        ("2030-01-15 17:00", "2030-01-15T15:00:00Z"),
        ("2030-01-15T00:00", "2030-01-14T22:00:00Z"),
        ("2030-01-15T17:00Z", "2030-01-15T17:00:00Z"),
        ("2030-01-15T17:00[America/New_York]", "2030-01-15T22:00:00Z"),
        (
            "2030-01-15T17:00-05:00[America/New_York]",
            "2030-01-15T22:00:00Z",
        ),
        ("2030-01-15[Asia/Tokyo]", "2030-01-15T14:59:59.999Z"),
    ];
    for (text, expected) in cases {
        assert_eq!(due(text).as_deref(), Some(expected), "{text}");
    }
}

#[test]
fn a_deadline_that_could_be_misread_is_refused() {
    let cases = [
        "1M",
        "1h 30M",
        "30",
        "-5m",
        "5m ago",
        "19999 years",
        "2030-01-15T17:00[Mars/Olympus]",
        "2030-01-15T17:00+01:00[America/New_York]",
    ];
    for text in cases {
        assert_eq!(due(text), None, "{text}");
    }
}

#[test]
fn since_a_date_is_from_the_start_of_that_day() {
    let since = |text| {
        parse_since_in(two_hours_east, text, now())
            .unwrap()
            .to_string()
    };
    assert_eq!(since("2030-01-15"), "2030-01-14T22:00:00Z");
    assert_eq!(since("1h30m"), "2030-01-15T08:30:00Z");
}
