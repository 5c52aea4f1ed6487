//! The law of plans, over random operations, interrupted changes, cleanups and moves to a new mailbox: a waiting task
//! is released once, by the change that finishes the last task before it, and its sender hears of each dead end.

use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;

use super::{import::exported, plans::waiting, *};
use crate::{
    mail::{
        error::{Error, Result},
        task::{Notice, TaskState},
    },
    mailbox::{
        delivery::lease::ReleaseRequest,
        messages::ack::Selection,
        tasks::{cancel::CancelRequest, finish::FinishRequest, reassign::ReassignRequest},
        upkeep::cleanup::CleanupRequest,
    },
};

const LEAD: &str = "a:lead";
const WORKERS: [&str; 2] = ["a:w", "a:x"];
const RECIPIENTS: [&str; 3] = ["a:w", "a:x", "a:w,a:x"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    /// After this many of the earlier tasks.
    Give(usize),
    Finish,
    Fail,
    /// A consumer claims the worker's next task, and completes its delivery or fails it.
    Deliver(bool),
    Retry,
    Cancel,
    Reassign,
    Cleanup,
    /// All the mail is exported, and imported into a new mailbox.
    Move,
}

/// The operation, which recipient, which tasks, and whether its process dies just before the commit.
type Move = (Operation, usize, [usize; 3], bool);

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Operation::*;
    let gives = [Give(0), Give(0), Give(1), Give(1), Give(2), Give(3)];
    let ends = [
        Finish,
        Finish,
        Finish,
        Finish,
        Fail,
        Deliver(true),
        Deliver(false),
    ];
    let others = [Retry, Cancel, Reassign, Reassign, Cleanup, Move];
    let operation = prop::sample::select([&gives[..], &ends, &others].concat());
    let picks = prop::array::uniform3(0..5usize);
    prop::collection::vec(
        (operation, 0..3usize, picks, prop::bool::weighted(0.1)),
        0..60,
    )
}

#[derive(Clone)]
struct Task {
    id: String,
    /// It is `Pending` from its release until it ends.
    state: TaskState,
    after: Vec<usize>,
    is_released: bool,
    successor: Option<usize>,
    /// How often a worker has found it among its unread mail.
    shown: usize,
}

struct Model {
    f: Fixture,
    tasks: Vec<Task>,
    is_killed: Arc<AtomicBool>,
}

impl Model {
    fn mortal_fixture(is_killed: &Arc<AtomicBool>) -> Fixture {
        let mut f = Fixture::new();
        let dies = is_killed.clone();
        f.mail
            .before_commit(move || match dies.load(Ordering::Relaxed) {
                true => Err(Error::Closed),
                false => Ok(()),
            });
        f
    }

    fn latest(&self, at: usize) -> usize {
        self.tasks[at]
            .successor
            .map_or(at, |next| self.latest(next))
    }

    /// The latest of its chain, unless only cancellations have come after one that was done.
    fn standing_for(&self, at: usize) -> usize {
        let before = |at: &usize| {
            self.tasks
                .iter()
                .position(|task| task.successor == Some(*at))
        };
        let mut chain = std::iter::successors(Some(self.latest(at)), before);
        let last_outcome = chain.find(|at| self.tasks[*at].state != TaskState::Cancelled);
        let done = last_outcome.filter(|at| self.tasks[*at].state == TaskState::Done);
        done.unwrap_or(self.latest(at))
    }

    /// A task that has been cleaned up is in no chain.
    fn forget_cleaned(&mut self) {
        for at in 0..self.tasks.len() {
            let after = self.tasks[at].after.iter();
            self.tasks[at].after = after.map(|earlier| self.standing_for(*earlier)).collect();
        }
        let is_kept = Vec::from_iter(
            self.tasks
                .iter()
                .map(|task| self.f.mail.show(&task.id).is_ok()),
        );
        for (at, task) in self.tasks.iter_mut().enumerate() {
            task.successor = task.successor.filter(|next| is_kept[at] && is_kept[*next]);
        }
    }

    /// The tasks that stand for those that the task `at` was to wait for.
    fn prerequisites(&self, at: usize) -> impl Iterator<Item = &Task> {
        let after = self.tasks[at].after.iter();
        after.map(|earlier| &self.tasks[self.standing_for(*earlier)])
    }

    fn add(&mut self, id: String, after: Vec<usize>, is_released: bool) {
        self.tasks.push(Task {
            id,
            state: match is_released {
                true => TaskState::Pending,
                false => TaskState::Waiting,
            },
            after,
            is_released,
            successor: None,
            shown: 0,
        });
    }

    fn deliver(&mut self, worker: &str, is_done: bool) -> Result<()> {
        let mail = &self.f.mail;
        while let Some(delivery) = self.f.claim(worker, "c").delivery {
            let task = self
                .tasks
                .iter_mut()
                .find(|task| task.id == delivery.message.id);
            if is_done || task.is_none() {
                mail.complete(&delivery.token)?;
            } else {
                let request = ReleaseRequest {
                    fail: true,
                    ..ReleaseRequest::default()
                };
                mail.release(&delivery.token, &request)?;
            }
            if let Some(task) = task {
                assert_eq!(task.state, TaskState::Pending);
                task.state = if is_done {
                    TaskState::Done
                } else {
                    TaskState::Failed
                };
                break;
            }
        }
        Ok(())
    }

