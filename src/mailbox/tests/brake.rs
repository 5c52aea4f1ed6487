//! The brake on wake-ups.
#![cfg(not(windows))]

use std::time::Duration;

use super::{tasks::prompt, waits::step, *};
use crate::{
    mail::conversation::TurnEvent,
    mailbox::{
        tasks::finish::FinishRequest,
        team::waiter::{Waited, WakeRules},
        wait::Wait,
    },
};

impl Fixture {
    /// Whether a waiter would now ask the runtime of `agent` for a turn.
    pub(super) fn is_asked_to_wake(&self, agent: &str, spacing: Option<Duration>) -> bool {
        let rules = WakeRules {
            silent_end: &|_| None,
            after_interrupt: true,
            during_turns: false,
            delay: Duration::ZERO,
            spacing,
            lifetime: Duration::MAX,
        };
        let present = self.mail.conversation(agent).unwrap().unwrap();
        let waiter = self
            .mail
            .new_waiter(&present, Some(&TurnEvent::Stop), rules);
        let mut wait = Wait::new(&self.mail, waiter.unwrap().unwrap(), || ());
        let is_woken = matches!(step(self, &mut wait), Ok(Waited::Mail { .. }));
        wait.end(&self.mail, "delivered");
        is_woken
    }

    /// Whether a waiter would now wake the conversation of `agent`. If so, that takes a turn and reads its mail.
    fn is_woken(&self, agent: &str) -> bool {
        let is_woken = self.is_asked_to_wake(agent, None);
        if is_woken {
            self.event(agent, prompt(false));
            self.read(agent, ReadRequest::default());
            self.event(agent, TurnEvent::Stop);
        }
        is_woken
    }
}

/// `a:b` has been woken for twenty messages to `to`, each `apart` from the last.
fn braked(to: &str, apart: &str) -> Fixture {
    let f = Fixture::new();
    f.begin("a:b");
    for _ in 0..20 {
        assert!(f.mail_for_person().is_empty());
        f.send("a:a", to);
        assert!(f.is_woken("a:b"));
        f.pass(apart);
    }
    f
}

#[test]
fn twenty_wake_ups_are_all_that_mail_gets_however_it_comes() {
    for (to, apart) in [("a:b", "1s"), ("a:b", "3h"), ("*", "1s")] {
        let f = braked(to, apart);
        for _ in 0..3 {
            f.send("a:a", to);
            f.pass("1h");
            assert!(!f.is_woken("a:b"));
        }
        assert!(f.event("a:b", TurnEvent::Stop).unread.is_none());
        assert_eq!(f.mail_for_person().len(), 1);
        assert_eq!(f.status("a:b").unread, 3);
    }
}

#[test]
fn a_refused_stop_counts_as_a_wake_up() {
    let f = Fixture::new();
    f.begin("a:b");
    let refusals = (0..30).filter(|_| {
        f.send("a:a", "a:b");
        f.event("a:b", TurnEvent::Stop).unread.is_some()
    });
    assert_eq!(refusals.count(), 20);
}

#[test]
fn a_task_or_a_person_releases_the_brake() {
    type Release = fn(&Fixture);
    let releases: [Release; 4] = [
        |f| drop(f.give("a:a", "a:b", None)),
        |f| drop(f.give("a:b", "a:c", None)),
        |f| {
            f.event("a:b", prompt(true));
            f.event("a:b", TurnEvent::Failed);
        },
        |f| {
            f.event(
                "a:b",
                TurnEvent::Busy {
                    is_from_person: true,
                },
            );
            f.event("a:b", TurnEvent::Failed);
        },
    ];
    for release in releases {
        let f = braked("a:b", "1s");
        let warnings = || {
            f.mail
                .send(vec![draft("a:a", "a:b")])
                .unwrap()
                .receipts
                .remove(0)
                .warnings
                .concat()
        };
        assert!(warnings().contains("will not be woken"));
        release(&f);
        assert!(f.is_woken("a:b"));
        assert!(!warnings().contains("will not be woken"));
    }
}

#[test]
fn the_outcome_of_its_task_wakes_a_conversation_that_was_braked_meanwhile() {
    let f = Fixture::new();
    f.begin("a:b");
    let id = f.give("a:b", "a:w", None);
    let wake_ups = (0..25).filter(|_| {
        f.send("a:w", "a:b");
        f.is_woken("a:b")
    });
    assert_eq!(wake_ups.count(), 20);
    f.mail
        .finish(&address("a:w"), &id, FinishRequest::default())
        .unwrap();
    assert!(f.is_woken("a:b"));
}
