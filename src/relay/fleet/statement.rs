//! A machine's statement: the members that it knows of, and its mail keys for them.

use std::{convert::Infallible, time::Duration};

use async_nats::jetstream::Context;
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{FleetError, key_sharing::grant, lookup::last_statement, members::Members, subject};
use crate::{
    mail::{change::Signer, error::Result},
    relay::{
        Keyring,
        envelope::Body,
        mail_keys::KeyGrant,
        reader::Transfers,
        runner::{Disconnect, Runner},
        settings::Settings,
    },
};

const RECHECK: Duration = Duration::from_secs(10 * 60);

#[derive(Serialize, Deserialize)]
pub(in crate::relay) struct Statement {
    /// A digest of the members and the sending key, so that an unchanged statement is not published again.
    digest: String,
    /// How far the machine had read the stream.
    pub position: u64,
    pub members: Members,
    pub grant: KeyGrant,
}

impl Statement {
    /// The last statement of a machine that leaves a fleet in which it was alone. It voids that machine's invitations.
    pub(super) fn departure(keyring: &Keyring, mut members: Members) -> Self {
        members.remove(&keyring.own.key, i64::MAX);
        Self {
            digest: String::new(),
            position: 0,
            members,
            grant: grant(keyring),
        }
    }
}

impl Runner<'_> {
    /// Publishes this machine's statement, unless the stream has it. One that is in no fleet has nothing to state.
    pub(in crate::relay) async fn publish_statement(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
        transfers: &Transfers,
    ) -> Result<(), Disconnect> {
        let members = &settings.members;
        if members.is_empty() {
            return Ok(());
        }
        let facts = serde_json::json!([members, keyring.sending_key.id()]);
        let digest = HEXLOWER.encode(&Sha256::digest(facts.to_string()));
        if let Some((last, at)) = last_statement(jetstream, &keyring.own, keyring).await? {
            if last.digest == digest {
                return Ok(());
            }
            // Settings that have been restored from a backup know less than the machine has already stated.
            let mut changed = settings.clone();
            let _ = changed
                .members
                .apply(&keyring.own, &Body::Statement(last), at, &keyring.fleet);
            self.save_if_changed(&changed, settings)?;
        }
        let envelope = keyring.seal_body(&Body::Statement(Statement {
            digest,
            position: self.mailbox.stream_position()?.seq as u64,
            members: members.clone(),
            grant: grant(keyring),
        }));
        self.publish_other(
            jetstream,
            (subject(&settings.name), envelope),
            settings,
            transfers,
        )
        .await
    }

    /// Publishes the statement again whenever the stream has dropped it.
    pub(in crate::relay) async fn keep_statement(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
        transfers: &Transfers,
    ) -> Result<Infallible, Disconnect> {
        loop {
            tokio::time::sleep(RECHECK).await;
            self.publish_statement(jetstream, keyring, settings, transfers)
                .await?;
        }
    }

    /// Acts on an envelope that is not mail, which the server stored at `at`, in Unix milliseconds. All earlier
    /// envelopes must have been applied, because this may change who is trusted.
    pub(in crate::relay) fn follow_fleet(
        &self,
        (envelope, at): (&[u8], i64),
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<(), Disconnect> {
        let Some((signer, body)) = keyring.read_body(envelope) else {
            return Ok(());
        };
        keyring.note_seen(&signer);
        let mut changed = settings.clone();
        if let Err(FleetError::Used { by }) =
            changed.members.apply(&signer, &body, at, &keyring.fleet)
            && matches!(&body, Body::Join(request) if request.ticket.inviter == keyring.own)
        {
            self.warn_once(format!(
                "{} could not join, because {by} had used its invitation. If {by} is not yours, run: agent-mail \
                 relay untrust {by}",
                signer.machine
            ));
        }
        self.save_if_changed(&changed, settings)?;
        match body {
            Body::Statement(statement) if keyring.accepts(&signer, at) => {
                self.take_keys((&signer, &statement), keyring, &settings.members)
            }
            _ => Ok(()),
        }
    }

    /// If `changed` differs from the `settings` of this connection, saves it and ends the connection.
    fn save_if_changed(&self, changed: &Settings, settings: &Settings) -> Result<(), Disconnect> {
        if changed == settings {
            return Ok(());
        }
        let _lock = self.folder.lock_for_change()?;
        self.check_unchanged(settings)?;
        if changed
            .members
            .current()
            .any(|member| !settings.members.has(member))
        {
            self.mailbox.announce_homes()?;
        }
        self.folder.save(changed)?;
        Err(Disconnect::SettingsChanged)
    }
}

impl Members {
    /// Applies what `signer` says about `fleet`. The error is why its request to join is refused.
    pub(super) fn apply(
        &mut self,
        signer: &Signer,
        body: &Body,
        at: i64,
        fleet: &str,
    ) -> Result<(), FleetError> {
        match body {
            Body::Join(request) if request.is_signed_for(signer, fleet) => {
                self.admit(signer, request, at)?
            }
            Body::Statement(statement) if self.has(signer) => self.merge(&statement.members, at),
            _ => {}
        }
        Ok(())
    }
}
