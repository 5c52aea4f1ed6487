//! Sending, reading, finding and settling messages.

pub mod ack;
pub mod ask;
pub mod list;
pub mod listen;
pub mod next;
pub mod read;
mod ref_access;
pub mod search;
pub mod send;
pub mod shelve;
pub mod show;
pub mod watch;