    fn apply(&mut self, (operation, to, picks, _): Move) -> Result<()> {
        let mail = &self.f.mail;
        let picked = picks.map(|back| self.tasks.len().checked_sub(back + 1));
        match operation {
            Operation::Give(count) => {
                let after: Vec<_> = picked.into_iter().take(count).flatten().collect();
                let ids = Vec::from_iter(after.iter().map(|at| &*self.tasks[*at].id));
                let mut sent = mail.send(vec![waiting(LEAD, RECIPIENTS[to], &ids)])?;
                self.add(sent.receipts.remove(0).id, after, false);
            }
            Operation::Deliver(is_done) => self.deliver(WORKERS[to % 2], is_done)?,
            Operation::Cleanup => {
                self.f.pass("50h");
                mail.cleanup(&CleanupRequest {
                    older_than_days: Some(1),
                    ..CleanupRequest::default()
                })?;
                self.forget_cleaned();
            }
            Operation::Move => {
                let records = exported(&self.f);
                let count = records.len();
                let now = *self.f.time.lock().unwrap();
                self.f = Self::mortal_fixture(&self.is_killed);
                *self.f.time.lock().unwrap() = now;
                self.f.mail.import(records.into_iter().map(Ok))?;
                assert_eq!(exported(&self.f).len(), count, "something was told again");
            }
            _ => return picked[0].map_or(Ok(()), |at| self.act_on(at, operation, to)),
        }
        Ok(())
    }

    fn act_on(&mut self, at: usize, operation: Operation, to: usize) -> Result<()> {
        let mail = &self.f.mail;
        let task = self.tasks[at].clone();
        let worker = Address::parse(&mail.show(&task.id)?.message.to);
        let state = match operation {
            Operation::Finish | Operation::Fail => {
                let request = FinishRequest {
                    fail: operation == Operation::Fail,
                    body: Some("b".into()),
                    ..FinishRequest::default()
                };
                let state = mail.finish(&worker?, &task.id, request)?.state;
                assert!(task.is_released, "a task was finished while it waited");
                state
            }
            Operation::Retry => {
                mail.retry(&worker?, &Selection::Ids(vec![task.id]))?;
                TaskState::Pending
            }
            Operation::Cancel => {
                mail.cancel(&address(LEAD), &task.id, &CancelRequest::default())?;
                TaskState::Cancelled
            }
            _ => {
                let request = ReassignRequest {
                    to: Some(To::One(RECIPIENTS[to].into())),
                    any: to == 2,
                    ..ReassignRequest::default()
                };
                let receipt = mail.reassign(&address(LEAD), &task.id, request)?;
                if !receipt.duplicate {
                    let latest = self.latest(at);
                    self.tasks[latest].successor = Some(self.tasks.len());
                    let former = self.tasks[latest].clone();
                    self.add(receipt.id, former.after, former.is_released);
                }
                match task.state.is_open() {
                    true => TaskState::Cancelled,
                    false => task.state,
                }
            }
        };
        self.tasks[at].state = state;
        Ok(())
    }

    fn release_what_is_ready(&mut self) {
        for at in 0..self.tasks.len() {
            let is_ready = self
                .prerequisites(at)
                .all(|task| task.state == TaskState::Done);
            if is_ready && self.tasks[at].state == TaskState::Waiting {
                self.tasks[at].state = TaskState::Pending;
                self.tasks[at].is_released = true;
            }
        }
    }

    /// It goes by `show` first, which raises nothing, so all that it sees was done by the operation itself.
    fn check(&mut self) {
        for (at, task) in self.tasks.iter().enumerate() {
            let Ok(shown) = self.f.mail.show(&task.id) else {
                assert!(!task.state.is_open(), "an open task was cleaned up");
                continue;
            };
            let state = match shown.message.task_state().unwrap() {
                TaskState::Started => TaskState::Pending,
                state => state,
            };
            assert_eq!(state, task.state, "task {at}");
            if state == TaskState::Waiting {
                self.check_waiting(at);
            }
        }
        for worker in WORKERS {
            for id in self.f.read(worker, ReadRequest::default()) {
                let task = self.tasks.iter_mut().find(|task| task.id == id);
                task.into_iter().for_each(|task| task.shown += 1);
            }
        }
        for task in &self.tasks {
            assert_eq!(task.shown, usize::from(task.is_released));
        }
        self.f.assert_consistent();
    }

    fn check_waiting(&self, at: usize) {
        let replies = self.f.mail.store.read(|tx| tx.replies(&self.tasks[at].id));
        let mut notices = replies.unwrap();
        notices.retain(|reply| reply.headers.notice == Some(Notice::Stranded));
        for earlier in self.prerequisites(at) {
            self.f.mail.show(&earlier.id).expect("it is needed");
            let is_dead_end = matches!(earlier.state, TaskState::Failed | TaskState::Cancelled);
            let is_told = notices
                .iter()
                .any(|notice| notice.body.contains(&earlier.id));
            assert!(is_told || !is_dead_end, "task {at} is stranded in silence");
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_waiting_task_is_released_once_and_never_stranded_in_silence(moves in moves()) {
        let is_killed = Arc::new(AtomicBool::new(false));
        let mut model = Model { f: Model::mortal_fixture(&is_killed), tasks: Vec::new(), is_killed };
        for next @ (operation, _, _, dies) in moves {
            let is_one_change = !matches!(operation, Operation::Deliver(_) | Operation::Move);
            model.is_killed.store(dies && is_one_change, Ordering::Relaxed);
            let refusal = model.apply(next).err();
            assert_ne!(refusal.map(|error| error.code()), Some("storage"));
            model.is_killed.store(false, Ordering::Relaxed);
            model.release_what_is_ready();
            model.check();
        }
    }
}
