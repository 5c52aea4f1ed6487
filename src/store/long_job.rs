//! Reports the progress of work that takes seconds on a large mailbox, and tells other processes why they wait.
//!
//! A marker file beside the mailbox announces the job. The marker counts only while it is locked, so one
//! that a killed process leaves behind is ignored.

use std::{
    fs::{self, File, TryLockError},
    path::PathBuf,
    time::Duration,
};

use super::{MailboxFile, Store};
use crate::platform::working_folder;

/// A job on fewer messages than this is too quick to be worth reporting.
const LARGE: i64 = 20_000;
pub const CHECK_EVERY: Duration = Duration::from_millis(500);
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy)]
pub enum Job {
    Upgrade,
    Index,
    Repair,
}

impl Job {
    fn marker(self, mailbox: &MailboxFile) -> PathBuf {
        mailbox.beside(match self {
            Self::Upgrade => "-upgrading",
            Self::Index => "-indexing",
            Self::Repair => "-repairing",
        })
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Upgrade => "upgrading the mailbox, which happens once",
            Self::Index => "indexing the mailbox",
            Self::Repair => "rebuilding and compacting the mailbox",
        })
    }
}

pub enum Event {
    Progress {
        job: Job,
        done: i64,
        total: i64,
    },
    Finished,
    /// Another process's job is holding this one up.
    Waiting(Job),
}

pub type Observer = Box<dyn Fn(Event) + Send>;

pub struct LongJob<'a> {
    store: &'a Store,
    job: Job,
    marker: Option<File>,
}

impl Store {
    /// Announces `job` until the result is dropped. Returns None if `messages` are too few to take long.
    pub fn long_job(&self, job: Job, messages: i64) -> Option<LongJob<'_>> {
        if messages < LARGE {
            return None;
        }
        // A marker that no process has locked was left by one that was killed.
        if running(&self.path).is_none() {
            let _ = fs::remove_file(job.marker(&self.path));
        }
        let marker = File::create_new(job.marker(&self.path))
            .ok()
            .filter(|file| file.lock().is_ok());
        Some(LongJob {
            store: self,
            job,
            marker,
        })
        .inspect(|job| job.report(0, 1))
    }
}

impl LongJob<'_> {
    pub fn report(&self, done: i64, total: i64) {
        self.store.observer.iter().for_each(|observer| {
            observer(Event::Progress {
                job: self.job,
                done,
                total,
            })
        });
    }
}

impl Drop for LongJob<'_> {
    fn drop(&mut self) {
        if self.marker.take().is_some() {
            let _ = fs::remove_file(self.job.marker(&self.store.path));
        }
        self.store
            .observer
            .iter()
            .for_each(|observer| observer(Event::Finished));
    }
}

/// The job that some process is doing on the mailbox now.
pub fn running(mailbox: &MailboxFile) -> Option<Job> {
    let is_locked = |marker: PathBuf| {
        working_folder::open_parent(&marker)
            .and_then(|(folder, name)| {
                folder.open_with(name, working_folder::file_options().read(true))
            })
            .is_ok_and(|file| {
                matches!(
                    file.into_std().try_lock_shared(),
                    Err(TryLockError::WouldBlock)
                )
            })
    };
    [Job::Upgrade, Job::Index, Job::Repair]
        .into_iter()
        .find(|job| is_locked(job.marker(mailbox)))
}
