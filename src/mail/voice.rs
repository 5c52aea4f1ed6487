//! How errors name options and commands: as a shell user types them, or as MCP tools have them.

use std::sync::atomic::{AtomicBool, Ordering};

use super::error::Error;

/// A process serves one front end, so this is set once, at the start.
static TOOLS: AtomicBool = AtomicBool::new(false);

pub fn speak_of_tools() {
    TOOLS.store(true, Ordering::Relaxed);
}

pub fn is_tools() -> bool {
    TOOLS.load(Ordering::Relaxed)
}

pub fn flag(name: &str) -> String {
    match name {
        _ if !is_tools() => format!("--{name}"),
        "ref" => "refs".into(),
        _ => name.replace('-', "_"),
    }
}

pub fn command(name: &str) -> String {
    if is_tools() { format!("mail_{name}") } else { format!("`agent-mail {name}`") }
}

pub fn conflict(one: &str, other: &str, fix: &str) -> Error {
    Error::Invalid(format!("Cannot use both {} and {}. {fix}", flag(one), flag(other)))
}
