//! What keeps mail from crossing between this machine and another, though the relay runs.

use super::{REJOIN, members::Members};
use crate::{
    mail::change::Signer,
    mailbox::sync::{machines::MachineReport, relay::RelayReport},
    platform::local_time::stamp_millis,
    relay::settings::Settings,
};

/// A problem, and its fix.
type Warning = (String, String);

/// Another machine's silence is reported only if this one `is_connected`, since otherwise it could not have been heard.
pub(in crate::relay) fn warnings(
    own: &Signer,
    settings: &Settings,
    report: &RelayReport,
    is_connected: bool,
) -> Vec<Warning> {
    let members = &settings.members;
    if members.is_removed(&own.key) {
        return vec![(
            "This machine has been removed from its fleet, so its mail queues.".into(),
            REJOIN.into(),
        )];
    }
    let mut found = about_pairings(settings);
    if found.is_empty() && settings.is_alone() && report.backlog > 0 {
        found.push((
            "No other machine is in a fleet with this one, so its mail queues.".into(),
            how_to_add("NAME"),
        ));
    }
    found.extend(
        report
            .machines
            .iter()
            .filter_map(|machine| about_machine(machine, members, is_connected)),
    );
    let strangers = report
        .strangers
        .iter()
        .filter(|(signer, _)| members.get(&signer.key).is_none());
    found.extend(strangers.map(|(Signer { machine, .. }, _)| {
        (
            format!("A machine that signs as {machine} sends mail, and is no member of this one's fleet."),
            "If it is yours, run `agent-mail relay invite` on one of the two, and `agent-mail relay join -` on the other.".into(),
        )
    }));
    found
}

fn how_to_add(name: &str) -> String {
    format!(
        "Run `agent-mail relay invite` here, and give the answer to `agent-mail relay join - --name {name}` there."
    )
}

/// The machines that were only paired with this one, and have yet to be linked to it by an invitation.
pub(in crate::relay) fn about_pairings(settings: &Settings) -> Vec<Warning> {
    let partners = settings.paired.keys();
    // Each machine must name the same inviter, or they would found several fleets.
    let first = partners
        .clone()
        .next()
        .filter(|first| settings.is_alone() && **first < settings.name);
    if let Some(first) = first {
        return vec![(
            format!(
                "This machine was paired with {first}, and now needs an invitation. Its mail queues until then."
            ),
            format!(
                "Run `agent-mail relay invite` on {first}, and give the answer to `agent-mail relay join - --name {}` here.",
                settings.name
            ),
        )];
    }
    let otherwise = if settings.is_alone() {
        " If it is in a fleet already, invite there and join here."
    } else {
        ""
    };
    let invite = |partner: &String| {
        (
            format!(
                "{partner} was paired with this machine, and gets none of its mail until it joins the fleet."
            ),
            format!(
                "{}{otherwise} If it has gone for good: agent-mail relay untrust {partner}",
                how_to_add(partner)
            ),
        )
    };
    partners.map(invite).collect()
}

fn about_machine(
    machine: &MachineReport,
    members: &Members,
    is_connected: bool,
) -> Option<Warning> {
    let name = &machine.name;
    let run_there = format!("On {name}, run: agent-mail relay run");
    Some(if machine.trusts_us == Some(false) {
        (
            format!("{name} does not trust this machine, so it takes none of its mail."),
            format!(
                "If that lasts, run `agent-mail relay invite` on {name}, and `agent-mail relay join -` with it here."
            ),
        )
    } else if machine.is_locked {
        (
            format!("{name} has not yet given this machine the key to its mail. The mail waits."),
            run_there,
        )
    } else if is_connected && machine.is_silent {
        let since = machine
            .last_heard
            .map(|at| format!(" since {}", stamp_millis(at)))
            .unwrap_or_default();
        (
            format!("Nothing has been heard from {name}{since}."),
            format!(
                "{run_there}, and see that it has this version and this server. If it has gone for good: {}",
                members.untrust_command(name)
            ),
        )
    } else {
        return None;
    })
}
