//! What the stream says against leaving a fleet, which a relay that is stopped has not read.

use async_nats::jetstream::Context;

use super::{
    FleetError,
    lookup::has_envelope_of_member,
    one_shot::{publish_to_fleet, with_connection},
    statement::Statement,
    tracker::{MemberTracker, Verdict},
};
use crate::{
    mail::change::Signer,
    relay::{
        Keyring,
        envelope::Body,
        runner::{Disconnect, SUBJECT},
        settings::Settings,
    },
};

/// Whether the stream has mail from another member past `position`. None means that the server cannot be asked.
pub fn has_unread_mail(settings: &Settings, keyring: &Keyring, position: u64) -> Option<bool> {
    let look = async |jetstream: &Context| {
        has_envelope_of_member(
            jetstream,
            keyring,
            |name| format!("{SUBJECT}.{name}"),
            position + 1,
        )
        .await
    };
    with_connection(&settings.server, &settings.name, look).ok()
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
