//! Waking other processes. A waiting process owns a *bell*, a notification channel that a sender
//! *rings* after its commit.
//!
//! A ring is only a hint to check the mailbox. It may be lost or impossible, so nothing here reports an
//! error: every wait also checks the mailbox on a timer.

#[cfg(unix)]
#[path = "fifo.rs"]
mod bell;
#[cfg(windows)]
#[path = "file_events.rs"]
mod bell;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::mail::address::{Address, EVERYONE, is_address};

struct Subscriber {
    agent: Address,
    on_ring: Box<dyn Fn() + Send>,
}

/// All of a process's waits on one mailbox share one bell.
struct SharedBell {
    bell: bell::Bell,
    subscribers: BTreeMap<u64, Subscriber>,
}

static SHARED_BELLS: Mutex<BTreeMap<PathBuf, SharedBell>> = Mutex::new(BTreeMap::new());

fn shared_bells() -> MutexGuard<'static, BTreeMap<PathBuf, SharedBell>> {
    SHARED_BELLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An address as a file name. Colons are not portable, and dots are not in addresses.
fn file_name(agent: &str) -> String {
    agent.replace(':', ".")
}

/// Wakes whoever waits for `recipient`: an address, or `*` for all. Call it after the commit.
pub fn ring(folder: &Path, recipient: &str) {
    // The recipient becomes part of a path, and another writer may have stored any text as one.
    if recipient == EVERYONE || is_address(recipient) {
        bell::ring(folder, recipient);
    }
}

/// Calls `on_ring` on another thread at each ring for `agent`, until the subscription is dropped.
/// Returns None if no bell can be set up.
pub fn subscribe(
    folder: &Path,
    agent: &Address,
    on_ring: Box<dyn Fn() + Send>,
) -> Option<Subscription> {
    let mut shared_bells = shared_bells();
    if !shared_bells.contains_key(folder) {
        let key = folder.to_owned();
        let bell = bell::Bell::open(folder, move |recipient| dispatch(&key, recipient))?;
        shared_bells.insert(
            folder.into(),
            SharedBell {
                bell,
                subscribers: BTreeMap::new(),
            },
        );
    }
    let shared = shared_bells.get_mut(folder)?;
    shared.bell.add_recipient(agent);
    let id = shared
        .subscribers
        .last_key_value()
        .map_or(0, |(id, _)| id + 1);
    shared.subscribers.insert(
        id,
        Subscriber {
            agent: agent.clone(),
            on_ring,
        },
    );
    Some(Subscription {
        folder: folder.into(),
        id,
    })
}

fn dispatch(folder: &Path, recipient: &str) {
    for subscriber in shared_bells()
        .get(folder)
        .into_iter()
        .flat_map(|shared| shared.subscribers.values())
    {
        if recipient == EVERYONE || *subscriber.agent == *recipient {
            (subscriber.on_ring)();
        }
    }
}

pub struct Subscription {
    folder: PathBuf,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut shared_bells = shared_bells();
        let Some(shared) = shared_bells.get_mut(&self.folder) else {
            return;
        };
        if let Some(gone) = shared.subscribers.remove(&self.id)
            && shared
                .subscribers
                .values()
                .all(|other| other.agent != gone.agent)
        {
            shared.bell.remove_recipient(&gone.agent);
        }
        if shared.subscribers.is_empty() {
            shared_bells.remove(&self.folder);
        }
    }
}
