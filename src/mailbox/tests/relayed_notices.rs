//! A task has one outcome, which its sender hears once, in whatever order the machines' changes arrive.

use super::*;
use crate::{
    mail::{
        change::{Batch, Change, Numbered, Opened, Signer},
        task::{Notice, TaskState},
    },
    mailbox::{
        delivery::lease::ReleaseRequest,
        messages::ack::Selection,
        sync::receive::{Arrived, Position},
        tasks::{cancel::CancelRequest, finish::FinishRequest, reassign::ReassignRequest},
    },
};

const LEAD: &str = "p:lead";
const WORKER: &str = "p:worker";

/// A change, and the machine that made it.
type Made = (String, Numbered);

impl Fixture {
    fn on(machine: &str) -> Self {
        let f = Self::new();
        f.mail.join_relay(machine, &[], 0).unwrap();
        f
    }

    fn publish(&self) -> Vec<Made> {
        let machine = self.mail.machine().unwrap().unwrap();
        let Some(batch) = self.mail.outgoing(&[]).unwrap() else {
            return Vec::new();
        };
        self.mail.log_outgoing(&batch).unwrap();
        let changes = batch.changes.into_iter();
        changes.map(|change| (machine.clone(), change)).collect()
    }

    /// `incoming` more envelopes are said to wait.
    fn receive_one(&self, (machine, change): &Made, incoming: i64) {
        let signer = Signer {
            machine: machine.clone(),
            key: machine.clone(),
        };
        let batch = Batch {
            after: change.n - 1,
            through: change.n,
            changes: vec![change.clone()],
            ..Batch::default()
        };
        let seq = self.mail.stream_position().unwrap().seq + 1;
        let arrived = Arrived {
            position: Position {
                seq,
                time: Some(seq),
            },
            payload: &[],
            opened: Opened::Accepted(signer, batch),
        };
        self.mail.receive(&[arrived], incoming).unwrap();
    }

    fn receive(&self, changes: &[Made]) {
        changes.iter().for_each(|made| self.receive_one(made, 0));
    }

    fn become_home(&self, agent: &str) {
        let machine = self.mail.machine().unwrap().unwrap();
        self.mail.move_home(&address(agent), &machine).unwrap();
    }

    fn complete_next(&self) {
        let token = self.claim(WORKER, "c").delivery.unwrap().token;
        self.mail.complete(&token).unwrap();
    }

    fn fail_next(&self) {
        let token = self.claim(WORKER, "c").delivery.unwrap().token;
        let request = ReleaseRequest {
            fail: true,
            ..ReleaseRequest::default()
        };
        self.mail.release(&token, &request).unwrap();
    }

    fn retry_task(&self, id: &str) {
        let selection = Selection::Ids(vec![id.into()]);
        self.mail.retry(&address(WORKER), &selection).unwrap();
    }

    fn notice_ids(&self) -> Vec<String> {
        self.look();
        self.column("SELECT id FROM messages WHERE sender = 'agent-mail:postmaster' ORDER BY id")
    }

    /// All that has become of the tasks, once someone has looked.
    fn tasks_now(&self) -> Vec<String> {
        self.look();
        self.column(
            "SELECT json_array(t.id, t.state, t.reply, t.told_late, t.told_outcome, t.unposted, c.folder, c.stamps,
               (SELECT id FROM tasks WHERE message = t.predecessor), (SELECT id FROM tasks WHERE message = t.successor))
             FROM tasks AS t LEFT JOIN copies AS c ON seq = message ORDER BY t.id",
        )
    }
}

/// The lead's home `a`, the worker's `b`, and a third machine.
struct Trio {
    machines: [Fixture; 3],
    log: Vec<Made>,
    task: String,
}

impl Trio {
    fn with_task(due: Option<&str>) -> Self {
        let machines = ["a", "b", "c"].map(Fixture::on);
        machines[0].become_home(LEAD);
        machines[1].become_home(WORKER);
        let mut trio = Self {
            task: machines[0].give(LEAD, WORKER, due),
            machines,
            log: Vec::new(),
        };
        trio.sync(&[0, 1, 2]);
        trio
    }

    /// Passes on what each of these machines has queued to the others of them.
    fn sync(&mut self, running: &[usize]) {
        for from in running {
            let changes = self.machines[*from].publish();
            for to in running.iter().filter(|to| *to != from) {
                self.machines[*to].receive(&changes);
            }
            self.log.extend(changes);
        }
    }

    fn pass(&self, time: &str) {
        for f in &self.machines {
            f.pass(time);
            f.look();
        }
    }

