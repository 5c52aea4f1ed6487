//! What follows a conversation that takes another address.
#![cfg(not(windows))]

use super::{stalls::started_task, *};
use crate::{
    mail::task::TaskState,
    mailbox::{tasks::finish::FinishRequest, team::membership::JoinRequest},
};

impl Fixture {
    pub(super) fn rename(&self, session: &str, agent: &str) {
        let request = JoinRequest {
            session: Some(session.into()),
            ..JoinRequest::default()
        };
        self.mail.join(&address(agent), &request).unwrap();
    }
}

#[test]
fn a_worker_finishes_its_task_under_its_new_name() {
    let (f, id) = started_task();
    f.rename("a:w", "a:new");
    f.pass("5m");
    assert_eq!(f.notices(&id), []);
    assert_eq!([f.who("a:w").tasks, f.who("a:new").tasks], [0, 1]);
    let finished = f
        .mail
        .finish(&address("a:new"), &id, FinishRequest::default());
    assert_eq!(finished.unwrap().state, TaskState::Done);
    f.assert_consistent();
}

#[test]
fn a_lead_gets_the_outcome_under_its_new_name() {
    let (f, id) = started_task();
    f.begin("a:lead");
    f.rename("a:lead", "a:new");
    let finished = f
        .mail
        .finish(&address("a:w"), &id, FinishRequest::default());
    assert_eq!(
        f.read("a:new", ReadRequest::default()),
        [finished.unwrap().reply.unwrap()]
    );
}

#[test]
fn a_claim_and_a_question_go_along() {
    let (f, id) = started_task();
    let token = f.claim("a:w", "c").delivery.unwrap().token;
    let question = f.question("a:w", "a:human");
    f.rename("a:w", "a:new");
    assert_eq!(f.who("a:new").waiting_for, ["a:human"]);
    let answer = f.answer("a:human", &question, "main");
    assert_eq!(f.read("a:new", ReadRequest::default()), [answer]);
    assert_eq!(f.mail.complete(&token).unwrap().id, id);
    f.assert_consistent();
}

#[test]
fn tasks_stay_with_an_address_that_another_conversation_shares() {
    let (f, _) = started_task();
    f.begin("a:second");
    f.rename("a:second", "a:w");
    f.rename("a:w", "a:new");
    assert_eq!([f.who("a:w").tasks, f.who("a:new").tasks], [1, 0]);
}

#[test]
fn a_task_does_not_move_to_its_own_sender() {
    let (f, _) = started_task();
    f.rename("a:w", "a:lead");
    assert_eq!(f.who("a:w").tasks, 1);
    f.assert_consistent();
}

#[test]
fn unread_notices_and_outcomes_go_along_and_other_mail_stays() {
    let (f, done) = started_task();
    f.begin("a:lead");
    f.give("a:lead", "a:w", Some("1s"));
    f.mail
        .finish(&address("a:w"), &done, FinishRequest::default())
        .unwrap();
    f.send("a:w", "a:lead");
    f.pass("1s");
    f.look();
    f.rename("a:lead", "a:new");
    f.pass("5m");
    assert!(f.mail_for_person().is_empty());
    assert_eq!([f.who("a:lead").unread, f.who("a:new").unread], [1, 2]);
    f.end("a:lead");
    f.pass("1m");
    assert!(f.mail_for_person()[0].contains(&done));
}

#[test]
fn tasks_stay_with_an_address_that_a_consumer_serves() {
    let (f, _) = started_task();
    waits::step(&f, &mut f.consume("a:w")).unwrap();
    f.rename("a:w", "a:new");
    assert_eq!([f.who("a:w").tasks, f.who("a:new").tasks], [1, 0]);
}

#[test]
fn a_later_export_ends_a_task_that_was_finished_under_a_new_name() {
    let (source, id) = started_task();
    let target = Fixture::new();
    let copy_over = || {
        target
            .mail
            .import(import::exported(&source).into_iter().map(Ok))
            .unwrap()
    };
    copy_over();
    source.rename("a:w", "a:new");
    source
        .mail
        .finish(&address("a:new"), &id, FinishRequest::default())
        .unwrap();
    assert!(copy_over().differing.is_empty());
    assert_eq!(
        target.column("SELECT recipient || ' ' || state FROM tasks"),
        ["a:new done"]
    );
    target.assert_consistent();
}
