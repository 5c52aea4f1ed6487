//! The ways in which inviting, joining or removing fails. No message here may show an invitation.

use super::members::{MAX_ENTRIES, MAX_MEMBERS};
use crate::mail::{error::Error, text::clip};

const ASK_AGAIN: &str = "For a new one, run on a member: agent-mail relay invite";
pub(in crate::relay) const REJOIN: &str = "To come back with its queue, stop its relay, run `agent-mail relay invite` on a \
    member, and give the answer to `agent-mail relay join -` here.";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FleetError {
    #[error("That is not an invitation. Give the value of `invite` from: agent-mail relay invite")]
    NotAnInvitation,

    #[error("That is an invitation, not a URL. Run: agent-mail relay join INVITE --name NAME")]
    InvitationAsUrl,

    #[error("The invitation is cut short or altered. Copy all of it again.")]
    Damaged,

    #[error(
        "The invitation comes from another version. Upgrade agent-mail on both machines. {ASK_AGAIN}"
    )]
    OtherVersion,

    #[error("The invitation expired at {at}, by the server's clock. {ASK_AGAIN}")]
    Expired { at: String },

    #[error(
        "The invitation has been used, by {by}. If that machine is not yours, run on a member: agent-mail relay \
         untrust {by}. {ASK_AGAIN}"
    )]
    Used { by: String },

    #[error(
        "The invitation is void, because {inviter}, which made it, has been removed. {ASK_AGAIN}"
    )]
    InviterRemoved { inviter: String },

    #[error(
        "The fleet already has a machine named {name}. To replace it, first run on a member whose relay is running: \
         {untrust}. Or choose another --name, after `agent-mail relay remove` if this machine has one."
    )]
    NameTaken { name: String, untrust: String },

    #[error(
        "The fleet still knows {name} by its former key. Restore relay.key; or run `{untrust}` on a \
         member whose relay is running, and then this command again."
    )]
    StillMember { name: String, untrust: String },

    #[error(
        "Nothing was removed, because {name} brought other machines into the fleet, which would go with it: {list}. To \
         remove {name} alone, run `agent-mail relay untrust {name} --keep {list}`, and leave out any that is not yours. To \
         remove them all, run `agent-mail relay untrust {name} --keep {own}`.",
        list = guests.join(" ")
    )]
    WouldRemoveGuests {
        name: String,
        guests: Vec<String>,
        own: String,
    },

    #[error(
        "Nothing was removed, because --keep '{}' names no member that could stay. Use any of {}.",
        clip(name), choices.join(", ")
    )]
    CannotKeep { name: String, choices: Vec<String> },

    #[error(
        "{inviter} has removed a machine, and has not told the fleet which. Run `agent-mail relay run` on {inviter}, and \
         then this command again."
    )]
    RemovalUntold { inviter: String },

    #[error(
        "The fleet is full: it holds {MAX_MEMBERS} machines, and {MAX_ENTRIES} in all its life. Remove one with `agent-mail relay \
         untrust NAME`, or start a new fleet."
    )]
    Full,

    #[error("This machine has already joined, as {name}. Give --name {name}.")]
    JoinedAs { name: String },

    #[error("This machine has been removed from its fleet. {REJOIN}")]
    Removed,

    #[error(
        "This machine made that invitation. Run `relay join` on the machine that you are adding."
    )]
    OwnInvitation,

    #[error(
        "This machine is a member of another fleet. To link the two machines, run `agent-mail relay invite` here, and \
         `agent-mail relay join -` on the other. To leave this fleet, stop its relay and first run: agent-mail relay remove"
    )]
    OtherFleet,

    #[error(
        "{with} has joined this machine's fleet, so the two are linked already. On each, run: agent-mail relay run"
    )]
    AlreadyLinked { with: String },

    #[error(
        "{member} has joined this machine's fleet, and would be left behind. Run `agent-mail relay invite` here, and \
         `agent-mail relay join -` on {inviter}. To leave all the same, first run: agent-mail relay remove"
    )]
    WouldStrand { member: String, inviter: String },

    #[error(
        "This machine has made invitations for {url}, and cannot see whether one was used: {problem}. Start that server; \
         or, if it has gone, first run `agent-mail relay init --url URL` with the new one."
    )]
    FormerUnreachable { url: String, problem: String },

    #[error(
        "This machine's relay uses {own}, and the invitation is for {invited}. Give --url with the one to use."
    )]
    OtherServer { own: String, invited: String },

    #[error(
        "The server needs {flags}, which an invitation does not carry. Give this machine's own."
    )]
    NeedsFlags { flags: String },

    #[error(
        "Cannot join through {url}: {problem}. Run the same command again when the server is up, or add --url if it \
         has another address from here."
    )]
    Unreachable { url: String, problem: String },
}

impl From<FleetError> for Error {
    fn from(error: FleetError) -> Self {
        Self::Command(Box::new(error))
    }
}
