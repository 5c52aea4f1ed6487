//! The law of tasks, over random operations, deaths, interrupted changes and steps of the clock: a task is open or
//! has one outcome, its sender hears of each outcome once, a deadline is reported once, and `next` closes nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;

use super::*;
use crate::{
    mail::{
        conversation::TurnEvent,
        error::Error,
        task::{Notice, TaskState},
    },
    mailbox::{
        delivery::lease::ReleaseRequest,
        messages::{ack::Selection, next::Next},
        tasks::{
            cancel::CancelRequest, finish::FinishRequest, list::TasksRequest,
            reassign::ReassignRequest,
        },
    },
};

const LEAD: &str = "a:lead";
const WORKERS: [&str; 2] = ["a:w", "a:x"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    Give(Option<i64>),
    Chat,
    Read,
    FollowNext,
    Claim,
    Begin,
    End,
    Pass(i64),
    Reply,
    Ack,
    Shelve,
    Finish(bool),
    Complete(bool),
    FailDelivery,
    Retry,
    Cancel,
    Reassign,
    /// The Python tool's `ack`, in its own SQL.
    ForeignAck,
}

/// The worker, which of its tasks, the operation, and whether its process dies just before the commit.
type Move = (usize, usize, Operation, bool);

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Operation::*;
    let operation = prop::sample::select(vec![
        Give(None),
        Give(None),
        Give(Some(300)),
        Chat,
        Read,
        FollowNext,
        Claim,
        Claim,
        Claim,
        Begin,
        End,
        Pass(30),
        Pass(300),
        Pass(2000),
        Reply,
        Ack,
        Shelve,
        Finish(false),
        Finish(true),
        Complete(false),
        Complete(true),
        FailDelivery,
        FailDelivery,
        Retry,
        Retry,
        Cancel,
        Reassign,
        ForeignAck,
    ]);
    prop::collection::vec(
        (0..2usize, 0..3usize, operation, prop::bool::weighted(0.1)),
        0..70,
    )
}

#[derive(Default)]
struct Task {
    id: String,
    worker: usize,
    opened: i64,
    due: Option<i64>,
    /// None while it is open.
    outcome: Option<TaskState>,
    /// Every outcome that its sender must have heard of, since `retry` allows more than one.
    outcomes: Vec<TaskState>,
    is_late: bool,
    /// Of the delivery that a consumer holds.
    token: Option<String>,
}

impl Task {
    fn settle(&mut self, outcome: TaskState) {
        assert_eq!(self.outcome.replace(outcome), None, "a second outcome");
        self.outcomes
            .extend((outcome != TaskState::Cancelled).then_some(outcome));
        self.token = None;
    }
}

struct Model {
    f: Fixture,
    tasks: Vec<Task>,
    /// In seconds.
    now: i64,
}

impl Model {
    fn open(&mut self, id: String, worker: usize, due: Option<i64>) {
        self.tasks.push(Task {
            id,
            worker,
            opened: self.now,
            due,
            ..Task::default()
        });
    }

    fn follow_next(&self, agent: &str) {
        let mut next = vec![Next::ReadUnacked];
        for _ in 0..200 {
            next = match next.remove(0) {
                Next::Watch => return,
                Next::Ack(ids) => {
                    assert!(
                        !self
                            .tasks
                            .iter()
                            .any(|task| task.outcome.is_none() && ids.contains(&task.id))
                    );
                    self.f
                        .mail
                        .ack(&address(agent), &Selection::Ids(ids))
                        .unwrap()
                        .next_steps
                        .next
                }
                Next::AckAll => {
                    self.f
                        .mail
                        .ack(&address(agent), &Selection::All)
                        .unwrap()
                        .next_steps
                        .next
                }
                read => {
                    let request = ReadRequest {
                        unacked: read == Next::ReadUnacked,
                        limit: Some(2),
                        ..ReadRequest::default()
                    };
                    let reading = self.f.mail.peek(&address(agent), &request).unwrap();
                    let open = self
                        .tasks
                        .iter()
                        .filter(|task| WORKERS[task.worker] == agent && task.outcome.is_none());
                    assert_eq!(reading.open_tasks(), open.count() as i64);
                    self.f
                        .mail
                        .mark(&reading, reading.messages().len())
                        .unwrap();
                    reading.next_steps(reading.messages().len()).next
                }
            };
        }
        panic!("next never ends");
    }

