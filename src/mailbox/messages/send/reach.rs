//! Telling a sender that its mail may not reach the recipient's machine.

use crate::{
    mail::{
        address::is_person,
        error::Result,
        text::{clip, visible_line},
    },
    mailbox::sync::machines::{HEARTBEAT, MachineReport},
    platform::local_time::stamp_millis,
    store::{Tx, relay::Residence},
};

/// How many machines a warning names.
const MAX_NAMED: usize = 3;
/// This machine's own relay is taken to be down after missing a heartbeat, which is sooner than it takes another
/// machine to seem silent for that reason.
const DOWN_AFTER_MS: i64 = 2 * HEARTBEAT.as_millis() as i64 + 2000;

/// If `to` has no home, it could be on any machine.
pub(super) fn about_machine(tx: &Tx, to: &str, now: i64) -> Result<Option<String>> {
    let home = match tx.homes().residence(to)? {
        Residence::Away(home) => Some(home),
        Residence::Unclaimed(_) if !is_person(to) => None,
        _ => return Ok(None),
    };

    let mut machines: Vec<_> = tx
        .machines()
        .list()?
        .into_iter()
        .map(|row| MachineReport::new(row, now))
        .collect();
    if let Some(home) = &home {
        machines.retain(|machine| machine.name == *home);
        if machines.is_empty() {
            return Ok(Some(format!(
                "{to} lives on {home}, which is not in this machine's fleet, so nobody reads its mail. If {home} has \
                 yet to join, see `agent-mail relay status`. Otherwise, on the machine that should read it, run: agent-mail relay home {to}"
            )));
        }
    }
    machines.retain(|machine| machine.trusts_us == Some(false) || machine.is_silent);
    if machines.is_empty() {
        return Ok(tx.relay().state()?.waiting_for.map(|names| {
            format!(
                "The message is stored, but stays on this machine until its relay has heard from {}. For the fix: agent-mail relay status",
                visible_line(&clip(&names))
            )
        }));
    }
    let verb = if home.is_some() { "lives" } else { "may live" };
    let obstacle =
        |machine: &MachineReport| match (&machine.name, machine.trusts_us, machine.last_heard) {
            (name, Some(false), _) => format!("{name}, which does not trust this machine"),
            (name, _, Some(at)) => {
                format!("{name}, which has been silent since {}", stamp_millis(at))
            }
            (name, _, None) => format!("{name}, which has never been heard"),
        };
    let places = if (now - tx.relay().last_heartbeat()?).abs() > DOWN_AFTER_MS {
        format!(
            "{}, and this machine's relay is stopped or offline",
            home.as_deref().unwrap_or("another machine")
        )
    } else {
        machines
            .iter()
            .take(MAX_NAMED)
            .map(obstacle)
            .collect::<Vec<_>>()
            .join("; or on ")
    };
    Ok(Some(format!(
        "{to} {verb} on {places}. The message is stored, but may not arrive. For the fix: agent-mail relay status"
    )))
}
