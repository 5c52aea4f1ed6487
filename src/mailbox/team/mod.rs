//! Who is there: conversations, watches, projects, and the views of a whole team.

pub mod alerts;
pub mod conversation;
pub mod edits;
pub mod log;
pub mod membership;
mod names;
pub mod overview;
pub(super) mod ping_pong;
pub mod presence;
pub mod project;
pub mod reservations;
pub mod scan;
pub mod state;
pub mod status;
pub mod waiter;
pub mod who;