    fn apply(&mut self, (worker, pick, operation, _): Move) -> Result<(), Error> {
        let mail = &self.f.mail;
        let name = WORKERS[worker];
        let lead = address(LEAD);
        let agent = address(name);
        match operation {
            Operation::Give(span) => {
                let draft = Draft {
                    task: true,
                    due: span.map(|span| format!("{span}s")),
                    ..draft(LEAD, name)
                };
                let id = mail.send(vec![draft])?.receipts.remove(0).id;
                self.open(id, worker, span.map(|span| self.now + span));
            }
            Operation::Chat => drop(mail.send(vec![draft(LEAD, name)])?),
            Operation::Read => drop(self.f.read(name, ReadRequest::default())),
            Operation::FollowNext => self.follow_next(name),
            Operation::Begin => {
                self.f.begin(name);
                self.f.event(name, TurnEvent::Interrupted);
            }
            Operation::End => self.f.end(name),
            Operation::Pass(seconds) => {
                self.f.pass(&format!("{seconds}s"));
                self.now += seconds;
            }
            Operation::Claim => {
                let request = ClaimRequest {
                    consumer: Some(format!("c{pick}")),
                    lease_ms: None,
                };
                let claim = mail.claim(&Claimant::once(agent, request)?)?;
                for task in &mut self.tasks {
                    if claim.failed.iter().any(|failure| failure.id == task.id) {
                        task.settle(TaskState::Failed);
                    }
                    if let Some(delivery) = claim
                        .delivery
                        .as_ref()
                        .filter(|delivery| delivery.message.id == task.id)
                    {
                        assert_eq!(task.outcome, None, "a settled task was presented");
                        task.token = Some(delivery.token.clone());
                    }
                }
            }
            _ => {
                let needs_token =
                    matches!(operation, Operation::Complete(_) | Operation::FailDelivery);
                let is_fit = |task: &&mut Task| {
                    task.worker == worker && (!needs_token || task.token.is_some())
                };
                let mut fit: Vec<_> = self.tasks.iter_mut().rev().filter(is_fit).collect();
                let Some(task) = pick.checked_rem(fit.len()).map(|at| fit.swap_remove(at)) else {
                    return Ok(());
                };
                if operation != Operation::Reassign {
                    return act(&self.f, task, operation);
                }
                let request = ReassignRequest {
                    to: Some(To::One(WORKERS[1 - worker].into())),
                    ..ReassignRequest::default()
                };
                let receipt = mail.reassign(&lead, &task.id, request)?;
                task.outcome.get_or_insert(TaskState::Cancelled);
                task.token = None;
                let due = task.due.map(|due| {
                    if due > self.now {
                        due
                    } else {
                        self.now + due - task.opened
                    }
                });
                if !receipt.duplicate {
                    self.open(receipt.id, 1 - worker, due);
                }
            }
        }
        Ok(())
    }

    /// Stalls have a model of their own.
    fn check(&mut self) {
        let rows = self
            .f
            .mail
            .tasks(&TasksRequest {
                all: true,
                limit: Some(200),
                ..TasksRequest::default()
            })
            .unwrap();
        assert_eq!(rows.len(), self.tasks.len());
        for (task, row) in self.tasks.iter_mut().zip(rows.iter().rev()) {
            assert_eq!(
                (&row.id, Some(row.state).filter(|state| !state.is_open())),
                (&task.id, task.outcome)
            );
            task.is_late |= task.outcome.is_none() && task.due.is_some_and(|due| due <= self.now);
            let mut outcomes = Vec::new();
            let mut late = 0;
            for message in self
                .f
                .followers(&task.id)
                .into_iter()
                .filter(|message| message.to == LEAD)
            {
                match message.headers.notice {
                    Some(Notice::Done) => outcomes.push(TaskState::Done),
                    Some(Notice::Failed) => outcomes.push(TaskState::Failed),
                    Some(Notice::Late) => late += 1,
                    _ => outcomes.extend(message.headers.outcome),
                }
            }
            assert_eq!((&outcomes, late), (&task.outcomes, task.is_late.into()));
        }
        self.f.assert_consistent();
    }
}

