//! The mailbox's side of the relay: what it publishes, what it takes in, and where each address is at home.

mod accept;
pub(super) mod bid;
pub mod file_requests;
pub mod files;
mod hold;
pub mod home;
pub mod intake;
mod inventory;
pub mod machines;
pub mod receive;
pub mod relay;
mod resend;
pub(super) mod restore;
