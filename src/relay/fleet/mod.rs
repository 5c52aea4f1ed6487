//! What machines tell each other besides mail: who is a member, their keys, and that they are there.

mod audience;
mod error;
mod gap;
pub(super) mod heartbeat;
pub mod invitation;
pub mod join;
mod key_sharing;
pub mod leave;
mod lookup;
pub mod members;
mod one_shot;
pub mod removal;
pub(super) mod roll_call;
pub(super) mod statement;
mod tracker;
pub(super) mod warnings;

pub use self::error::FleetError;
pub(super) use self::error::REJOIN;
use super::runner::SUBJECT;

/// Statements and requests to join are in the mail's stream, so that every machine sees them in one order with the
/// mail. Their own subject lets them be found without reading it.
fn subject(machine: &str) -> String {
    format!("{SUBJECT}.{machine}.fleet")
}
