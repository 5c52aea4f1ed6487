//! Notices and leases when the clock is set back, or the machine sleeps.
#![cfg(not(windows))]

use super::{
    stalls::started_task,
    waits::{step, watch},
    *,
};
use crate::{
    mail::{conversation::TurnEvent, task::Notice::*},
    mailbox::{delivery::lease::ExtendRequest, team::state::AgentState},
};

const SETBACKS: [&str; 3] = ["-20s", "-2m", "-5h"];

#[test]
fn a_clock_set_back_delays_no_gone_notice() {
    for setback in SETBACKS {
        let (f, id) = started_task();
        f.send("a:w", "a:lead");
        f.end("a:w");
        f.pass("30s");
        f.pass(setback);
        f.assert_turns_at(&id, "30s", &[], &[Gone]);
    }
}

#[test]
fn a_death_after_the_clock_was_set_back_is_not_hidden_by_earlier_signs() {
    for setback in SETBACKS {
        let (f, id) = started_task();
        f.send("a:w", "a:lead");
        f.pass(setback);
        f.kill("a:w");
        f.look();
        f.assert_turns_at(&id, "1m", &[], &[Gone]);
    }
}

#[test]
fn a_clock_set_back_delays_neither_a_quiet_notice_nor_its_escalation() {
    for setback in SETBACKS {
        let (f, id) = started_task();
        f.event("a:w", TurnEvent::Interrupted);
        f.pass("5m");
        f.pass(setback);
        f.assert_turns_at(&id, "5m", &[], &[Quiet]);
        f.pass(setback);
        f.assert_turns_at(&id, "10m", &[Quiet], &[Quiet, Escalated]);
    }
}

#[test]
fn a_deadline_keeps_its_span_or_its_instant_whichever_was_given() {
    let f = Fixture::new();
    let [by_span, by_instant] =
        ["5m", "2030-01-01T00:05Z"].map(|due| f.give("a:lead", "a:human", Some(due)));
    f.pass("-1h");
    f.assert_turns_at(&by_span, "5m", &[], &[Late]);
    let shown = f
        .mail
        .store
        .read(|tx| tx.get(&by_span))
        .unwrap()
        .headers
        .task
        .unwrap()
        .due;
    assert_eq!(shown.unwrap().parse::<Timestamp>().unwrap(), f.mail.now());
    f.assert_turns_at(&by_instant, "1h", &[], &[Late]);
}

#[test]
fn a_lease_lasts_no_longer_for_a_clock_set_back() {
    let f = Fixture::new();
    let id = f.give("a:lead", "a:w", None);
    f.claim("a:w", "c");
    f.pass("-5h");
    f.assert_turns_at(&id, "31m", &[], &[Gone]);
}

#[test]
fn the_uptime_of_another_boot_moves_no_time() {
    let (f, id) = started_task();
    f.sql("UPDATE mailbox SET boot = 'another', awake = -1e9 | 0");
    f.assert_turns_at(&id, "30m", &[], &[Quiet]);
}

#[test]
fn after_a_sleep_a_live_agent_has_a_minute() {
    let (f, id) = started_task();
    for _ in 0..3 {
        f.sleep("8h");
        assert_eq!(f.notices(&id), []);
        f.pass("20s");
    }
    f.assert_turns_at(&id, "40s", &[], &[Quiet]);
}

#[test]
fn a_watch_shows_that_a_virtual_machine_or_a_container_has_been_paused() {
    type Pause = fn(&Fixture);
    let pauses: [Pause; 2] = [|f| _ = f.set_clock_on("40m"), |f| f.pass("8h")];
    for pause in pauses {
        let (f, id) = started_task();
        let _watch = watch(&f, "a:lead");
        pause(&f);
        assert_eq!(f.notices(&id), []);
        assert_eq!(f.who("a:lead").state, AgentState::Idle);
        f.assert_turns_at(&id, "1m", &[], &[Quiet]);
    }
}

#[test]
fn a_live_handler_keeps_its_claim_however_the_machine_has_stood_still() {
    type Standstill = fn(&Fixture);
    let standstills: [Standstill; 3] = [
        |f| f.sleep("8h"),
        |f| _ = f.set_clock_on("8h"),
        |f| f.pass("8h"),
    ];
    for stand_still in standstills {
        let f = Fixture::new();
        let id = f.give("a:lead", "a:w", None);
        let [mut first, mut second] = [(); 2].map(|()| f.consume("a:w"));
        let token = step(&f, &mut first).unwrap().delivery.unwrap().token;
        assert!(step(&f, &mut second).is_err());
        stand_still(&f);
        assert!(
            f.claim("a:w", "c")
                .delivery
                .is_none_or(|delivery| delivery.message.id != id)
        );
        assert!(step(&f, &mut second).is_err());
        assert_eq!(f.notices(&id), []);
        f.mail.extend(&token, &ExtendRequest::default()).unwrap();
    }
}

#[test]
fn a_dead_handler_loses_its_claim_in_a_sleep() {
    let f = Fixture::new();
    f.give("a:lead", "a:w", None);
    step(&f, &mut f.consume("a:w")).unwrap();
    f.kill("a:w");
    f.sleep("8h");
    assert_eq!(f.claim("a:w", "c").delivery.unwrap().presentation, 2);
}
