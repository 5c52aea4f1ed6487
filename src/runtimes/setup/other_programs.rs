//! Finding other programs of our name on PATH.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{
    mailbox::upkeep::doctor::{Finding, Severity},
    process::invocation::{self, path_word},
};

pub fn check_other_programs() -> Vec<Finding> {
    let this = std::env::current_exe().unwrap_or_default();
    let is_copy = |found: &Path| {
        fs::read(found).is_ok_and(|theirs| fs::read(&this).is_ok_and(|ours| ours == theirs))
    };
    let mut findings = Vec::new();
    let mut seen = BTreeSet::new();
    for (rank, found) in invocation::find_programs("agent-mail").enumerate() {
        if !seen.insert(dunce::canonicalize(&found).ok())
            || invocation::is_this(&found)
            || is_copy(&found)
        {
            continue;
        }
        let (severity, effect) = match rank {
            0 => (Severity::Warning, "is what agent-mail runs in a shell"),
            _ => (
                Severity::Info,
                "is later on PATH, so a shell with another PATH may run it",
            ),
        };
        findings.push(severity.finding(
            "path",
            format!(
                "{}, {}, {effect}.",
                found.display(),
                invocation::guess_at(&found)
            ),
            format!(
                "Uninstall it (the Python tool's package is agent-mail-cli), or have agents run {}",
                path_word(&this)
            ),
        ));
    }
    findings
}
