//! What every front end of the executable shares: output, signals, blocking waits, and how we were invoked.

pub mod advice;
pub mod answer;
pub mod child;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod heap;
pub mod invocation;
pub mod keys;
pub mod output;
pub mod parts;
pub mod progress;
pub mod render;
pub mod secrets;
pub mod signals;
pub mod text;
pub mod waiting;

use std::sync::OnceLock;

use crate::{
    mail::error::Result,
    mailbox::{
        BUSY_TIMEOUT, Durability, Mailbox,
        location::{self, Location},
        team::caller::Origin,
    },
};

pub const AGENT_VARIABLE: &str = "AGENT_MAIL_AGENT";

static FIND_ORIGIN: OnceLock<fn() -> Origin> = OnceLock::new();

/// Has `find` say, for each mailbox that a command opens, which runtime has run the command.
pub fn find_origin_with(find: fn() -> Origin) {
    FIND_ORIGIN.get_or_init(|| find);
}

pub fn default_agent() -> Option<String> {
    std::env::var_os(AGENT_VARIABLE)
        .filter(|name| !name.is_empty())
        .map(|name| name.to_string_lossy().into())
}

/// The mailbox that the environment names. Its file is opened by the first valid request.
pub fn unopened_mailbox() -> Result<Mailbox> {
    let mailbox = unopened_mailbox_at(Location::usual(std::env::var_os(location::VARIABLE))?);
    mailbox.set_origin(FIND_ORIGIN.get().map(|find| find()).unwrap_or_default());
    Ok(mailbox)
}

/// The same for the MCP server, which runs outside its agent's sandbox.
pub fn unopened_mailbox_refusing_link() -> Result<Mailbox> {
    Ok(unopened_mailbox_at(
        Location::usual(std::env::var_os(location::VARIABLE))?.refusing_link(),
    ))
}

pub fn unopened_mailbox_at(location: Location) -> Mailbox {
    let mut mailbox = Mailbox::new(location, Durability::Power, BUSY_TIMEOUT);
    mailbox.observe(progress::observer());
    mailbox
}

/// The mailbox for a command that changes no mail before it answers, once there is somewhere to answer.
pub fn mailbox() -> Result<Mailbox> {
    let mailbox = unopened_mailbox()?;
    output::wait_until_writable().map(|()| mailbox)
}