    /// A new machine, which has had the homes and then the other changes in every order, must agree with the third.
    fn assert_any_order(mut self, state: TaskState) {
        self.sync(&[0, 1, 2]);
        let expected = &self.machines[2];
        let task = expected.mail.store.read(|tx| tx.get(&self.task)).unwrap();
        assert_eq!(task.task_state(), Some(state));
        let is_home = |made: &Made| matches!(made.1.change, Change::Home { .. });
        let (homes, changes): (Vec<_>, Vec<_>) = self.log.into_iter().partition(is_home);
        for order in orders(&changes) {
            let f = Fixture::on("d");
            f.receive(&homes);
            f.receive(&order);
            assert_eq!(f.tasks_now(), expected.tasks_now(), "{order:?}");
            assert_eq!(f.notice_ids(), expected.notice_ids());
            f.assert_consistent();
        }
    }
}

fn orders(changes: &[Made]) -> Vec<Vec<Made>> {
    if changes.is_empty() {
        return vec![Vec::new()];
    }
    let ending_with = |at: usize| {
        let mut rest = changes.to_vec();
        let last = [rest.remove(at)];
        let starts = orders(&rest).into_iter();
        starts.map(move |start| [&start[..], &last].concat())
    };
    (0..changes.len()).flat_map(ending_with).collect()
}

#[test]
fn a_reply_finishes_its_task_in_any_order() {
    let trio = Trio::with_task(None);
    let request = FinishRequest::default();
    let worker = &trio.machines[1].mail;
    worker
        .finish(&address(WORKER), &trio.task, request)
        .unwrap();
    trio.assert_any_order(TaskState::Done);
}

#[test]
fn a_task_is_cancelled_in_any_order() {
    let trio = Trio::with_task(None);
    let request = CancelRequest::default();
    let lead = &trio.machines[0].mail;
    lead.cancel(&address(LEAD), &trio.task, &request).unwrap();
    trio.assert_any_order(TaskState::Cancelled);
}

#[test]
fn notices_count_as_told_in_any_order() {
    let late = Trio::with_task(Some("1m"));
    late.pass("1m");
    late.assert_any_order(TaskState::Pending);

    let mut done = Trio::with_task(None);
    done.machines[1].complete_next();
    done.sync(&[0, 1, 2]);
    done.pass("0s");
    done.assert_any_order(TaskState::Done);
}

#[test]
fn a_reassigned_task_is_linked_in_any_order_and_a_look_alike_is_not() {
    let trio = Trio::with_task(None);
    let lead = &trio.machines[0];
    let request = ReassignRequest {
        to: Some(To::One("p:other".into())),
        ..ReassignRequest::default()
    };
    lead.mail
        .reassign(&address(LEAD), &trio.task, request)
        .unwrap();
    trio.assert_any_order(TaskState::Cancelled);

    let trio = Trio::with_task(None);
    trio.machines[0].post(Draft {
        task: true,
        reply_to: Some(trio.task.clone()),
        ..draft(LEAD, "p:other")
    });
    trio.assert_any_order(TaskState::Pending);
}

#[test]
fn a_task_that_arrives_after_its_deletion_and_its_outcome_has_not_failed() {
    let mut trio = Trio::with_task(None);
    let worker = &trio.machines[1].mail;
    let request = FinishRequest::default();
    worker
        .finish(&address(WORKER), &trio.task, request)
        .unwrap();
    worker
        .delete(&address(WORKER), vec![trio.task.clone()])
        .unwrap();
    trio.sync(&[0, 1]);
    let f = Fixture::on("d");
    f.become_home(LEAD);
    trio.log
        .retain(|made| !matches!(made.1.change, Change::Home { .. }));
    trio.log.reverse();
    f.receive(&trio.log);
    assert_eq!(f.notices(&trio.task), []);
}

#[test]
fn a_new_home_posts_what_is_owed_and_the_former_adds_nothing() {
    let mut trio = Trio::with_task(Some("1m"));
    trio.pass("30m");
    let [a, _, c] = &trio.machines;
    assert_eq!(c.notices(&trio.task), []);
    c.become_home(LEAD);
    assert_eq!(c.notices(&trio.task), [Notice::Late, Notice::Quiet]);
    assert_eq!(a.notice_ids(), c.notice_ids());
    c.read(LEAD, ReadRequest::default());
    trio.sync(&[0, 1, 2]);
    let a = &trio.machines[0];
    a.become_home(LEAD);
    assert_eq!(a.notices(&trio.task), [Notice::Late, Notice::Quiet]);
    assert!(a.read(LEAD, ReadRequest::default()).is_empty());
}

