//! Reading where agents' code stands. It runs git, so none of this is done under the write lock.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    thread,
    time::Instant,
};

use super::stalls::{Stalls, Standing};
use crate::{
    mail::{error::Result, work::Work},
    mailbox::Mailbox,
    platform::{
        git::{self, GitFailure},
        git_status::read_work,
    },
};

/// The work of the agent that finishes a task in `folder`. It is None outside a working tree.
pub(super) fn own_work(folder: Option<&Path>) -> Option<Result<Work, GitFailure>> {
    read_work(folder?, Instant::now() + git::TIMEOUT)
}

/// What an agent that finishes a task should know of its work.
pub(super) fn work_warning(work: &Result<Work, GitFailure>) -> Option<String> {
    match work {
        Ok(Work { dirty: 0, .. }) => None,
        Ok(Work { dirty, commit, .. }) => Some(format!(
            "The outcome names commit {commit:.8}, which lacks {dirty} changed or untracked {}. If that is part of the \
             result, commit it and send the new commit in a reply.",
            if *dirty == 1 { "path" } else { "paths" }
        )),
        Err(failure) => Some(format!(
            "The outcome was sent, but names no commit: {failure}."
        )),
    }
}

impl Standing {
    /// The folder where the agent works, if that is on this machine.
    pub(super) fn folder(&self) -> Option<&str> {
        let conversation = self.report.conversation.iter().map(|latest| &latest.folder);
        let mut folders = conversation.chain(&self.row.folder).map(String::as_str);
        folders.find(|folder| self.report.remote.is_none() && Path::new(folder).is_absolute())
    }
}

/// The work in the folders of the agents that are about to be reported. All its readings share one deadline.
#[derive(Default)]
pub(in crate::mailbox) struct WorkByFolder {
    read: HashMap<String, Option<Work>>,
    deadline: Option<Instant>,
}

impl WorkByFolder {
    pub(super) fn of(folders: &BTreeSet<String>) -> Self {
        let mut work = Self::default();
        work.read(folders);
        work
    }

    /// The folders are read side by side, so that a slow one costs the others nothing.
    pub(super) fn read(&mut self, folders: &BTreeSet<String>) {
        let unread = Vec::from_iter(folders.iter().filter(|folder| !self.has_read(folder)));
        if unread.is_empty() {
            return;
        }
        let deadline = *self.deadline.get_or_insert(Instant::now() + git::TIMEOUT);
        thread::scope(|scope| {
            let start = |folder| {
                let read = move || read_work(Path::new(folder), deadline)?.ok();
                (folder, thread::Builder::new().spawn_scoped(scope, read))
            };
            for (folder, reader) in Vec::from_iter(unread.into_iter().map(start)) {
                let work = reader.ok().and_then(|reader| reader.join().ok()?);
                self.read.insert(String::clone(folder), work);
            }
        });
    }

    pub(super) fn has_read(&self, folder: &str) -> bool {
        self.read.contains_key(folder)
    }

    pub(super) fn get(&self, folder: &str) -> Option<Work> {
        self.read.get(folder)?.clone()
    }
}

impl Mailbox {
    /// What a change needs to know that is about to make `agent` gone.
    pub(in crate::mailbox) fn work_left_by(&self, agent: &str) -> Result<WorkByFolder> {
        let folder = self.store.read(|tx| {
            let has_tasks = tx.tasks().oldest_open(agent)?.is_some();
            let standing = Stalls::new(tx).standing(agent)?;
            Ok(standing.folder().filter(|_| has_tasks).map(String::from))
        })?;
        Ok(WorkByFolder::of(&BTreeSet::from_iter(folder)))
    }

    /// The work in the folder of `agent`, if that is on this machine. This may take two seconds, so call it before a change.
    pub fn work_of(&self, agent: &str) -> Option<Work> {
        let standing = self.store.read(|tx| Stalls::new(tx).standing(agent)).ok()?;
        own_work(standing.folder().map(Path::new))?.ok()
    }
}
