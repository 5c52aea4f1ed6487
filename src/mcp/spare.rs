//! The connection that the server keeps between calls, since opening one costs more than most calls do.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use crate::{mail::error::Result, mailbox::Mailbox, process::unopened_mailbox_refusing_link};

/// While any process has the mailbox open, recent mail is in the WAL, and a person cannot safely copy or replace the file.
const KEPT_IDLE: Duration = Duration::from_secs(30);

struct Kept {
    mailbox: Mailbox,
    idle_since: Instant,
}

#[derive(Clone, Default)]
pub struct Spare(Arc<Mutex<Option<Kept>>>);

/// A mailbox for one call alone. It becomes the spare one when it is dropped.
pub struct Borrowed {
    mailbox: Option<Mailbox>,
    spare: Spare,
}

impl Spare {
    fn slot(&self) -> MutexGuard<'_, Option<Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The spare mailbox, or a new one if another call has it.
    pub fn borrow(&self) -> Result<Borrowed> {
        let kept = self
            .slot()
            .take()
            .map(|kept| kept.mailbox)
            .filter(Mailbox::is_in_place);
        Ok(Borrowed {
            mailbox: Some(kept.map_or_else(unopened_mailbox_refusing_link, Ok)?),
            spare: self.clone(),
        })
    }

    /// Does what an idle connection owes to other processes. If its files have been deleted or replaced,
    /// they cannot go on until it has closed.
    pub fn tend(&self, now: Instant) {
        let mut slot = self.slot();
        slot.take_if(|kept| !kept.mailbox.is_in_place());
        slot.iter().for_each(|kept| kept.mailbox.trim_wal());
        slot.take_if(|kept| now > kept.idle_since + KEPT_IDLE);
    }

    pub fn close(&self) {
        self.slot().take();
    }
}

impl Deref for Borrowed {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        self.mailbox.as_ref().expect("it is there until the drop")
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if !thread::panicking() && !self.has_unreleased_watches() {
            let mut slot = self.spare.slot();
            *slot = slot.take().or_else(|| {
                Some(Kept {
                    mailbox: self.mailbox.take()?,
                    idle_since: Instant::now(),
                })
            });
        }
    }
}

#[test]
fn an_idle_connection_is_kept_for_a_while_and_then_leaves_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let location =
        crate::mailbox::location::Location::at(folder.path().join("mail.db").to_str().unwrap());
    let mailbox = Mailbox::new(location.unwrap(), Default::default(), Duration::ZERO);
    mailbox.open().unwrap();
    let spare = Spare::default();
    let before = Instant::now();
    drop(Borrowed {
        mailbox: Some(mailbox),
        spare: spare.clone(),
    });
    let has_wal_at = |now| {
        spare.tend(now);
        folder.path().join("mail.db-wal").exists()
    };
    assert_eq!(
        [before + KEPT_IDLE, Instant::now() + 2 * KEPT_IDLE].map(has_wal_at),
        [true, false]
    );
}