#[test]
fn a_first_home_posts_what_is_owed() {
    let [a, b] = ["a", "b"].map(Fixture::on);
    let task = a.give(LEAD, WORKER, None);
    b.receive(&a.publish());
    b.complete_next();
    assert_eq!(b.notices(&task), []);
    b.send(WORKER, LEAD);
    b.read(LEAD, ReadRequest::default());
    assert_eq!(b.notices(&task), [Notice::Done]);
}

#[test]
fn a_new_home_repeats_no_notice_that_it_has_had_and_escalates_it() {
    let mut trio = Trio::with_task(None);
    trio.pass("30m");
    trio.sync(&[0, 1, 2]);
    let c = &trio.machines[2];
    c.become_home(LEAD);
    assert_eq!(c.notices(&trio.task), [Notice::Quiet]);
    c.pass("10m");
    assert_eq!(c.notices(&trio.task), [Notice::Quiet, Notice::Escalated]);
}

#[test]
fn a_new_home_repeats_no_notice_that_has_been_cleaned_up() {
    let mut trio = Trio::with_task(None);
    trio.machines[1].complete_next();
    trio.sync(&[0, 1, 2]);
    trio.pass("0s");
    trio.sync(&[0, 1, 2]);
    let c = &trio.machines[2];
    c.sql("DELETE FROM messages WHERE sender = 'agent-mail:postmaster'");
    c.become_home(LEAD);
    assert_eq!(c.notices(&trio.task), []);
}

#[test]
fn a_new_home_reminds_of_a_question_once() {
    let mut trio = Trio::with_task(None);
    trio.machines[1].answer(WORKER, &trio.task, "Which one?");
    trio.sync(&[0, 1, 2]);
    trio.pass("10m");
    let [a, _, c] = &trio.machines;
    c.become_home(LEAD);
    assert_eq!(c.notices(&trio.task), [Notice::Unanswered]);
    assert_eq!(a.notice_ids(), c.notice_ids());
    trio.sync(&[0, 1, 2]);
    trio.machines[1].become_home(LEAD);
    assert_eq!(trio.machines[1].notices(&trio.task), [Notice::Unanswered]);
}

#[test]
fn each_stall_has_a_notice() {
    let mut trio = Trio::with_task(None);
    trio.pass("30m");
    trio.machines[1].read(WORKER, ReadRequest::default());
    trio.sync(&[0, 1, 2]);
    trio.pass("30m");
    assert_eq!(trio.machines[0].notices(&trio.task), [Notice::Quiet; 2]);
}

#[test]
fn each_failure_has_a_notice_though_the_retry_comes_last() {
    let mut trio = Trio::with_task(None);
    trio.machines[1].fail_next();
    trio.sync(&[0, 1, 2]);
    trio.pass("1s");
    let [a, b, c] = &trio.machines;
    let first_notice = a.publish();
    b.retry_task(&trio.task);
    b.fail_next();
    let mut changes = b.publish();
    changes.reverse();
    a.receive(&changes);
    assert_eq!(a.notices(&trio.task), [Notice::Failed; 2]);

    // The notice of the first failure does not stand for the second.
    c.receive(&changes);
    c.receive(&first_notice);
    c.become_home(LEAD);
    assert_eq!(c.notice_ids(), a.notice_ids());
}

#[test]
fn two_failures_within_a_millisecond_have_a_notice_each() {
    let f = Fixture::on("a");
    let task = f.give(LEAD, WORKER, None);
    f.fail_next();
    f.retry_task(&task);
    f.fail_next();
    assert_eq!(f.notices(&task), [Notice::Failed; 2]);
}

#[test]
fn a_notice_that_was_deleted_is_not_raised_again_in_any_order() {
    let mut trio = Trio::with_task(None);
    trio.machines[1].complete_next();
    trio.sync(&[0, 1]);
    let a = &trio.machines[0];
    a.mail.delete(&address(LEAD), a.notice_ids()).unwrap();
    let before = trio.log.len();
    trio.sync(&[0, 1]);
    let (outcome, notice) = trio.log.split_at(before);
    for order in orders(notice) {
        let f = Fixture::on("d");
        f.receive(&order[..1]);
        f.receive(outcome);
        f.become_home(LEAD);
        f.look();
        f.receive(&order[1..]);
        assert_eq!(f.notices(&trio.task), []);
    }
}