fn act(f: &Fixture, task: &mut Task, operation: Operation) -> Result<(), Error> {
    let mail = &f.mail;
    let name = WORKERS[task.worker];
    let id = task.id.clone();
    let agent = address(name);
    let ids = Selection::Ids(vec![id.clone()]);
    let token = task.token.clone().unwrap_or_default();
    let reply = Draft {
        from: Some(name.into()),
        reply_to: Some(id.clone()),
        body: Some("On it".into()),
        ..Draft::default()
    };
    match operation {
        Operation::Reply => drop(mail.send(vec![reply])?),
        Operation::Ack => {
            mail.ack(&agent, &ids)?;
            task.token = None;
        }
        Operation::Shelve => {
            mail.archive(&agent, vec![id])?;
            assert!(task.outcome.is_some(), "an open task was archived");
        }
        Operation::Finish(fail) => {
            let finished = mail.finish(
                &agent,
                &id,
                FinishRequest {
                    fail,
                    body: Some("b".into()),
                    ..FinishRequest::default()
                },
            )?;
            if !finished.duplicate {
                task.settle(if fail {
                    TaskState::Failed
                } else {
                    TaskState::Done
                });
            }
            assert_eq!(Some(finished.state), task.outcome);
        }
        Operation::Complete(replies) => {
            if replies {
                drop(mail.send(vec![Draft {
                    complete: Some(token),
                    ..reply
                }])?)
            } else {
                drop(mail.complete(&token)?)
            }
            task.settle(TaskState::Done);
        }
        Operation::FailDelivery => {
            mail.release(
                &token,
                &ReleaseRequest {
                    fail: true,
                    ..ReleaseRequest::default()
                },
            )?;
            task.settle(TaskState::Failed);
        }
        Operation::Retry => {
            mail.retry(&agent, &ids)?;
            assert_eq!(task.outcome.take(), Some(TaskState::Failed));
        }
        Operation::Cancel => {
            mail.cancel(&address(LEAD), &id, &CancelRequest::default())?;
            assert_eq!(
                *task.outcome.get_or_insert(TaskState::Cancelled),
                TaskState::Cancelled
            );
            task.token = None;
        }
        _ => {
            f.sql(&format!(
                "UPDATE messages SET read_at = 'now', acked_at = 'now' WHERE id = '{id}'"
            ));
            // To the file, that is how any program completes a delivery.
            if task.token.is_some() {
                task.settle(TaskState::Done);
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_task_is_open_or_has_one_outcome_that_its_sender_hears_of(moves in moves()) {
        let mut f = Fixture::new();
        let is_killed = Arc::new(AtomicBool::new(false));
        let dies = is_killed.clone();
        f.mail.before_commit(move || if dies.load(Ordering::Relaxed) { Err(Error::Closed) } else { Ok(()) });
        let mut model = Model { f, tasks: Vec::new(), now: 0 };
        for next @ (_, _, operation, dies) in moves {
            let is_one_change = !matches!(operation, Operation::Read | Operation::FollowNext | Operation::Begin);
            is_killed.store(dies && is_one_change, Ordering::Relaxed);
            // A refused operation leaves the model as it was, and so must leave the mailbox too.
            let refusal = model.apply(next).err();
            assert_ne!(refusal.map(|error| error.code()), Some("storage"));
            is_killed.store(false, Ordering::Relaxed);
            model.check();
        }
    }
}
