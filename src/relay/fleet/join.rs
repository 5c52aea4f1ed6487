//! Joining a fleet: publishing a request, and judging it as the members will.

use async_nats::jetstream::{self, Context};
use tokio::sync::mpsc;

use super::{
    FleetError,
    invitation::{Invitation, JoinRequest},
    lookup::{Wanted, fetch, last_statement, stored_at},
    members::Members,
    subject,
};
use crate::relay::{
    Keyring, connect,
    envelope::Body,
    runner::{Disconnect, SUBJECT, network_error},
    settings::Settings,
    stream,
};

/// Puts the members in `settings`. No member needs to be running: each finds the request in the stream.
/// Gives whether the stream has a statement from the inviter, which shows that this is the fleet's server.
pub fn join(
    invitation: &Invitation,
    keyring: &mut Keyring,
    settings: &mut Settings,
) -> Result<bool, FleetError> {
    let inviter = &invitation.inviter;
    if inviter.signer == keyring.own {
        return Err(FleetError::OwnInvitation);
    }
    settings.check_free_to_join(invitation)?;
    if settings.members.is_removed(&keyring.own.key) {
        return Err(FleetError::Removed);
    }
    keyring.fleet = invitation.fleet.clone();
    // The request is judged by the stream alone, since the members may never have seen an earlier one.
    let mut members = Members::from(inviter.clone());
    let request = invitation.request_for(&keyring.own)?;
    connect::prepare_resolver();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let url = settings.server.shown();
    let unreachable = |problem| FleetError::Unreachable { url: url.clone(), problem };
    let runtime = runtime.map_err(|error| unreachable(error.to_string()))?;
    let has_inviter = runtime
        .block_on(ask(request, keyring, settings, &mut members))
        .map_err(|end| unreachable(end.into_problem()))??;
    if settings.fleet.as_ref() == Some(&invitation.fleet) {
        members.merge(&settings.members, i64::MAX);
    }
    settings.fleet = Some(invitation.fleet.clone());
    settings.members = members;
    Ok(has_inviter)
}

impl Settings {
    /// A machine's keys and queue are for one fleet, so it may change fleets only while it has always been alone.
    pub fn check_free_to_join(&self, invitation: &Invitation) -> Result<(), FleetError> {
        let is_elsewhere = self.members.has_grown() && self.fleet.as_ref() != Some(&invitation.fleet);
        if is_elsewhere { Err(FleetError::OtherFleet) } else { Ok(()) }
    }
}

/// Why a request to join is refused, if it is.
type Verdict = Result<(), FleetError>;

/// Applies the first envelope about the fleet from `start` on, and gives its place in the stream.
async fn hear_next(
    jetstream: &Context,
    start: u64,
    keyring: &Keyring,
    members: &mut Members,
) -> Result<Option<(u64, Verdict)>, Disconnect> {
    let message = fetch(jetstream, Wanted::FirstFrom(start)).await?;
    Ok(message.map(|message| {
        let at = stored_at(&message);
        let said = keyring.read_body(&message.payload);
        (
            message.sequence,
            said.map_or(Ok(()), |(signer, body)| members.hear(&signer, &body, at, &keyring.fleet)),
        )
    }))
}

async fn ask(
    request: JoinRequest,
    keyring: &Keyring,
    settings: &Settings,
    members: &mut Members,
) -> Result<Result<bool, FleetError>, Disconnect> {
    let (lost, mut losses) = mpsc::unbounded_channel();
    let client = settings.server.connect(&settings.name, lost).await.map_err(Disconnect::Network)?;
    let jetstream = jetstream::new(client);
    let work = async {
        stream::open(&jetstream, stream::MAIL, SUBJECT).await?;
        // The inviter's statement sums up the stream as far as it had read.
        let (inviter, mut next) = (&request.ticket.inviter, 1);
        let statement = last_statement(&jetstream, inviter, keyring).await?;
        let has_inviter = statement.is_some();
        if let Some((statement, at)) = statement {
            next = statement.position + 1;
            let _ = members.hear(inviter, &Body::Statement(statement), at, &keyring.fleet);
        }
        while let Some((sequence, _)) = hear_next(&jetstream, next, keyring, members).await? {
            next = sequence + 1;
        }
        // These reasons can lapse, and a member that read the request only then would admit a key that is given up.
        let mut trial = members.clone();
        if let Err(refusal @ (FleetError::NameTaken { .. } | FleetError::Full)) =
            trial.admit(&keyring.own, &request, 0)
        {
            return Ok(Err(refusal));
        }
        let envelope = keyring.seal_body(&Body::Join(request));
        let sent = async { Ok(jetstream.publish(subject(&settings.name), envelope.into()).await?.await?) };
        let own = sent.await.map_err(network_error("it did not store the request"))?.sequence;
        loop {
            match hear_next(&jetstream, next.min(own), keyring, members).await? {
                Some((sequence, verdict)) if sequence == own => return Ok(verdict.map(|()| has_inviter)),
                Some((sequence, _)) if sequence < own => next = sequence + 1,
                _ => return Err(Disconnect::Network("it has lost the request".into())),
            }
        }
    };
    tokio::select! {
        end = work => end,
        Some(cause) = losses.recv() => Err(Disconnect::Network(cause)),
    }
}
