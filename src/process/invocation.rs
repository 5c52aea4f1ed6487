//! How to run this copy of the program, when plain `agent-mail` would not.
//!
//! `PATH` is searched here and not by a crate such as `which`, which passes over a file that cannot be run. `doctor`
//! must find such a rival too.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{mail::shell::shell_path, mailbox::location};

/// The npm launcher sets this to its own path.
const SHIM_VARIABLE: &str = "AGENT_MAIL_SHIM";

/// What `agent-mail` runs in the caller's shell.
pub fn on_path() -> Option<PathBuf> {
    find_program("agent-mail")
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    find_programs(name).next()
}

/// Finds the programs called `name` on PATH, skipping the folders that npm adds for one command.
pub fn find_programs(name: &str) -> impl Iterator<Item = PathBuf> {
    let endings: &[&str] = if cfg!(windows) {
        &[".exe", ".cmd"]
    } else {
        &[""]
    };
    let by_npm = env::var_os("npm_execpath").is_some();
    let folders: Vec<_> = env::var_os("PATH")
        .iter()
        .flat_map(env::split_paths)
        .collect();
    folders
        .into_iter()
        .filter(move |folder| !(by_npm && folder.ends_with("node_modules/.bin")))
        .flat_map(move |folder| {
            endings
                .iter()
                .map(move |ending| folder.join(format!("{name}{ending}")))
        })
        .filter(|file| file.is_file())
}

fn real(path: &Path) -> Option<PathBuf> {
    dunce::canonicalize(path).ok()
}

/// Whether running `program` runs this executable.
pub fn is_this(program: &Path) -> bool {
    let shim = env::var_os(SHIM_VARIABLE).and_then(|shim| real(shim.as_ref()));
    // pnpm, and npm on Windows, install a small script that runs the launcher.
    let wraps_shim = |found: &Path| {
        let is_small = found.metadata().is_ok_and(|file| file.len() < 8192);
        is_small
            && std::fs::read_to_string(found)
                .is_ok_and(|text| text.replace('\\', "/").contains("/npm/cli.js"))
    };
    let this = env::current_exe().ok().and_then(|this| real(&this));
    real(program).is_some_and(|found| {
        Some(&found) == this.as_ref()
            || shim.is_some_and(|shim| found == shim || wraps_shim(&found))
    })
}

/// What another program of our name seems to be.
pub fn guess_at(program: &Path) -> &'static str {
    let is_python = std::fs::read(program).is_ok_and(|bytes| {
        bytes.starts_with(b"#!") && String::from_utf8_lossy(&bytes).contains("python")
    });
    if is_python {
        "the Python tool"
    } else {
        "another program or copy, perhaps the Python tool"
    }
}

/// A shell word that runs this executable, unless `agent-mail` does so already.
pub fn unless_on_path() -> Option<String> {
    let this = real(&env::current_exe().ok()?)?;
    (!on_path().is_some_and(|found| is_this(&found))).then(|| path_word(&this))
}

/// An absolute path as a shell word, which may be the first of its command.
pub fn path_word(path: &Path) -> String {
    shell_path(&path.to_string_lossy())
}

/// `program`, made to use the mailbox at `path`. Windows shells share no way to set a variable for one command.
pub fn on_mailbox(program: &str, path: &Path) -> String {
    match cfg!(windows) {
        true => format!("{program} --db {}", path_word(path)),
        false => format!("{}={} {program}", location::VARIABLE, path_word(path)),
    }
}
