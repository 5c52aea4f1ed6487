//! A mailbox for coding agents in one SQLite file.
//!
//! The supported interfaces are the command line and the npm package; this crate has no Rust API.
//! `docs/architecture.md` explains the layers.

#![cfg_attr(
    any(test, not(all(feature = "cli", feature = "node"))),
    allow(
        dead_code,
        unused_imports,
        reason = "each front end uses part of the core; the lint runs with both"
    )
)]

#[cfg(feature = "cli")]
mod cli;
mod mail;
mod mailbox;
#[cfg(feature = "cli")]
mod mcp;
#[cfg(all(feature = "node", not(test)))]
mod node;
// Tests cannot link the addon, but one of them writes the schemas of its types.
#[cfg(test)]
mod node {
    mod schemas;
    mod types;
}
mod platform;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "cli")]
mod relay;
#[cfg(feature = "cli")]
mod runtimes;
mod store;
#[cfg(feature = "cli")]
mod view;
#[cfg(feature = "cli")]
mod workers;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
