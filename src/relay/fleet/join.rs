//! Joining a fleet: publishing a request, and judging it as the members will.

use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use tokio::time::sleep;

use super::{
    FleetError,
    invitation::{Invitation, JoinRequest},
    lookup::last_statement,
    members::Members,
    one_shot::{publish_to_fleet, with_connection},
    tracker::MemberTracker,
};
use crate::relay::{Keyring, Server, envelope::Body, runner::Disconnect, settings::Settings};

/// How long a member's running relay may take to announce an `untrust` that has just returned.
const REMOVAL_WAIT: Duration = Duration::from_secs(5);
const REMOVAL_POLL: Duration = Duration::from_millis(100);

/// Puts the members in `settings`, which a refusal leaves as they were. No member needs to be running: each finds the
/// request in the stream. `former_server` is the one that this machine has used until now.
/// Gives whether the stream has a statement from the inviter, which shows that this is the fleet's server.
pub fn join(
    invitation: &Invitation,
    keyring: &Keyring,
    settings: &mut Settings,
    former_server: &Server,
) -> Result<bool, FleetError> {
    let inviter = &invitation.inviter;
    if inviter.signer == keyring.own {
        return Err(FleetError::OwnInvitation);
    }
    let is_same_fleet = settings.fleet.as_ref() == Some(&invitation.fleet);
    // A machine's keys and queue are for one fleet, so it may change fleets only while it has always been alone.
    if settings.members.has_grown() && !is_same_fleet {
        return Err(FleetError::OtherFleet);
    }
    if is_same_fleet && settings.members.is_removed(&keyring.own.key) {
        return Err(FleetError::Removed);
    }
    let request = invitation.request_for(&keyring.own)?;
    let founder = settings
        .fleet
        .as_ref()
        .filter(|_| !is_same_fleet)
        .map(|fleet| keyring.in_fleet(fleet));
    let founded = || {
        founder.as_ref().map(|keyring| MemberTracker {
            keyring,
            members: settings.members.clone(),
            next: 1,
        })
    };
    // This machine's own invitations name its former server, so a machine that used one has joined there.
    let mut elsewhere = founded().filter(|_| former_server.shown() != settings.server.shown());
    if let Some(tracker) = &mut elsewhere {
        with_connection(former_server, &settings.name, async |jetstream| {
            tracker.catch_up(jetstream).await
        })
        .map_err(|problem| FleetError::FormerUnreachable {
            url: former_server.shown(),
            problem,
        })?;
        tracker.check_nobody_joined(&inviter.signer)?;
    }
    // The request is judged by the stream alone, since the members may never have seen an earlier one.
    let joiner = keyring.in_fleet(&invitation.fleet);
    let unread = || MemberTracker {
        keyring: &joiner,
        members: Members::from(inviter.clone()),
        next: 1,
    };
    let mut tracker = unread();
    let asking = async |jetstream: &Context| {
        tracker = unread();
        request_to_join(
            jetstream,
            invitation,
            request.clone(),
            &mut tracker,
            founded(),
        )
        .await
    };
    let has_inviter =
        with_connection(&settings.server, &settings.name, asking).map_err(|problem| {
            FleetError::Unreachable {
                url: settings.server.shown(),
                problem,
            }
        })??;
    if let Some(tracker) = &elsewhere {
        // This machine has been admitted, so a failure here cannot refuse the command.
        let _ = with_connection(former_server, &settings.name, async |jetstream| {
            tracker.close(jetstream).await
        });
    }
    let mut members = tracker.members;
    if is_same_fleet && settings.members.has(&keyring.own) {
        // This machine keeps the time of its first joining, since its list may be stale by any gap after that.
        let told = std::mem::replace(&mut members, settings.members.clone());
        members.merge(&told, i64::MAX);
    }
    settings.fleet = Some(invitation.fleet.clone());
    settings.members = members;
    Ok(has_inviter)
}

/// Catches up, and gives a removal that would free this machine's name, or retire its key, time to be announced.
/// Gives false if that key may have been removed without the stream saying so.
async fn wait_for_removal(
    jetstream: &Context,
    invitation: &Invitation,
    tracker: &mut MemberTracker<'_>,
) -> Result<bool, Disconnect> {
    let own = &tracker.keyring.own;
    let deadline = Instant::now() + REMOVAL_WAIT;
    loop {
        tracker.catch_up(jetstream).await?;
        let holder = tracker.members.named(&own.machine);
        let is_in_doubt = holder == Some(own) && tracker.members.removals() < invitation.removals;
        if !(is_in_doubt || holder.is_some_and(|holder| holder != own)) || Instant::now() > deadline
        {
            return Ok(!is_in_doubt);
        }
        sleep(REMOVAL_POLL).await;
    }
}

/// `founded` is the fleet that this machine would leave.
async fn request_to_join(
    jetstream: &Context,
    invitation: &Invitation,
    request: JoinRequest,
    tracker: &mut MemberTracker<'_>,
    mut founded: Option<MemberTracker<'_>>,
) -> Result<Result<bool, FleetError>, Disconnect> {
    let inviter = &invitation.inviter.signer;
    let keyring = tracker.keyring;
    if let Some(founded) = &mut founded {
        founded.catch_up(jetstream).await?;
        if let Err(refusal) = founded.check_nobody_joined(inviter) {
            return Ok(Err(refusal));
        }
    }
    // The inviter's statement sums up the stream as far as it had read.
    let statement = last_statement(jetstream, inviter, keyring).await?;
    let has_inviter = statement.is_some();
    if let Some((statement, at)) = statement {
        tracker.next = statement.position + 1;
        let _ = tracker
            .members
            .apply(inviter, &Body::Statement(statement), at, &keyring.fleet);
    }
    if !wait_for_removal(jetstream, invitation, tracker).await? {
        return Ok(Err(FleetError::RemovalUntold {
            inviter: inviter.machine.clone(),
        }));
    }
    // A name can become free and a full fleet can shrink. A member that read the request only after that would
    // admit a key that this machine has given up, so the request is not published.
    if let Err(refusal @ (FleetError::NameTaken { .. } | FleetError::Full)) =
        tracker.members.clone().admit(&keyring.own, &request, 0)
    {
        return Ok(Err(refusal));
    }
    let own = publish_to_fleet(jetstream, keyring, &Body::Join(request)).await?;
    tracker.next = tracker.next.min(own);
    let verdict = tracker.read_to(jetstream, own).await?;
    let mut verdict =
        verdict.ok_or_else(|| Disconnect::Network("it has lost the request".into()))?;
    if let Some(founded) = &mut founded {
        // Of two machines that join each other at once, the one whose request came second stays where it is.
        founded.read_to(jetstream, own).await?;
        verdict = founded.check_nobody_joined(inviter).and(verdict);
        if verdict.is_ok() {
            founded.close(jetstream).await?;
        }
    }
    Ok(verdict.map(|()| has_inviter))
}
