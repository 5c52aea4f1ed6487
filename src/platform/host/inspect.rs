//! How another process was started. Each `host` is a name that `find`, `lineage` or `running` has just given.

use std::path::PathBuf;

use super::{name, pid_of, system, with_ancestors};

#[derive(Clone, Copy)]
pub enum Stream {
    Input = 0,
    Output = 1,
}

/// `host` and its ancestors, the nearest first.
pub fn lineage(host: &str) -> Vec<String> {
    let (Some(pid), Some(scope)) = (pid_of(host), system::scope()) else {
        return Vec::new();
    };
    with_ancestors(pid)
        .map(|process| name(process.pid, &scope))
        .collect()
}

/// The processes whose executable is called `program`.
pub fn running(program: &str) -> Vec<String> {
    let Some(scope) = system::scope() else {
        return Vec::new();
    };
    system::pids()
        .into_iter()
        .filter_map(system::process)
        .filter(|process| process.name == program && !process.is_zombie)
        .map(|process| name(process.pid, &scope))
        .collect()
}

fn words(bytes: Option<Vec<u8>>) -> Vec<String> {
    let bytes = bytes.unwrap_or_default();
    bytes
        .split(|byte| *byte == 0)
        .map(|word| String::from_utf8_lossy(word).into())
        .collect()
}

/// The command line of `host`, or nothing if that cannot be read.
pub fn arguments(host: &str) -> Vec<String> {
    words(pid_of(host).and_then(system::arguments))
}

/// The value that the variable `name` had when `host` started, unless it was empty or cannot be read.
pub fn variable(host: &str, name: &str) -> Option<String> {
    let entries = words(pid_of(host).and_then(system::environment));
    let value = entries
        .iter()
        .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))?;
    (!value.is_empty()).then(|| value.into())
}

/// All the variables with which `host` started.
pub fn variables(host: &str) -> Vec<(String, String)> {
    let entries = words(pid_of(host).and_then(system::environment));
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub fn working_folder(host: &str) -> Option<PathBuf> {
    system::working_folder(pid_of(host)?)
}

/// Whether `stream` of `host` is a terminal. None if we cannot tell.
pub fn has_terminal(host: &str, stream: Stream) -> Option<bool> {
    let file = system::open_file(pid_of(host)?, stream as i32)?;
    let file = file.to_string_lossy();
    Some(
        ["/dev/pts/", "/dev/tty", "/dev/console"]
            .iter()
            .any(|start| file.starts_with(start)),
    )
}
