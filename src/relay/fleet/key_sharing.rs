//! Giving mail keys in statements, and getting those that this machine lacks.

use async_nats::jetstream::Context;

use super::{lookup::last_statement, members::Members, statement::Statement};
use crate::{
    mail::{change::Signer, error::Result},
    relay::{
        Keyring,
        mail_keys::{KeyGrant, KeysByOwner, MailKey},
        runner::{Disconnect, Runner},
        settings::Settings,
    },
};

/// How many of its own keys a statement gives, how many of each other member's, and of how many removed members.
/// These bound its size.
const OWN_KEYS: usize = 256;
const PASSED_ON_KEYS: usize = 16;
const FORMER_MEMBERS: usize = 50;

impl Statement {
    /// The keys that `signer` gives this machine. Only a current member may pass on another machine's.
    fn keys(
        &self,
        signer: &Signer,
        keyring: &Keyring,
        members: &Members,
    ) -> Vec<(String, Vec<MailKey>)> {
        let given = self
            .grant
            .iter()
            .filter_map(|grant| grant.open(signer, keyring))
            .flat_map(|keys| keys.0);
        let may_give = |owner: &str| {
            owner == signer.key || (members.has(signer) && members.get(owner).is_some())
        };
        given.filter(|(owner, _)| may_give(owner)).collect()
    }
}

pub(super) fn grant(keyring: &Keyring) -> KeyGrant {
    let held = &keyring.held.borrow().keys;
    let mut keys = KeysByOwner::default();
    keys.add(&keyring.own.key, held.latest(&keyring.own.key, OWN_KEYS));
    // With these, a new member can read the mail of one that is switched off or has been removed.
    let former = keyring
        .former
        .iter()
        .take(FORMER_MEMBERS)
        .map(|(signer, _)| signer);
    for member in keyring.trusted.iter().chain(former) {
        keys.add(&member.key, held.latest(&member.key, PASSED_ON_KEYS));
    }
    // This machine is a reader too, because it needs the keys if it is restored from a backup.
    KeyGrant::new(&keys, keyring, keyring.trusted.iter().chain([&keyring.own]))
}

impl Runner<'_> {
    /// The keyring for one connection, with the key to encrypt with.
    pub(in crate::relay) fn keyring(&self, settings: &Settings) -> Result<Keyring> {
        let mut keyring = self.folder.keyring(settings)?;
        let (key, is_changed) = keyring
            .held
            .get_mut()
            .sending_key(&keyring.own.key, settings);
        if is_changed {
            self.folder.save_mail_keys(&keyring)?;
        }
        keyring.sending_key = key;
        self.mailbox
            .set_machines(&keyring.trusted)
            .map(|()| keyring)
    }

    /// Looks ahead for keys, since a machine's mail may come before the statement that opens it. If that opens
    /// mail that has been passed over, the stream is to be read again, and this gives true.
    pub(in crate::relay) async fn preview_keys(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<bool, Disconnect> {
        let missing = self.mailbox.missing_keys()?;
        let lacks_key_of = |signer: &Signer| {
            missing
                .iter()
                .any(|(owner, id)| *owner == signer.key && keyring.mail_key(owner, id).is_none())
        };
        for signer in keyring.trusted.iter().chain([&keyring.own]) {
            // The statements of a large fleet add up, and a member's keys mostly come in order or with another's.
            let is_needed = lacks_key_of(signer) || !keyring.has_key_of(&signer.key);
            let statement = if is_needed {
                last_statement(jetstream, signer, keyring).await?
            } else {
                None
            };
            let Some((statement, at)) = statement else {
                continue;
            };
            // A statement that came before its signer was known here is not read again, so its keys are saved now.
            let read_until = self.mailbox.stream_position()?.time;
            if read_until.is_some_and(|nanoseconds| at <= nanoseconds / 1_000_000) {
                self.save_keys((signer, &statement), keyring, &settings.members)?;
                continue;
            }
            for (owner, keys) in statement.keys(signer, keyring, &settings.members) {
                keyring.previewed.borrow_mut().add(&owner, &keys);
            }
        }
        Ok(self.rewind_if_unlocked(keyring)?)
    }

    /// Saves the keys that a statement gives, now that it is read in its place.
    pub(super) fn take_keys(
        &self,
        signed: (&Signer, &Statement),
        keyring: &Keyring,
        members: &Members,
    ) -> Result<(), Disconnect> {
        if self.save_keys(signed, keyring, members)? && self.rewind_if_unlocked(keyring)? {
            Err(Disconnect::SettingsChanged)
        } else {
            Ok(())
        }
    }

    /// Gives false if all were held already.
    fn save_keys(
        &self,
        (signer, statement): (&Signer, &Statement),
        keyring: &Keyring,
        members: &Members,
    ) -> Result<bool> {
        let mut is_news = false;
        for (owner, keys) in statement.keys(signer, keyring, members) {
            is_news |= keyring.held.borrow_mut().keys.add(&owner, &keys);
        }
        if is_news {
            self.folder.save_mail_keys(keyring)?;
        }
        Ok(is_news)
    }

    fn rewind_if_unlocked(&self, keyring: &Keyring) -> Result<bool> {
        let mut found = self.mailbox.missing_keys()?;
        found.retain(|(owner, id)| keyring.mail_key(owner, id).is_some());
        found
            .iter()
            .try_for_each(|(owner, _)| self.mailbox.rewind_for_key(owner))?;
        Ok(!found.is_empty())
    }
}
