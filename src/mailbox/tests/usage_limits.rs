//! Waking a conversation again after a turn that ended at a usage limit.
#![cfg(not(windows))]

use std::time::Duration;

use super::{stalls::started_task, tasks::prompt, waits::step, *};
use crate::{
    mail::{
        conversation::{Conversation, TurnEvent},
        task::{Notice, QuietCause},
    },
    mailbox::{
        tasks::finish::FinishRequest,
        team::waiter::{Waited, Waiter, WakeRules},
        wait::Wait,
    },
};

type Waiting = Wait<Waiter<'static>>;

impl Fixture {
    fn worker(&self) -> Conversation {
        self.mail.conversation("a:w").unwrap().unwrap()
    }

    fn waiter_for(&self, lifetime: Duration) -> Waiting {
        let rules = WakeRules {
            silent_end: &|_| None,
            after_interrupt: true,
            during_turns: false,
            delay: Duration::ZERO,
            spacing: Some(Duration::from_secs(5)),
            lifetime,
        };
        let waiter = self
            .mail
            .new_waiter(&self.worker(), Some(&TurnEvent::Stop), rules);
        Wait::new(&self.mail, waiter.unwrap().unwrap(), || ())
    }

    /// Ends the turn of `a:w` at a limit that `resets_in` that time, and gives its waiter.
    fn meet_limit(&self, resets_in: Option<&str>) -> Waiting {
        let reset = resets_in.map(|time| self.mail.now() + time.parse::<SignedDuration>().unwrap());
        self.event(
            "a:w",
            TurnEvent::Limited(reset.map(Timestamp::as_millisecond)),
        );
        self.waiter_for(Duration::MAX)
    }

    /// Whether the waiter now asks for a retry. If so, that turn begins.
    fn is_retried(&self, wait: &mut Waiting) -> bool {
        let Ok(found) = step(self, wait) else {
            return false;
        };
        assert!(matches!(found, Waited::Retry { .. }));
        wait.end(&self.mail, "delivered");
        self.event("a:w", prompt(false));
        true
    }

    #[track_caller]
    fn assert_retried_after(&self, mut wait: Waiting, time: &str) {
        let almost = time.parse::<SignedDuration>().unwrap() - SignedDuration::from_secs(1);
        self.pass(&almost.to_string());
        assert!(!self.is_retried(&mut wait), "just before {time}");
        self.pass("1s");
        assert!(self.is_retried(&mut wait), "at {time}");
    }
}

#[test]
fn the_pauses_grow_to_half_an_hour_and_start_afresh_after_progress() {
    let (f, _) = started_task();
    let since = f.mail.now().as_millisecond();
    for pause in ["1m", "2m", "4m", "8m", "16m", "30m", "30m"] {
        f.assert_retried_after(f.meet_limit(None), pause);
    }
    assert_eq!(f.worker().limit.unwrap().since, since);
    f.event("a:w", TurnEvent::ToolUsed);
    f.assert_retried_after(f.meet_limit(None), "1m");
}

#[test]
fn a_known_reset_is_waited_for_and_a_distant_one_is_tried_meanwhile() {
    let (f, _) = started_task();
    for (resets_in, pause) in [("8h", "6h"), ("2h", "2h"), ("0s", "1m"), ("-1h", "2m")] {
        f.assert_retried_after(f.meet_limit(Some(resets_in)), pause);
    }
}

#[test]
fn a_failure_that_is_reported_twice_counts_once() {
    let (f, _) = started_task();
    f.assert_retried_after(f.meet_limit(None), "1m");
    f.meet_limit(Some("1s"));
    f.pass("1m");
    f.assert_retried_after(f.meet_limit(Some("1s")), "1m");
}

#[test]
fn the_waiter_sleeps_until_the_retry_and_does_not_spin_without_work() {
    let f = Fixture::new();
    f.begin("a:w");
    let mut wait = f.meet_limit(None);
    f.pass("59s 900ms");
    assert_eq!(step(&f, &mut wait).err(), Some(Duration::from_millis(100)));
    f.pass("1h");
    assert!(step(&f, &mut wait).err() >= Some(Duration::from_millis(100)));
}