#[test]
fn notices_wait_for_a_relay_that_is_catching_up_but_not_for_long() {
    let trio = Trio::with_task(None);
    let [a, b, _] = &trio.machines;
    b.complete_next();
    b.publish().iter().for_each(|made| a.receive_one(made, 1));
    a.pass("59s");
    assert_eq!(a.notices(&trio.task), []);
    a.pass("1s");
    assert_eq!(a.notices(&trio.task), [Notice::Done]);
}

#[test]
fn a_deletion_that_comes_before_the_outcome_of_its_task_brings_no_failure() {
    for has_reply in [false, true] {
        let [a, b] = ["a", "b"].map(Fixture::on);
        a.become_home(LEAD);
        let id = a.give(LEAD, WORKER, None);
        b.receive(&a.publish());
        if has_reply {
            let request = FinishRequest {
                body: Some("b".into()),
                ..FinishRequest::default()
            };
            b.mail.finish(&address(WORKER), &id, request).unwrap();
        } else {
            b.complete_next();
        }
        let outcome = b.publish();
        b.mail.delete(&address(WORKER), vec![id]).unwrap();
        for changes in [b.publish(), outcome] {
            a.receive(&changes);
            a.look();
        }
        let heard =
            "SELECT ifnull(headers ->> 'notice', headers ->> 'outcome') FROM message_headers";
        assert_eq!(a.column(heard), ["done"]);
    }
}

impl Trio {
    /// Its `task` waits for one that the worker has. Gives that one's id too.
    fn with_plan(any: bool) -> (Self, String) {
        let mut trio = Self::with_task(None);
        let first = trio.task.clone();
        trio.task = trio.machines[0].post(Draft {
            any,
            ..plans::waiting(LEAD, WORKER, &[&first])
        });
        trio.sync(&[0, 1, 2]);
        (trio, first)
    }
}

#[test]
fn a_plan_goes_on_while_the_machine_of_its_sender_is_off() {
    let (mut trio, first) = Trio::with_plan(false);
    let worker = &trio.machines[1];
    let reply = worker.end_task(&first, false);
    assert_eq!(worker.read(WORKER, ReadRequest::default()), [&*trio.task]);
    trio.sync(&[1, 0, 2]);
    trio.sync(&[0, 1, 2]);
    for f in &trio.machines {
        let task = f.task(&trio.task);
        assert_eq!(task.task_state(), Some(TaskState::Started));
        assert_eq!(task.headers.after[0].reply.as_ref(), Some(&reply));
    }
}

#[test]
fn only_the_senders_home_chooses_who_gets_a_task() {
    let (mut trio, first) = Trio::with_plan(true);
    trio.machines[1].end_task(&first, false);
    assert!(trio.machines[1].task(&trio.task).is_waiting());
    trio.sync(&[1, 0, 2]);
    trio.pass("2m");
    for f in &trio.machines {
        assert_eq!(f.task(&trio.task).to, WORKER);
        assert_eq!(f.notice_ids(), [""; 0]);
    }
}

#[test]
fn a_task_is_released_and_finished_in_any_order() {
    let (mut trio, first) = Trio::with_plan(true);
    trio.machines[1].end_task(&first, false);
    trio.sync(&[1, 0]);
    trio.machines[1].end_task(&trio.task, false);
    trio.sync(&[1, 0]);
    let is_home = |made: &Made| matches!(made.1.change, Change::Home { .. });
    let is_first = |made: &Made| match &made.1.change {
        Change::State { id, .. } => *id == first,
        Change::Message { message } => message.id == first,
        _ => false,
    };
    let (start, rest): (Vec<_>, Vec<_>) =
        (trio.log.iter().cloned()).partition(|made| is_home(made) || is_first(made));
    assert_eq!(rest.len(), 5);
    for order in orders(&rest) {
        let f = Fixture::on("d");
        f.receive(&start);
        f.receive(&order);
        assert_eq!(f.tasks_now(), trio.machines[0].tasks_now(), "{order:?}");
        f.assert_consistent();
    }
}

#[test]
fn a_cancellation_stands_against_a_release_that_crossed_it() {
    let (mut trio, first) = Trio::with_plan(false);
    let request = CancelRequest::default();
    let lead = &trio.machines[0].mail;
    lead.cancel(&address(LEAD), &trio.task, &request).unwrap();
    trio.machines[1].end_task(&first, false);
    trio.sync(&[1, 0, 2]);
    trio.sync(&[0, 1, 2]);
    for f in &trio.machines {
        assert_eq!(f.task(&trio.task).task_state(), Some(TaskState::Cancelled));
        assert_eq!(f.tasks_now(), trio.machines[1].tasks_now());
    }
}
