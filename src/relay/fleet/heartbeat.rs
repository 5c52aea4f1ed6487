//! Heartbeats, which say that a machine is there, whom it trusts, and what its agents are doing.
//!
//! They go over plain NATS subjects, outside the stream, so the server stores none of them.

use std::{
    borrow::Cow,
    cell::Cell,
    convert::Infallible,
    time::{Duration, Instant},
};

use async_nats::Client;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    mail::{change::Inventory, error::Result},
    mailbox::sync::machines::{HEARTBEAT, MachineNews, RemoteAgent},
    relay::{
        Keyring,
        envelope::Body,
        mail_keys::{Encrypted, Purpose},
        runner::{Disconnect, HEADER_BYTES, Runner, network_error},
        settings::Settings,
    },
};

pub(in crate::relay) const SUBJECT: &str = "agent-mail-live";
/// How often the roster is looked at while the mailbox changes.
const TICK: Duration = Duration::from_secs(1);
/// A machine that asks for heartbeats gets one at once, unless the last is younger than this.
const MIN_GAP: Duration = Duration::from_millis(20);
/// A change of the roster is sent no sooner than this rate allows, so that a large one leaves room on a slow link.
const BYTES_PER_SECOND: f64 = 2000.0;
/// How many hex digits stand for a key in the list of trusted ones, which only informs.
const KEY_DIGITS: usize = 16;

#[derive(Serialize, Deserialize)]
pub(in crate::relay) struct Heartbeat {
    /// The version of agent-mail.
    program: String,
    trusts: Vec<String>,
    /// Asks the others for a heartbeat now.
    hello: bool,
    /// The machine's clock, in Unix milliseconds, by which the times in the roster are to be read.
    now: i64,
    /// A `Roster`.
    roster: Option<Encrypted>,
    /// It only confirms what has come, and asks for nothing. It is left out while it is as it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    inventory: Option<Inventory>,
}

#[derive(Serialize, Deserialize)]
struct Roster<'a> {
    agents: Cow<'a, [RemoteAgent]>,
    /// The projects that the machine relays, or none for all.
    projects: Cow<'a, [String]>,
}

fn key_prefix(key: &str) -> String {
    key.chars().take(KEY_DIGITS).collect()
}

fn has_changed(former: &[RemoteAgent], current: &[RemoteAgent]) -> bool {
    let mut pairs = former.iter().zip(current);
    former.len() != current.len()
        || pairs.any(|(former, current)| former.differs_beyond_progress(current))
}

