//! What the log of events records, and for how long.

use super::*;
use crate::{mail::conversation::TurnEvent, mailbox::delivery::lease::ReleaseRequest};

fn events(f: &Fixture) -> Vec<String> {
    f.column("SELECT kind || ' ' || agent FROM events ORDER BY n")
}

#[test]
fn a_task_is_logged_from_its_arrival_to_its_outcome() {
    let f = Fixture::new();
    let id = f.give("a:lead", "a:w", None);
    f.read("a:w", ReadRequest::default());
    f.mail
        .finish(&address("a:w"), &id, Default::default())
        .unwrap();
    assert_eq!(
        events(&f),
        [
            "message a:lead",
            "task_started a:w",
            "message a:w",
            "task_done a:w"
        ]
    );
}

#[test]
fn a_conversation_is_logged_only_when_its_state_changes() {
    let f = Fixture::new();
    f.begin("a:w");
    for event in [
        TurnEvent::ToolUsed,
        TurnEvent::CallingMail,
        TurnEvent::PermissionAsked(None),
        TurnEvent::Stop,
    ] {
        f.event("a:w", event);
    }
    f.end("a:w");
    f.mail.retire(&address("a:w")).unwrap();
    let expected = [
        "started",
        "turn_working",
        "turn_permission",
        "turn_idle",
        "ended",
        "retired",
    ];
    assert_eq!(events(&f), expected.map(|kind| format!("{kind} a:w")));
}

#[test]
fn another_programs_message_is_logged_once() {
    let f = Fixture::new();
    for change in [
        "INSERT INTO messages (sender, recipient, subject, created) VALUES ('a:a', 'a:b', 's', 'then')",
        "UPDATE messages SET read_at = 'now'",
    ] {
        f.sql(change);
        f.mail.open().unwrap();
    }
    assert_eq!(events(&f), ["message a:a"]);
}

#[test]
fn the_log_holds_no_words_of_a_message_even_while_it_is_queued() {
    let f = Fixture::new();
    f.mail.join_relay("here", &[], 0).unwrap();
    f.post(Draft {
        subject: Some("secret".into()),
        body: Some("secret".into()),
        ..draft("a:a", "a:b")
    });
    f.read("a:b", ReadRequest::default());
    assert_eq!(f.mail.count_waiting().unwrap(), 3);
    assert_eq!(
        f.column("SELECT change FROM events WHERE change LIKE '%secret%'"),
        [""; 0]
    );
}

#[test]
fn a_queued_reason_goes_with_its_message() {
    let f = Fixture::new();
    f.mail.join_relay("here", &[], 0).unwrap();
    let id = f.send("a:a", "a:b");
    let token = f.claim("a:b", "c").delivery.unwrap().token;
    let request = ReleaseRequest {
        fail: true,
        reason: Some("secret".into()),
        ..ReleaseRequest::default()
    };
    f.mail.release(&token, &request).unwrap();
    let reasons = "SELECT change FROM events WHERE change LIKE '%secret%'";
    assert_eq!(f.column(reasons).len(), 1);
    f.mail.delete(&address("a:b"), vec![id]).unwrap();
    assert_eq!(f.column(reasons), [""; 0]);
}

fn send_many(f: &Fixture, from: &str) {
    f.mail
        .send((0..300).map(|_| draft(from, "a:b")).collect())
        .unwrap();
}

#[test]
fn an_entry_is_kept_for_thirty_days() {
    let f = Fixture::new();
    f.send("a:first", "a:b");
    f.pass("720h");
    send_many(&f, "a:second");
    assert_eq!(events(&f)[0], "message a:first");
    f.pass("1ms");
    send_many(&f, "a:third");
    assert_eq!(events(&f)[0], "message a:second");
}

#[test]
fn an_entry_that_waits_for_the_relay_is_kept_however_old() {
    let f = Fixture::new();
    f.mail.join_relay("here", &[], 0).unwrap();
    f.send("a:first", "a:b");
    f.pass("1000h");
    send_many(&f, "a:second");
    assert_eq!(events(&f)[0], "message a:first");
}
