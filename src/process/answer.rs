//! The answer of a command that changes something.
//!
//! A change must not commit unless its caller can hear of it, and nothing may wait while the write lock is
//! held. So the `{` that opens the answer is written just before the commit, as proof that standard output
//! works, and the rest follows the commit.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde::Serialize;
use serde_json::json;

use super::{output, unopened_mailbox};
use crate::{mail::error::Result, mailbox::Mailbox};

/// An answer that is owed. If it is dropped after its first byte is out, it is closed as an error, so that
/// standard output always holds a whole JSON object or nothing.
#[must_use]
pub struct PendingAnswer {
    is_begun: Arc<AtomicBool>,
}

fn begin(is_begun: &AtomicBool) -> Result<()> {
    if !is_begun.load(Ordering::Relaxed) {
        output::text_without_waiting("{")?;
        is_begun.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Returns the usual mailbox and a pending answer, which each change begins before it commits.
pub fn changing_mailbox() -> Result<(Mailbox, PendingAnswer)> {
    PendingAnswer::guarding(unopened_mailbox()?)
}

impl PendingAnswer {
    /// Waits until there is somewhere to answer.
    pub fn open() -> Result<Self> {
        output::wait_until_writable().map(|()| Self {
            is_begun: Arc::default(),
        })
    }

    /// Makes each change to `mailbox` begin the answer before it commits.
    pub fn guarding(mut mailbox: Mailbox) -> Result<(Mailbox, Self)> {
        let answer = Self::open()?;
        let is_begun = answer.is_begun.clone();
        mailbox.before_commit(move || begin(&is_begun));
        Ok((mailbox, answer))
    }

    /// Call this just before a change that is made outside the mailbox.
    pub fn begin(&self) -> Result<()> {
        begin(&self.is_begun)
    }

    /// Writes the answer, which is an object. If the write fails, the error includes the text from `stands`,
    /// which says what change has been made all the same.
    pub fn finish(self, answer: &impl Serialize, stands: impl FnOnce() -> String) -> Result<()> {
        let written = usize::from(self.is_begun.swap(false, Ordering::Relaxed));
        output::text(&output::render(answer)[written..]).map_err(|error| {
            error.noting(format!(
                "The change stands, so do not repeat it: {}.",
                stands()
            ))
        })
    }
}

impl Drop for PendingAnswer {
    fn drop(&mut self) {
        if self.is_begun.load(Ordering::Relaxed) {
            let error =
                json!({ "error": "The command did not finish. Standard error has the cause." });
            let _ = output::text_without_waiting(&output::render_line(&error)[1..]);
        }
    }
}
