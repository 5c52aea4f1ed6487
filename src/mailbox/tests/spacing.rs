//! Wake-ups in a runtime that limits them.
#![cfg(not(windows))]

use std::time::Duration;

use super::{tasks::prompt, *};
use crate::mail::conversation::TurnEvent;

const SPACING: Option<Duration> = Some(Duration::from_secs(5));

/// `a:b` has just ended the third of three turns that mail started, each with `work`.
fn after_three_wake_ups(work: &[TurnEvent]) -> Fixture {
    let f = Fixture::new();
    f.begin("a:b");
    for _ in 0..3 {
        f.send("a:a", "a:b");
        assert!(f.is_asked_to_wake("a:b", SPACING));
        for event in [&[prompt(false)], work, &[TurnEvent::Stop]].concat() {
            f.event("a:b", event);
        }
    }
    f.send("a:a", "a:b");
    f
}

#[test]
fn a_wake_up_waits_after_three_that_led_to_no_work() {
    let f = after_three_wake_ups(&[]);
    f.pass("4s");
    assert!(!f.is_asked_to_wake("a:b", SPACING));
    f.pass("1s");
    assert!(f.is_asked_to_wake("a:b", SPACING));
}

#[test]
fn a_tool_call_or_a_person_keeps_wake_ups_prompt() {
    for event in [TurnEvent::ToolUsed, prompt(true)] {
        assert!(after_three_wake_ups(&[event]).is_asked_to_wake("a:b", SPACING));
    }
}

/// The runtime of `a:b` has just been asked for a turn.
fn asked(spacing: Option<Duration>) -> Fixture {
    let f = Fixture::new();
    f.begin("a:b");
    f.send("a:a", "a:b");
    assert!(f.is_asked_to_wake("a:b", spacing));
    f
}

#[test]
fn the_person_hears_once_of_a_wake_up_that_starts_no_turn() {
    let f = asked(SPACING);
    f.pass("59s");
    assert!(f.mail_for_person().is_empty());
    for time in ["1s", "1h"] {
        f.pass(time);
        let told = f.mail_for_person();
        assert_eq!(told.len(), 1);
        assert!(told[0].starts_with("Mail for a:b started no turn"));
    }
}

#[test]
fn nobody_hears_of_a_turn_that_has_begun_or_that_its_runtime_need_not_report() {
    let begun = asked(SPACING);
    begun.event("a:b", prompt(false));
    for f in [begun, asked(None)] {
        f.pass("2m");
        assert!(f.mail_for_person().is_empty());
    }
}
