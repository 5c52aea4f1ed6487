//! Processes as Linux shows them in /proc.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{PidScope, Process};

/// The kernel gives the outermost PID namespace this inode at every boot.
const OUTERMOST_NAMESPACE: u64 = 0xEFFF_FFFC;

/// None if /proc is missing, or was mounted for another PID namespace and so shows that one's pids.
///
/// A process stays in one scope for life, so a scope that was read in full is remembered. Otherwise each check of a
/// conversation would read it again. A partial one is not, since the failure may pass.
pub fn scope() -> Option<PidScope> {
    static KNOWN: OnceLock<PidScope> = OnceLock::new();
    if let Some(known) = KNOWN.get() {
        return Some(known.clone());
    }
    if fs::read_link("/proc/self").ok()? != Path::new(&std::process::id().to_string()) {
        return None;
    }
    let inode = fs::metadata("/proc/self/ns/pid").ok()?.ino();
    // A new namespace can get the inode of one that has ended, so the start of its first process goes with
    // it. That time also differs between time namespaces, in which start times cannot be compared.
    let first_start = process(1).map(|first| first.started).unwrap_or_default();
    let scope = PidScope {
        boot: kernel_setting("random/boot_id"),
        namespace: format!("{inode}.{first_start}"),
        machine: kernel_setting("hostname"),
        is_outermost: inode == OUTERMOST_NAMESPACE,
    };
    if !first_start.is_empty() && !scope.boot.is_empty() && !scope.machine.is_empty() {
        KNOWN.get_or_init(|| scope.clone());
    }
    Some(scope)
}

/// The files of /proc report a size of zero, so `fs::read` would start at 32 bytes and make a call for each doubling.
fn read_proc_file(path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    // `take` hides the file, whose own `read_to_end` would first ask for its size and position.
    File::open(path)
        .ok()?
        .take(u64::MAX)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

fn kernel_setting(name: &str) -> String {
    let bytes = read_proc_file(&format!("/proc/sys/kernel/{name}")).unwrap_or_default();
    str::from_utf8(&bytes).unwrap_or_default().trim().into()
}

pub fn process(pid: i32) -> Option<Process> {
    // The kernel cuts a long name at a byte, which may be inside a character.
    let line = read_proc_file(&format!("/proc/{pid}/stat"))?;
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
    environment(process).is_some_and(|variables| {
        variables
            .split(|byte| *byte == 0)
            .any(|entry| entry.ends_with(ending.as_bytes()))
    })
}

/// The words of a process's command line, each ended by a nul.
pub fn arguments(pid: i32) -> Option<Vec<u8>> {
    read_proc_file(&format!("/proc/{pid}/cmdline"))
}

/// The variables with which a process started, each as `NAME=value` and a nul.
pub fn environment(pid: i32) -> Option<Vec<u8>> {
    read_proc_file(&format!("/proc/{pid}/environ"))
}

pub fn working_folder(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn open_file(pid: i32, descriptor: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()
}

pub fn pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}
