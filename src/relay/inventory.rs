//! Publishing this machine's inventory, which confirms what it has and asks for the rest.

use std::{cell::Cell, convert::Infallible, time::Duration};

use async_nats::jetstream::Context;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Keyring,
    envelope::Body,
    reader::Transfers,
    runner::{Disconnect, Runner, SUBJECT},
    settings::Settings,
};
use crate::mail::change::{Inventory, OWN_KEY, Signer};

/// Two machines may each lack what the other has and cannot give, so the pause before asking for the same again grows
/// from the shortest to the longest.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);
/// Mail that only lacks its key is in the stream, and the relay connects afresh when the key comes.
const WAIT_FOR_KEY: Duration = Duration::from_secs(30);

/// How often an inventory is made afresh because the stream has moved on, before it goes out all the same.
const EXACT_TRIES: u32 = 10;

/// What the reading of the stream tells the other work of a connection.
#[derive(Default)]
pub(super) struct Reading {
    /// Notified once all that was waiting at the start has been read.
    pub caught_up: Notify,
    /// Notified when something has not come.
    pub missed: Notify,
    /// More envelopes are known to be waiting.
    pub is_behind: Cell<bool>,
    /// The place of the last envelope that this connection has read.
    pub position: Cell<u64>,
    /// The server has had nothing more to give, so what has not been read back is lost.
    pub was_idle: Cell<bool>,
}

impl Keyring {
    /// Every machine that has been in the fleet, each with the key by which the mailbox knows it.
    pub(super) fn sources(&self) -> impl Iterator<Item = (&Signer, &str)> {
        let former = self.former.iter().map(|(signer, _)| signer);
        let others = self.trusted.iter().chain(former);
        others
            .filter(|signer| **signer != self.own)
            .map(|signer| (signer, signer.key.as_str()))
            .chain([(&self.own, OWN_KEY)])
    }

    /// A key that is not listed is one of which the other machine has nothing.
    pub(super) fn inventory_for_mailbox(&self, mut theirs: Inventory) -> Inventory {
        self.sources()
            .map(|(signer, key)| (key.into(), theirs.remove(&signer.key).unwrap_or_default()))
            .collect()
    }

    /// The mailbox may also know the keys of a fleet that this machine has left.
    pub(super) fn inventory_for_fleet(&self, mut ours: Inventory) -> Inventory {
        self.sources()
            .filter_map(|(signer, key)| Some((signer.key.clone(), ours.remove(key)?)))
            .filter(|(_, numbers)| !numbers.is_empty())
            .collect()
    }
}

impl Runner<'_> {
    /// Publishes the inventory at the start of a connection, since the server may have lost anything meanwhile. After
    /// that it does so whenever something has not come, and each hour in which there is news or something is lacking.
    pub(super) async fn keep_inventory(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
        transfers: &Transfers,
        reading: &Reading,
    ) -> Result<Infallible, Disconnect> {
        let has_fleet =
            !keyring.trusted.is_empty() && !settings.members.is_removed(&keyring.own.key);
        let mut pause = SHORTEST_PAUSE;
        loop {
            if !self.mailbox.missing_keys()?.is_empty() {
                sleep(WAIT_FOR_KEY).await;
            }
            let mut tries = 0;
            let (inventory, asked_for) = loop {
                // What waits in the stream, or comes before the inventory does, is not to be asked for.
                while reading.is_behind.get() {
                    sleep(SHORTEST_PAUSE).await;
                }
                let (inventory, lacking) = (self.mailbox.inventory()?, self.mailbox.lacking()?);
                let position = self.mailbox.stream_position()?.seq as u64;
                let body = Body::Inventory(keyring.inventory_for_fleet(inventory.clone()));
                let subject = format!("{SUBJECT}.{}", settings.name);
                let envelope = (subject, keyring.seal_body(&body));
                let after = (tries < EXACT_TRIES).then_some(position);
                let publish = self.publish_other(jetstream, envelope, after, settings, transfers);
                if !has_fleet || publish.await? {
                    break (inventory, lacking);
                }
                tries += 1;
                sleep(SHORTEST_PAUSE / 4 * tries).await;
            };
            loop {
                self.mailbox.trim_relay_log()?;
                let missed = timeout(LONGEST_PAUSE, reading.missed.notified());
                if missed.await.is_ok()
                    || !asked_for.is_empty()
                    || self.mailbox.inventory()? != inventory
                {
                    break;
                }
            }
            pause = match !asked_for.is_empty() && self.mailbox.lacking()? == asked_for {
                true => LONGEST_PAUSE.min(pause * 2),
                false => SHORTEST_PAUSE,
            };
            // Only the same request waits for the whole pause.
            let due = Instant::now() + pause;
            sleep(SHORTEST_PAUSE).await;
            while self.mailbox.lacking()? == asked_for
                && timeout_at(due, reading.missed.notified()).await.is_ok()
            {}
        }
    }
}