impl Runner<'_> {
    /// The roster is left out until the relay `is_up_to_date`, since it may yet read that it must change its key.
    pub(in crate::relay) async fn exchange_heartbeats(
        &self,
        client: Client,
        keyring: &Keyring,
        settings: &Settings,
        is_up_to_date: &Cell<bool>,
    ) -> Result<Infallible, Disconnect> {
        let failed = network_error("heartbeats cannot be exchanged");
        let mut heard = client
            .subscribe(format!("{SUBJECT}.*"))
            .await
            .map_err(|error| failed(error.into()))?;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut roster = None::<Vec<RemoteAgent>>;
        let mut version = None;
        let mut sent = None::<Instant>;
        let mut hello = true;
        let mut is_due = true;
        let mut unopened = Vec::new();
        let mut pause = Duration::ZERO;
        let mut inventory = Inventory::new();
        let mut confirmed = None;
        loop {
            tokio::select! {
                Some(message) = heard.next() => {
                    if self.receive_heartbeat(&message.payload, keyring, &mut unopened)? {
                        is_due = true;
                        confirmed = None;
                    }
                }
                _ = ticks.tick() => {
                    is_due |= sent.is_none_or(|sent| sent.elapsed() >= HEARTBEAT);
                    // A roster that came before its key is asked for again once the key is here.
                    let awaited = unopened.len();
                    unopened.retain(|(owner, id)| keyring.mail_key(owner, id).is_none());
                    hello |= unopened.len() < awaited;
                    // What has come is confirmed once no more has for a tick, or else with the next heartbeat.
                    let former = std::mem::replace(&mut inventory, self.mailbox.inventory()?);
                    is_due |= former == inventory
                        && confirmed.as_ref() != Some(&inventory)
                        && sent.is_none_or(|sent| sent.elapsed() >= pause);
                    let current_version = Some(self.mailbox.version()?);
                    let may_send_change = version != current_version
                        && sent.is_none_or(|sent| sent.elapsed() >= pause);
                    if is_up_to_date.get() && (is_due || roster.is_none() || may_send_change) {
                        let current = self.mailbox.local_roster(&settings.projects)?;
                        is_due |= roster.as_deref().is_none_or(|former| has_changed(former, &current));
                        roster = Some(current);
                        version = current_version;
                    }
                }
            }
            if (is_due || hello) && sent.is_none_or(|sent| sent.elapsed() >= MIN_GAP) {
                // A roster that is read after `untrust` or `init` has returned must not go out as before.
                self.check_settings(settings)?;
                let limit = client
                    .server_info()
                    .max_payload
                    .saturating_sub(HEADER_BYTES);
                inventory = self.mailbox.inventory()?;
                let is_news = confirmed.replace(inventory.clone()).as_ref() != Some(&inventory);
                let news = is_news.then(|| keyring.inventory_for_fleet(inventory.clone()));
                let envelope = heartbeat(keyring, settings, roster.as_deref(), news, hello, limit);
                pause = Duration::from_secs_f64(envelope.len() as f64 / BYTES_PER_SECOND);
                let subject = format!("{SUBJECT}.{}", keyring.own.machine);
                client
                    .publish(subject, envelope.into())
                    .await
                    .map_err(|error| failed(error.into()))?;
                self.mailbox.note_heartbeat_sent()?;
                hello = false;
                is_due = false;
                sent = Some(Instant::now());
            }
        }
    }

    /// Records a heartbeat, and gives whether it asks for one. If its roster needs a key that is not here, the
    /// owner and the id of that are put in `unopened`.
    fn receive_heartbeat(
        &self,
        envelope: &[u8],
        keyring: &Keyring,
        unopened: &mut Vec<(String, String)>,
    ) -> Result<bool> {
        let Some((signer, Body::Heartbeat(beat))) = keyring.read_body(envelope) else {
            return Ok(false);
        };
        if !keyring.trusted.contains(&signer) {
            // A machine that is trusted in one direction only learns of that from the answer.
            return Ok(beat.hello && signer != keyring.own);
        }
        keyring.note_seen(&signer);
        unopened.retain(|(owner, _)| *owner != signer.key);
        let roster: Option<Roster> = beat.roster.and_then(|roster| {
            let key = keyring.mail_key(&signer.key, &roster.key_id);
            unopened.extend(
                key.is_none()
                    .then(|| (signer.key.clone(), roster.key_id.clone())),
            );
            roster.open(&key?, &keyring.context(Purpose::Roster, &signer))
        });
        let (agents, projects) = roster
            .map(|roster| (roster.agents.into_owned(), roster.projects.into_owned()))
            .unzip();
        let trusts_us = beat.trusts.contains(&key_prefix(&keyring.own.key));
        let news = MachineNews {
            version: beat.program,
            trusts_us,
            now: beat.now,
            agents,
            projects,
            confirmed: beat
                .inventory
                .map(|mut theirs| theirs.remove(&keyring.own.key).unwrap_or_default()),
        };
        self.mailbox
            .note_heartbeat(&signer.machine, news)
            .map(|()| beat.hello)
    }
}

/// A roster that does not fit in `limit` bytes loses its end, which has the agents that matter least.
fn heartbeat(
    keyring: &Keyring,
    settings: &Settings,
    mut roster: Option<&[RemoteAgent]>,
    inventory: Option<Inventory>,
    hello: bool,
    limit: usize,
) -> Vec<u8> {
    let context = keyring.context(Purpose::Roster, &keyring.own);
    loop {
        let envelope = keyring.seal_body(&Body::Heartbeat(Heartbeat {
            program: env!("CARGO_PKG_VERSION").into(),
            trusts: keyring
                .trusted
                .iter()
                .map(|signer| key_prefix(&signer.key))
                .collect(),
            hello,
            now: jiff::Timestamp::now().as_millisecond(),
            roster: roster.map(|agents| {
                let roster = Roster {
                    agents: agents.into(),
                    projects: settings.projects.as_slice().into(),
                };
                Encrypted::new(&keyring.sending_key, &roster, &context)
            }),
            inventory: inventory.clone(),
        }));
        match roster {
            Some(agents) if envelope.len() > limit && !agents.is_empty() => {
                roster = Some(&agents[..agents.len() / 2])
            }
            _ => return envelope,
        }
    }
}
