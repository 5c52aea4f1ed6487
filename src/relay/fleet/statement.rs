//! A machine's statement: the members that it knows of, and its mail keys for them.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use async_nats::jetstream::Context;
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::{
    FleetError, key_sharing::grant, lookup::last_statement, members::Members,
    roll_call::Challenges, subject,
};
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
/// How long challenges may gather, so that one statement answers all the machines that have met the same gap.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(in crate::relay) struct Statement {
    /// A digest of the members, the sending key and the challenges, so that an unchanged statement is not published again.
    digest: String,
    /// How far the machine had read the stream.
    pub position: u64,
    pub members: Members,
    /// None while the machine is in doubt about the members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<KeyGrant>,
    /// The challenges of this machine's roll call, by the member that is to repeat each.
    #[serde(default, skip_serializing_if = "Challenges::is_empty")]
    pub asks: Challenges,
    /// The challenges that it repeats, by the member that made each.
    #[serde(default, skip_serializing_if = "Challenges::is_empty")]
    pub answers: Challenges,
}

impl Statement {
    /// The last statement of a machine that leaves a fleet in which it was alone. It voids that machine's invitations.
    pub(super) fn departure(keyring: &Keyring, mut members: Members) -> Self {
        members.remove_with_guests(&keyring.own.key, i64::MAX, &BTreeSet::new());
        Self {
            digest: String::new(),
            position: 0,
            members,
            grant: Some(grant(keyring)),
            asks: Challenges::new(),
            answers: Challenges::new(),
        }
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.grant.is_none()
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
        let (asks, answers) = keyring.challenges(members);
        let key = (!keyring.is_in_doubt()).then(|| keyring.sending_key.id());
        let facts = serde_json::json!([members, key, asks, answers]);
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
        // A statement that is made after `untrust` has returned must neither vouch for that machine nor give it keys.
        self.check_settings(settings)?;
        let envelope = keyring.seal_body(&Body::Statement(Statement {
            digest,
            position: self.mailbox.stream_position()?.seq as u64,
            members: members.clone(),
            grant: key.map(|_| grant(keyring)),
            asks,
            answers,
        }));
        self.publish_other(
            jetstream,
            (subject(&settings.name), envelope),
            None,
            settings,
            transfers,
        )
        .await
        .map(drop)
    }

    /// Publishes the statement again whenever the stream has dropped it, or it has a challenge to answer.
    pub(in crate::relay) async fn keep_statement(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
        transfers: &Transfers,
    ) -> Result<Infallible, Disconnect> {
        loop {
            let _ = timeout(RECHECK, keyring.challenged.notified()).await;
            sleep(GATHER).await;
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
        let verdict = changed.members.apply(&signer, &body, at, &keyring.fleet);
        match (verdict, &body) {
            (Err(FleetError::Used { by }), Body::Join(request))
                if request.ticket.inviter == keyring.own =>
            {
                self.warn_once(format!(
                    "{} could not join, because {by} had used its invitation. If {by} is not yours, run: agent-mail \
                     relay untrust {by}",
                    signer.machine
                ))
            }
            (Err(FleetError::InviterRemoved { inviter }), Body::Join(request))
                if settings.members.former().iter().any(|(former, _)| *former == request.ticket.inviter) =>
            {
                self.warn_once(format!(
                    "{} is no member, because {inviter}, which invited it, has been removed. If it is yours, give it a \
                     new invitation: agent-mail relay invite",
                    signer.machine
                ))
            }
            (_, Body::Statement(statement)) if changed.members.adds_to(&settings.members) => {
                self.inherit_doubt(statement, keyring)?
            }
            _ => {}
        }
        self.save_if_changed(&changed, settings)?;
        let Body::Statement(statement) = body else {
            return Ok(());
        };
        self.follow_roll_call((&signer, &statement), keyring, &settings.members)?;
        if keyring.accepts(&signer, at) {
            self.take_keys((&signer, &statement), keyring, &settings.members)?;
        }
        Ok(())
    }

    /// If `changed` differs from the `settings` of this connection, saves it and ends the connection.
    fn save_if_changed(&self, changed: &Settings, settings: &Settings) -> Result<(), Disconnect> {
        if changed == settings {
            return Ok(());
        }
        let _lock = self.folder.lock_for_change()?;
        self.check_unchanged(settings)?;
        if changed.members.adds_to(&settings.members) {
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
