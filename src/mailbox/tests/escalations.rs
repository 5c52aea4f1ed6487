//! When the person is told.
#![cfg(not(windows))]

use super::{stalls::started_task, *};
use crate::{
    mail::{conversation::TurnEvent, task::Notice::*},
    mailbox::tasks::{finish::FinishRequest, reassign::ReassignRequest},
};

impl Fixture {
    /// The bodies of the person's mail, once someone has looked.
    pub(super) fn mail_for_person(&self) -> Vec<String> {
        self.look();
        self.column("SELECT body FROM messages WHERE recipient = 'a:human' ORDER BY seq")
    }
}

/// A task whose sender has just been told that it is quiet.
fn quiet_task() -> (Fixture, String) {
    let (f, id) = started_task();
    f.begin("a:lead");
    f.event("a:w", TurnEvent::Interrupted);
    f.assert_turns_at(&id, "10m", &[], &[Quiet]);
    (f, id)
}

#[test]
fn a_notice_that_is_unread_for_ten_minutes_is_escalated_once() {
    let (f, id) = quiet_task();
    f.assert_turns_at(&id, "10m", &[Quiet], &[Quiet, Escalated]);
    f.pass("24h");
    assert_eq!(f.mail_for_person().len(), 1);
    assert!(f.mail_for_person()[0].contains("a:lead has not read the notice"));
}

#[test]
fn a_stall_that_lasts_thirty_minutes_more_is_escalated() {
    let (f, id) = quiet_task();
    f.read("a:lead", ReadRequest::default());
    f.answer("a:lead", &id, "Carry on");
    f.assert_turns_at(&id, "30m", &[Quiet], &[Quiet, Escalated]);
}

#[test]
fn a_stall_is_escalated_once_its_sender_is_gone() {
    let (f, id) = quiet_task();
    f.read("a:lead", ReadRequest::default());
    f.kill("a:lead");
    f.look();
    f.assert_turns_at(&id, "1m", &[Quiet], &[Quiet, Escalated]);
    assert!(f.mail_for_person()[0].contains("a:lead is gone"));
}

#[test]
fn progress_calls_off_an_escalation_and_a_new_stall_brings_a_new_one() {
    let (f, id) = quiet_task();
    f.work_for("a:w", 60);
    assert_eq!(f.notices(&id), [Quiet]);
    for count in 1..=2 {
        f.event("a:w", TurnEvent::ToolUsed);
        f.pass("30m");
        f.look();
        f.pass("10m");
        assert_eq!(f.mail_for_person().len(), count);
    }
}

#[test]
fn a_question_that_its_agent_leaves_unanswered_is_escalated_and_the_person_can_answer() {
    let (f, id) = started_task();
    let question = f.question("a:w", "a:lead");
    f.event("a:w", TurnEvent::Stop);
    f.assert_turns_at(&id, "10m", &[], &[Unanswered]);
    f.read("a:lead", ReadRequest::default());
    f.assert_turns_at(&id, "30m", &[Unanswered], &[Unanswered, Escalated]);
    assert!(f.mail_for_person()[0].contains(&format!("--reply-to {question}")));
    f.answer("a:human", &question, "main");
    assert!(f.column("SELECT agent FROM duties").is_empty());
}

#[test]
fn a_question_is_not_escalated_while_its_worker_gets_on() {
    let (f, id) = started_task();
    f.question("a:w", "a:lead");
    f.work_for("a:w", 90);
    assert_eq!(f.notices(&id), [Unanswered]);
}

#[test]
fn a_late_task_is_escalated_only_if_its_sender_does_not_read_of_it() {
    for (reads, expected) in [(true, vec![Late]), (false, vec![Late, Escalated])] {
        let f = Fixture::new();
        f.begin("a:w");
        let id = f.give("a:lead", "a:w", Some("1m"));
        f.work_for("a:w", 2);
        if reads {
            f.read("a:lead", ReadRequest::default());
        }
        f.work_for("a:w", 90);
        assert_eq!(f.notices(&id), expected);
    }
}

