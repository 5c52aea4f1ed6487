//! Tasks: finishing, cancelling and listing them, and telling their senders what becomes of them.

pub mod cancel;
pub mod check;
pub(super) mod due;
pub(super) mod earlier_replies;
mod escalation_text;
mod escalations;
mod excuses;
pub mod finish;
pub mod list;
pub(super) mod notices;
pub mod reassign;
pub(super) mod reminders;
pub mod result;
pub(super) mod stalls;
mod stranded;
pub(super) mod timer;
pub(super) mod undelivered;
pub(super) mod waiting;
mod work;
