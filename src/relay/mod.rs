//! Carrying mail between machines over NATS JetStream. `docs/relay.md` has the model.

mod connection;
mod consume;
mod envelope;
mod error;
mod files;
pub mod fleet;
mod handshake;
mod inventory;
mod keyring;
mod last_number;
mod mail_keys;
mod pace;
mod publish;
mod reader;
mod resend;
mod resolver;
mod runner;
mod server;
pub mod settings;
pub mod signing;
pub mod status;
mod stream;

pub use self::{error::RelayError, keyring::Keyring, runner::run, server::Server};