#[test]
fn an_outcome_is_escalated_if_its_sender_is_gone_without_having_read_it() {
    for (reads, hours, count) in [(true, "0s", 0), (false, "0s", 1), (false, "5h", 1)] {
        let (f, id) = started_task();
        f.begin("a:lead");
        f.mail
            .finish(&address("a:w"), &id, FinishRequest::default())
            .unwrap();
        f.pass(hours);
        if reads {
            f.read("a:lead", ReadRequest::default());
        }
        assert!(f.mail_for_person().is_empty());
        f.end("a:lead");
        f.pass("1m");
        assert_eq!(f.mail_for_person().len(), count);
        assert!(f.column("SELECT agent FROM duties").is_empty());
    }
}

#[test]
fn the_escalations_of_one_moment_are_one_message_however_many_they_are() {
    let f = Fixture::new();
    f.begin("a:lead");
    for worker in 0..120 {
        f.give("a:lead", &format!("a:{worker}"), None);
    }
    f.end("a:lead");
    f.pass("30m");
    let mail = f.mail_for_person();
    assert_eq!(mail.len(), 1);
    assert!(mail[0].chars().count() <= 2000);
    assert_eq!(
        f.column("SELECT subject FROM messages WHERE recipient = 'a:human'"),
        ["120 tasks need you"]
    );
}

#[test]
fn a_person_who_gave_the_task_gets_only_the_notice() {
    let f = Fixture::new();
    let id = f.give("a:human", "a:w", None);
    for _ in 0..3 {
        f.pass("1h");
        assert_eq!(f.notices(&id), [Quiet]);
    }
}

#[test]
fn a_lease_that_has_run_out_is_escalated_whatever_else_its_agent_does() {
    let f = Fixture::new();
    let id = f.give("a:lead", "a:w", None);
    f.claim("a:w", "c");
    f.assert_turns_at(&id, "31m", &[], &[Gone]);
    f.read("a:lead", ReadRequest::default());
    f.pass("20m");
    f.send("a:w", "a:x");
    f.assert_turns_at(&id, "10m", &[Gone], &[Gone, Escalated]);
}

#[test]
fn each_projects_person_hears_only_of_its_own_tasks() {
    let f = Fixture::new();
    let ids = ["a:lead", "b:lead"].map(|lead| f.give(lead, "c:w", None));
    f.question("c:w", "c:x");
    for _ in 0..2 {
        f.pass("10m");
        f.look();
    }
    let told = f.column(
        "SELECT recipient || reply_to FROM messages WHERE recipient GLOB '*:human' ORDER BY 1",
    );
    assert_eq!(
        told,
        [format!("a:human{}", ids[0]), format!("b:human{}", ids[1])]
    );
    assert!(!f.mail_for_person()[0].contains(&ids[1]));
}

#[test]
fn an_orphan_of_a_dead_lead_does_not_hide_its_death() {
    let (f, id) = started_task();
    f.begin("a:lead");
    f.end("a:lead");
    f.pass("1m");
    f.send("a:lead", "a:x");
    f.mail
        .finish(&address("a:w"), &id, FinishRequest::default())
        .unwrap();
    assert_eq!(f.mail_for_person().len(), 1);
}

#[test]
fn a_worker_in_a_long_tool_call_is_not_escalated_for_an_earlier_question() {
    let (f, id) = started_task();
    f.question("a:w", "a:lead");
    f.work_for("a:w", 20);
    f.assert_turns_at(&id, "30m", &[Unanswered], &[Unanswered, Quiet, Escalated]);
}

#[test]
fn a_reassignment_in_the_name_of_a_dead_lead_leaves_it_gone() {
    let (f, id) = started_task();
    f.begin("a:lead");
    f.end("a:lead");
    f.pass("1m");
    let request = ReassignRequest {
        to: Some(To::One("a:x".into())),
        ..ReassignRequest::default()
    };
    let again = f
        .mail
        .reassign(&address("a:lead"), &id, request)
        .unwrap()
        .id;
    f.mail
        .finish(&address("a:x"), &again, FinishRequest::default())
        .unwrap();
    assert!(f.mail_for_person()[0].contains(&again));
}
