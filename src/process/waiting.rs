//! Blocking a thread on a wait of the mailbox.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

use super::{
    output,
    signals::{catch_signals, is_stopping},
};
use crate::{
    mail::error::{Error, Result},
    mailbox::{
        Mailbox,
        wait::{RELEASE_TIMEOUT, Step, Wait, WaitCondition},
    },
};

/// Retries `change` for as long as the mailbox is busy. It is for a change that must be made.
pub fn persistently<T>(change: impl Fn() -> Result<T>) -> Result<T> {
    loop {
        match change() {
            Err(error) if error.retryable() && !is_stopping() => {
                std::thread::sleep(Duration::from_millis(50))
            }
            outcome => return outcome,
        }
    }
}

/// A wait on this thread. Dropping it releases the watch.
pub struct Waiting<'a, G: WaitCondition> {
    mailbox: &'a Mailbox,
    pub wait: Wait<G>,
    pub nudge: SyncSender<()>,
    nudges: Receiver<()>,
    /// How long to wait for a busy mailbox, even if the timeout is shorter.
    pub least_busy_wait: Duration,
    /// The wait calls this at each tick to learn whether whoever wanted the answer has gone.
    pub is_abandoned: Box<dyn Fn() -> bool + 'a>,
}

impl<'a, G: WaitCondition> Waiting<'a, G> {
    /// Starts the wait of a process that waits only once.
    pub fn start(mailbox: &'a Mailbox, condition: G) -> Self {
        let waiting = Self::with_nudges(mailbox, condition, mpsc::sync_channel(1));
        let nudge = waiting.nudge.clone();
        catch_signals(move || nudge.try_send(()).unwrap_or_default());
        waiting
    }

    pub fn with_nudges(
        mailbox: &'a Mailbox,
        condition: G,
        (nudge, nudges): (SyncSender<()>, Receiver<()>),
    ) -> Self {
        let bell = nudge.clone();
        let wait = Wait::new(mailbox, condition, move || {
            bell.try_send(()).unwrap_or_default()
        });
        Self {
            mailbox,
            wait,
            nudge,
            nudges,
            least_busy_wait: RELEASE_TIMEOUT,
            is_abandoned: Box::new(|| false),
        }
    }

    /// Blocks until the condition is met, or gives None after `timeout`.
    pub fn next(&mut self, timeout: Duration) -> Result<Option<G::Found>> {
        let start = Instant::now();
        loop {
            if is_stopping() || (self.is_abandoned)() {
                return Err(Error::Output(
                    "Stopped, because the process that started this one has ended.".into(),
                ));
            }
            output::check_open()?;
            match self.wait.step(self.mailbox)? {
                Step::Ready(found) => return Ok(Some(found)),
                Step::Sleep(_) if start.elapsed() >= timeout => return Ok(None),
                Step::Sleep(time) => self.sleep(time.min(timeout.saturating_sub(start.elapsed()))),
                Step::Busy(_) if start.elapsed() >= timeout.max(self.least_busy_wait) => {
                    return Ok(self.wait.condition.found_while_busy());
                }
                Step::Busy(time) => self.sleep(time),
            }
        }
    }

    /// As `next`, for a wait that ends with its first answer.
    pub fn finish(&mut self, timeout: Duration) -> Result<Option<G::Found>> {
        let found = self.next(timeout)?;
        self.end(if found.is_some() {
            "delivered"
        } else {
            "timeout"
        });
        Ok(found)
    }

    /// Ends the wait for the present condition, and begins one for `condition`.
    pub fn change_condition(&mut self, condition: G) {
        self.end("stopped");
        let bell = self.nudge.clone();
        self.wait = Wait::new(self.mailbox, condition, move || {
            bell.try_send(()).unwrap_or_default()
        });
    }

    /// Sleeps for `time`, or until the wait is nudged.
    pub fn sleep(&self, time: Duration) {
        let _ = self.nudges.recv_timeout(time);
    }

    pub fn end(&mut self, reason: &'static str) {
        self.mailbox
            .with_busy_timeout(RELEASE_TIMEOUT, || self.wait.end(self.mailbox, reason));
    }
}

impl<G: WaitCondition> Drop for Waiting<'_, G> {
    fn drop(&mut self) {
        self.end("stopped");
    }
}
