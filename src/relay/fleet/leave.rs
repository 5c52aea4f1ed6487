//! What the stream says against leaving a fleet, which a relay that is stopped has not read.

use async_nats::jetstream::Context;

use super::{
    FleetError,
    lookup::{Query, fetch, has_envelope_of_member},
    one_shot::{publish_to_fleet, with_connection},
    statement::Statement,
    tracker::{MemberTracker, Verdict},
};
use crate::{
    mail::change::{Opened, Signer},
    relay::{
        Keyring,
        envelope::Body,
        runner::{Disconnect, SUBJECT},
        settings::Settings,
    },
};

/// What would be lost if this machine left.
pub enum Loss {
    /// The stream has mail that it has not read.
    Unread,
    /// A member has not confirmed mail from here that the stream no longer has.
    Unconfirmed,
}

/// `position` is how far the stream has been read, and `unconfirmed` the lowest number of a message from here that a
/// member may lack. The error is why the server could not be asked.
pub fn find_loss(
    settings: &Settings,
    keyring: &Keyring,
    position: u64,
    unconfirmed: Option<i64>,
) -> Result<Option<Loss>, String> {
    let subject_of = |name: &str| format!("{SUBJECT}.{name}");
    let look = async |jetstream: &Context| {
        if has_envelope_of_member(jetstream, keyring, subject_of, position + 1).await? {
            return Ok(Some(Loss::Unread));
        }
        let Some(n) = unconfirmed else {
            return Ok(None);
        };
        // A stream loses its start first, so the later ones are there if this one is.
        let subject = subject_of(&settings.name);
        let mut next = 1;
        while let Some(message) = fetch(jetstream, Query::FirstFrom(&subject, next)).await? {
            if matches!(keyring.open(&message.payload), Opened::Echo(batch) if batch.after < n) {
                return Ok(None);
            }
            next = message.sequence + 1;
        }
        Ok(Some(Loss::Unconfirmed))
    };
    with_connection(&settings.server, &settings.name, look)
}

/// These methods are for a fleet that this machine has founded, and is about to leave for another.
impl MemberTracker<'_> {
    /// Refuses to leave behind a machine that has joined. `inviter` made the invitation to the other fleet.
    pub(super) fn check_nobody_joined(&self, inviter: &Signer) -> Verdict {
        match self
            .members
            .current()
            .find(|member| member.machine != self.keyring.own.machine)
        {
            None => Ok(()),
            Some(_) if self.members.has(inviter) => Err(FleetError::AlreadyLinked {
                with: inviter.machine.clone(),
            }),
            Some(member) => Err(FleetError::WouldStrand {
                member: member.machine.clone(),
                inviter: inviter.machine.clone(),
            }),
        }
    }

    /// Keeps any machine from joining the fleet later, with an invitation that is still valid.
    pub(super) async fn close(&self, jetstream: &Context) -> Result<(), Disconnect> {
        let departure = Statement::departure(self.keyring, self.members.clone());
        publish_to_fleet(jetstream, self.keyring, &Body::Statement(departure))
            .await
            .map(drop)
    }
}
