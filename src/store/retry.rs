//! Waiting for a mailbox that is locked. We do not use SQLite's busy handler, which does not cover the
//! switch to WAL, and lets whoever has waited longest try least often.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{Store, failure, long_job, queue::Queue};
use crate::mail::error::{Error, Result};

/// Any number of processes may poll outside the queue, and they must leave the processor to the lock's holder.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE_AT_FRONT: Duration = Duration::from_millis(4);
/// A writer with less time than this might not reach the front of a long queue, so it takes its chances.
const LEAST_TIME_TO_QUEUE: Duration = Duration::from_secs(1);

fn is_busy<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::Sqlite(error)) if failure::is_busy(error))
}

/// Sleeps for a share of the time since `start`.
fn pause(start: Instant, longest: Duration) {
    let waited = start.elapsed();
    let jitter = Duration::from_micros(u64::from(waited.subsec_nanos() % 100));
    thread::sleep((waited / 4).min(longest) + jitter);
}

pub fn retry_while_busy<T>(
    busy_timeout: Duration,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let outcome = attempt();
        match busy_timeout.checked_sub(start.elapsed()) {
            Some(left) if is_busy(&outcome) => pause(start, left.min(LONGEST_PAUSE)),
            _ => return outcome,
        }
    }
}

/// How long one transaction waits to begin: the busy timeout, or longer for a long job that the user is told of.
struct Patience<'a> {
    store: &'a Store,
    start: Instant,
    deadline: Instant,
    next_check: Instant,
}

impl Patience<'_> {
    fn time_left(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let busy_timeout = self.store.busy_timeout.get();
        if now >= self.next_check.min(self.deadline) {
            self.next_check = now + long_job::CHECK_EVERY;
            if let Some(observer) = &self.store.observer
                && let Some(job) = long_job::running(&self.store.path)
            {
                observer(long_job::Event::Waiting(job));
                if busy_timeout >= long_job::CHECK_EVERY
                    && self.start.elapsed() < long_job::BUSY_TIMEOUT
                {
                    self.deadline = now + busy_timeout;
                }
            }
        }
        self.deadline
            .checked_duration_since(now)
            .filter(|left| !left.is_zero())
    }
}

impl Store {
    /// Repeats `attempt`, which begins a transaction, while the mailbox is busy. A writer gives its `queue`.
    pub(super) fn when_free<T>(
        &self,
        queue: Option<&Queue>,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let start = Instant::now();
        let busy_timeout = self.busy_timeout.get();
        let deadline = start + busy_timeout;
        let next_check = start + long_job::CHECK_EVERY;
        let mut patience = Patience {
            store: self,
            start,
            deadline,
            next_check,
        };
        let queue = queue.filter(|_| busy_timeout >= LEAST_TIME_TO_QUEUE);
        if !queue.is_some_and(Queue::must_join) {
            let outcome = attempt();
            if !is_busy(&outcome) {
                return outcome;
            }
        }
        let front = queue.and_then(|queue| queue.join(&mut || patience.time_left()));
        let longest = if front.is_some() {
            LONGEST_PAUSE_AT_FRONT
        } else {
            LONGEST_PAUSE
        };
        let polling_since = Instant::now();
        loop {
            let outcome = attempt();
            if !is_busy(&outcome) {
                return outcome;
            }
            let Some(left) = patience.time_left() else {
                let busy = |job| Error::Busy {
                    path: self.path.to_path_buf(),
                    cause: format!("another process is {job}"),
                };
                return long_job::running(&self.path).map_or(outcome, |job| Err(busy(job)));
            };
            pause(polling_since, left.min(longest));
            front.iter().for_each(|front| front.beat());
        }
    }
}
