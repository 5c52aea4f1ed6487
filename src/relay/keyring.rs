//! This machine's keys, and the machines that it trusts.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;

use super::{
    fleet::roll_call::RollCall,
    mail_keys::{Context, HeldKeys, KeysByOwner, MailKey, Purpose},
    signing::SecretKey,
};
use crate::mail::change::Signer;

pub struct Keyring {
    pub own: Signer,
    /// The fleet's id, to which every signature and ciphertext is bound.
    pub fleet: String,
    /// The other members.
    pub trusted: Vec<Signer>,
    /// The removed members, each with the time of its removal.
    pub(super) former: Vec<(Signer, i64)>,
    /// The server's time since which this machine has shared the fleet with another, in Unix milliseconds.
    pub(super) joined: Option<i64>,
    pub(super) roll_call: RefCell<RollCall>,
    /// Notified when another machine's roll call asks for this one's statement.
    pub(super) challenged: Notify,
    pub(super) secret: SecretKey,
    /// A running relay sets this to the key that it shares with the members. Until then nobody else has it.
    pub(super) sending_key: MailKey,
    pub(super) held: RefCell<HeldKeys>,
    /// Keys from statements that lie ahead in the stream. They are neither saved nor passed on, since a removal
    /// that this machine has yet to read may lie before them.
    pub(super) previewed: RefCell<KeysByOwner>,
    /// Whether the server of this connection has shown something that another member signed.
    pub(super) has_seen_member: Cell<bool>,
}

impl Keyring {
    /// A machine on its own, in the fleet that it would found.
    pub fn new(machine: &str, secret: SecretKey) -> Self {
        let own = Signer {
            machine: machine.into(),
            key: secret.public(),
        };
        Self {
            fleet: own.key.clone(),
            own,
            trusted: Vec::new(),
            former: Vec::new(),
            joined: None,
            roll_call: RefCell::default(),
            challenged: Notify::new(),
            secret,
            sending_key: MailKey::generate(),
            held: RefCell::default(),
            previewed: RefCell::default(),
            has_seen_member: Cell::default(),
        }
    }

    /// This machine's name and signing key alone, for use in `fleet`.
    pub(super) fn in_fleet(&self, fleet: &str) -> Self {
        Self {
            fleet: fleet.into(),
            ..Self::new(&self.own.machine, self.secret.clone())
        }
    }

    /// The context of a ciphertext that `maker` has made in this fleet.
    pub(super) fn context(&self, purpose: Purpose, maker: &Signer) -> Context {
        Context::new(purpose, &self.fleet, maker)
    }

    /// Whether an envelope that the server stored at `at`, in Unix milliseconds, is to be believed.
    pub(super) fn accepts(&self, signer: &Signer, at: i64) -> bool {
        *signer == self.own
            || self.trusted.contains(signer)
            || self
                .former
                .iter()
                .any(|(former, removed)| former == signer && at < *removed)
    }

    /// Records that the server has delivered an envelope of this fleet that `signer` made.
    pub(super) fn note_seen(&self, signer: &Signer) {
        if self.trusted.contains(signer) {
            self.has_seen_member.set(true);
        }
    }

    pub(super) fn has_key_of(&self, owner: &str) -> bool {
        [&self.held.borrow().keys, &self.previewed.borrow()]
            .iter()
            .any(|keys| !keys.latest(owner, 1).is_empty())
    }

    /// `owner` is the public key of the machine that encrypts with it.
    pub(super) fn mail_key(&self, owner: &str, id: &str) -> Option<MailKey> {
        self.held
            .borrow()
            .keys
            .find(owner, id)
            .or_else(|| self.previewed.borrow().find(owner, id))
    }
}
