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

use crate::{
    mail::error::Result,
    mailbox::{
        BUSY_TIMEOUT, Durability, Mailbox,
        location::{self, Location},
    },
};

pub const AGENT_VARIABLE: &str = "AGENT_MAIL_AGENT";

pub fn default_agent() -> Option<String> {
    std::env::var_os(AGENT_VARIABLE)
        .filter(|name| !name.is_empty())
        .map(|name| name.to_string_lossy().into())
}

/// The mailbox that the environment names. Its file is opened by the first valid request.
pub fn unopened_mailbox() -> Result<Mailbox> {
    Location::usual(std::env::var_os(location::VARIABLE)).map(unopened_mailbox_at)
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
