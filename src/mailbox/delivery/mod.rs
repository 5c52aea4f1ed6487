//! Handing messages to consumers under leases, until each is completed or fails.

pub mod claim;
pub mod lease;
pub mod reply;