#[test]
fn only_a_conversation_with_work_in_hand_is_retried() {
    fn read(f: &Fixture) {
        f.read("a:w", ReadRequest::default());
    }
    fn woken_by_mail(f: &Fixture) {
        f.send("a:lead", "a:w");
        assert!(f.is_asked_to_wake("a:w", None));
        f.event("a:w", prompt(false));
    }
    type Case = (&'static str, fn(&Fixture), bool);
    let cases: [Case; 7] = [
        ("nothing", |_| (), false),
        (
            "a task that it gave",
            |f| drop(f.give("a:w", "a:x", None)),
            true,
        ),
        (
            "an outcome that it has read",
            |f| {
                let id = f.give("a:w", "a:x", None);
                f.mail
                    .finish(&address("a:x"), &id, FinishRequest::default())
                    .unwrap();
                read(f);
            },
            true,
        ),
        ("unread mail that woke it", woken_by_mail, true),
        (
            "read mail that woke it",
            |f| {
                woken_by_mail(f);
                read(f);
            },
            true,
        ),
        (
            "mail from before a person's prompt",
            |f| {
                woken_by_mail(f);
                read(f);
                f.event("a:w", prompt(true));
            },
            false,
        ),
        (
            "an fyi",
            |f| {
                drop(f.post(Draft {
                    priority: Some("fyi".into()),
                    ..draft("a:lead", "a:w")
                }))
            },
            false,
        ),
    ];
    for (name, prepare, is_retried) in cases {
        let f = Fixture::new();
        f.begin("a:w");
        prepare(&f);
        let mut wait = f.meet_limit(None);
        assert!(!f.is_retried(&mut wait), "{name}");
        f.pass("1m");
        assert_eq!(f.is_retried(&mut wait), is_retried, "{name}");
    }
}

#[test]
fn retries_neither_feel_the_brake_nor_move_it() {
    for wakeups in [3, 20] {
        let (f, _) = started_task();
        f.sql(&format!("UPDATE sessions SET wakeups = {wakeups}"));
        for _ in 0..25 {
            let mut wait = f.meet_limit(None);
            f.pass("30m");
            assert!(f.is_retried(&mut wait));
        }
        assert_eq!(f.worker().wakeups, wakeups);
    }
}

#[test]
fn new_mail_waits_for_a_known_reset_unless_it_is_urgent() {
    let cases = [
        (None, "normal", true),
        (Some("2h"), "normal", false),
        (Some("2h"), "urgent", true),
    ];
    for (resets_in, priority, is_retried) in cases {
        let (f, _) = started_task();
        let mut wait = f.meet_limit(resets_in);
        f.post(Draft {
            priority: Some(priority.into()),
            ..draft("a:lead", "a:w")
        });
        let before = f.worker().wakeups;
        assert_eq!(f.is_retried(&mut wait), is_retried);
        assert_eq!(f.worker().wakeups - before, i64::from(is_retried));
    }
}

#[test]
fn mail_that_was_held_wakes_it_at_the_reset() {
    let f = Fixture::new();
    f.begin("a:w");
    let wait = f.meet_limit(Some("2h"));
    f.send("a:lead", "a:w");
    f.assert_retried_after(wait, "2h");
}

#[test]
fn a_waiter_retries_before_its_life_ends() {
    let (f, _) = started_task();
    f.meet_limit(Some("5h"));
    f.assert_retried_after(f.waiter_for(Duration::from_secs(3600)), "1h");
}

#[test]
fn a_retry_that_fails_in_another_way_is_not_the_last() {
    let (f, _) = started_task();
    f.assert_retried_after(f.meet_limit(None), "1m");
    f.event("a:w", TurnEvent::Failed);
    f.assert_retried_after(f.waiter_for(Duration::MAX), "2m");
}

#[test]
fn a_retry_that_a_person_interrupts_is_the_last() {
    let (f, _) = started_task();
    f.assert_retried_after(f.meet_limit(None), "1m");
    f.event("a:w", TurnEvent::Interrupted);
    let mut wait = f.waiter_for(Duration::MAX);
    f.pass("1h");
    assert!(!f.is_retried(&mut wait));
}

#[test]
fn a_clock_that_is_set_back_moves_the_limit_with_it() {
    let (f, _) = started_task();
    let wait = f.meet_limit(Some("2h"));
    f.pass("-10h");
    f.send("a:a", "a:b");
    assert_eq!(
        f.worker().limit.unwrap().since,
        f.mail.now().as_millisecond()
    );
    f.assert_retried_after(wait, "2h");
}

#[test]
fn a_waiter_that_is_the_first_to_notice_the_clock_retries_on_time() {
    let f = Fixture::new();
    f.begin("a:w");
    let mut wait = f.meet_limit(Some("2h"));
    f.send("a:lead", "a:w");
    assert!(!f.is_retried(&mut wait));
    f.pass("-10h");
    assert!(!f.is_retried(&mut wait));
    f.assert_retried_after(wait, "2h");
}

#[test]
fn the_cause_is_the_limit_even_if_the_retry_has_reported_no_turn() {
    let (f, id) = started_task();
    let mut wait = f.meet_limit(None);
    f.pass("1m");
    assert!(step(&f, &mut wait).is_ok());
    wait.end(&f.mail, "delivered");
    f.pass("9m");
    assert_eq!(f.followers(&id)[0].headers.cause, Some(QuietCause::Limit));
}

#[test]
fn a_new_process_starts_with_no_limit() {
    let (f, _) = started_task();
    f.meet_limit(None);
    f.begin("a:w");
    assert!(f.worker().limit.is_some());
    f.kill("a:w");
    f.begin("a:w");
    assert_eq!(f.worker().limit, None);
}

#[test]
fn the_sender_is_told_once_and_on_time_even_in_the_middle_of_a_retry() {
    let (f, id) = started_task();
    f.assert_retried_after(f.meet_limit(None), "1m");
    f.assert_turns_at(&id, "9m", &[], &[Notice::Quiet]);
    for _ in 0..3 {
        let mut wait = f.meet_limit(None);
        f.pass("30m");
        assert!(f.is_retried(&mut wait));
    }
    let mut told = f.followers(&id);
    told.retain(|message| message.to == "a:lead");
    assert_eq!(told.len(), 1);
    assert_eq!(told[0].headers.cause, Some(QuietCause::Limit));
    assert!(told[0].body.contains("is trying again now"));
}
