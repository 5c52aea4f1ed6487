//! Processes as Linux shows them in /proc.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use super::{PidScope, Process};

/// The kernel gives the outermost PID namespace this inode at every boot.
const OUTERMOST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// None if /proc is missing, or was mounted for another PID namespace and so shows that one's pids.
pub fn scope() -> Option<PidScope> {
    if fs::read_link("/proc/self").ok()? != Path::new(&std::process::id().to_string()) {
        return None;
    }
    let kernel = |name| {
        fs::read_to_string(format!("/proc/sys/kernel/{name}"))
            .unwrap_or_default()
            .trim()
            .into()
    };
    let inode = fs::metadata("/proc/self/ns/pid").ok()?.ino();
    // A new namespace can get the inode of one that has ended, so the start of its first process goes with
    // it. That time also differs between time namespaces, in which start times cannot be compared.
    let first = process(1).map(|it| it.started).unwrap_or_default();
    Some(PidScope {
        boot: kernel("random/boot_id"),
        namespace: format!("{inode}.{first}"),
        machine: kernel("hostname"),
        is_outermost: inode == OUTERMOST_NAMESPACE,
    })
}

pub fn process(pid: i32) -> Option<Process> {
    // The kernel cuts a long name at a byte, which may be inside a character.
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    Some(Process {
        pid,
        name: name.into(),
        parent: fields.get(1)?.parse().ok()?,
        started: (*fields.get(19)?).into(),
        is_zombie: *fields.first()? == "Z",
    })
}

/// Whether `process` was started with `pid` in a variable such as `CLAUDE_PID`.
pub fn was_given_pid(process: i32, pid: i32) -> bool {
    let ending = format!("_PID={pid}");
    fs::read(format!("/proc/{process}/environ")).is_ok_and(|all| {
        all.split(|byte| *byte == 0)
            .any(|entry| entry.ends_with(ending.as_bytes()))
    })
}

/// The words of a process's command line, each ended by a nul.
pub fn arguments(pid: i32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/cmdline")).ok()
}
