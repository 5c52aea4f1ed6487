//! The ways in which a hook, a tool or a model's command can be called wrongly.

use super::{ALL, Runtime};
use crate::mail::{address::Address, error::Error, text::clip};

#[derive(Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("Unknown runtime: '{}'. Use one of {}.", clip(name), ALL.map(Runtime::name).join(", "))]
    UnknownRuntime { name: String },

    #[error("A hook is run by a runtime, which gives it an event on stdin.")]
    StdinIsTerminal,

    #[error("The hook's input is not a runtime's JSON: {0}.")]
    MalformedEvent(serde_json::Error),

    #[error(
        "The hook's event has {what} of {bytes} bytes; the limit is {limit}. The event was passed over."
    )]
    OversizedEvent {
        what: &'static str,
        bytes: usize,
        limit: usize,
    },

    #[error(
        "These tools act only as {own}, not as {}; nothing was done. Leave agent out.",
        clip(named)
    )]
    OtherAgent { own: Address, named: String },

    #[error(
        "AGENT_MAIL_AGENT is {}, the person's address, which an agent's commands do not take. Give your own address, as \
         told when your conversation began.",
        clip(person)
    )]
    InheritedPerson { person: String },

    #[error(
        "AGENT_MAIL_AGENT is {}, which this shell has from another window. Give your own address, as told when your \
         conversation began.",
        clip(address)
    )]
    InheritedAddress { address: String },
}

impl From<RuntimeError> for Error {
    fn from(error: RuntimeError) -> Self {
        Self::Command(Box::new(error))
    }
}
