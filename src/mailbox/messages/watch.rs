//! Waiting for unread mail.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::{address::Address, copy::State, error::Result, message::Envelope, task::Priority},
    mailbox::{
        Mailbox,
        tasks::due::Poll,
        team::presence::Presence,
        wait::{Check, WaitCondition},
    },
    store::{
        Tx,
        inbox::{Only, Page},
        watches::WatchKind,
    },
};

/// The longest wait that still wakes a model inside a one-hour prompt cache.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(55 * 60);
const MAX_ENVELOPES: i64 = 50;

#[derive(Default, Serialize, JsonSchema)]
pub struct Unread {
    /// Up to 50, oldest first.
    pub messages: Vec<Envelope>,
    /// How many more are unread.
    pub remaining: i64,
}

pub struct UnreadMail(pub Address);

impl WaitCondition for UnreadMail {
    type Found = Unread;

    fn agent(&self) -> &Address {
        &self.0
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Unread>> {
        let unread = mailbox.store.read(|tx| unread(tx, &self.0))?;
        Ok(if unread.messages.is_empty() {
            Check::Nothing(None)
        } else {
            Check::Found(unread)
        })
    }
}

/// Gives nothing if all the unread mail is fyi.
fn unread(tx: &Tx, agent: &str) -> Result<Unread> {
    let inbox = tx.inbox(agent)?;
    let page = tx.page(&inbox, &State::is_unread, &Page::oldest(MAX_ENVELOPES))?;
    let messages: Vec<_> = page
        .iter()
        .map(|(seq, _)| tx.envelope(*seq))
        .collect::<Result<_>>()?;
    let remaining = inbox.count(State::is_unread) - messages.len() as i64;
    let beyond = Page {
        only: Only::NotFyi,
        ..Page::oldest(1)
    };
    let wakes = messages
        .iter()
        .any(|message| message.headers.priority != Priority::Fyi)
        || (remaining > 0 && !tx.page(&inbox, &State::is_unread, &beyond)?.is_empty());
    Ok(if wakes {
        Unread {
            messages,
            remaining,
        }
    } else {
        Unread::default()
    })
}

impl Mailbox {
    /// A watch that ends at once. Its row is left for `release_watches` if the mailbox is busy.
    pub fn watch_once(&self, agent: &Address) -> Result<Unread> {
        let briefly = |job: fn(&Self, &str) -> Result<bool>| {
            self.with_busy_timeout(crate::mailbox::wait::RELEASE_TIMEOUT, || job(self, agent))
        };
        if !briefly(Self::try_to_claim_home)? {
            self.wait_to_act(agent)?;
            briefly(Self::try_to_claim_home)?;
        }
        briefly(Self::try_to_bring_back)?;
        let presence = Presence::new(
            uuid::Uuid::new_v4().to_string(),
            agent,
            WatchKind::Once,
            self.now(),
        );
        let unread = self.read_with_notices(Poll::for_reader(agent), |tx| unread(tx, agent))?;
        let reason = if unread.messages.is_empty() {
            "timeout"
        } else {
            "delivered"
        };
        self.with_busy_timeout(crate::mailbox::wait::RELEASE_TIMEOUT, || {
            presence.end(self, reason)
        });
        Ok(unread)
    }
}
