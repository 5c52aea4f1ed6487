//! Tasks: finishing, cancelling and listing them, and telling their senders what becomes of them.

pub mod cancel;
pub(super) mod due;
pub mod finish;
pub mod list;
pub(super) mod notices;
mod questions;
pub(super) mod reminders;
mod stalls;
pub(super) mod timer;
