//! The runtime process behind a conversation, named so that others can tell later whether it still runs.
//!
//! A pid means something only in one PID namespace during one boot, and is used again even there. So a name
//! is `v2:<pid>:<start time>:<boot>:<namespace>:<machine>`, and the empty name is unknown. An earlier
//! agent-mail shares these names. It writes `<pid>:<start time>`, and takes a name that does not begin with
//! a number for a process that it cannot check.
//!
//! Each system is asked directly, because the libraries cannot make these names. sysinfo 0.40 gives a start time in whole
//! seconds by the wall clock, which would match no stored name and would not tell apart two processes that had one pid
//! within a second. procfs 0.18 has the exact time, but only for Linux, where it would replace ten lines with three crates.

#[cfg_attr(target_os = "linux", path = "host/linux.rs")]
#[cfg_attr(target_os = "macos", path = "host/macos.rs")]
#[cfg_attr(windows, path = "host/windows.rs")]
#[cfg_attr(
    not(any(target_os = "linux", target_os = "macos", windows)),
    path = "host/unsupported.rs"
)]
mod system;

pub mod family;
mod inspect;

pub use self::inspect::{
    Stream, arguments, has_terminal, lineage, running, variable, variables, working_folder,
};
#[cfg(windows)]
use self::system::is_unused;

/// Programs that stand between a runtime and its hook.
const WRAPPERS: [&str; 10] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "fish",
    "ash",
    "bwrap",
    "cmd",
    "powershell",
    "pwsh",
];
/// A pid can be used again while we walk up the ancestors, and that could lead in a circle.
const MAX_ANCESTORS: usize = 64;

struct Process {
    pid: i32,
    name: String,
    /// 0 if the parent is outside our PID namespace, or there is none.
    parent: i32,
    started: String,
    is_zombie: bool,
}

/// The boot, PID namespace and machine within which a pid names one process. A part that the system withholds is empty.
#[derive(Clone)]
struct PidScope {
    boot: String,
    namespace: String,
    machine: String,
    /// We are in the outermost PID namespace, so no process is outside ours.
    is_outermost: bool,
}

/// The nearest ancestor that is not just a shell or our launcher, unless the runtime gives its `pid`.
/// The name is empty if the runtime is outside the sandbox that we are in.
pub fn find(pid: Option<i32>, launcher: Option<i32>) -> String {
    let Some(scope) = system::scope() else {
        return String::new();
    };
    let lineage = with_ancestors(std::process::id().cast_signed());
    let is_runtime = |process: &Process| {
        Some(process.pid) != launcher && !WRAPPERS.contains(&process.name.as_str())
    };
    let runtime = match pid.filter(|pid| *pid > 0) {
        Some(pid) if scope.is_outermost => Some(pid),
        Some(pid) => {
            // The pid may have been inherited from outside our PID namespace, and then names another process here.
            let lineage: Vec<_> = lineage.collect();
            let ancestors = lineage.get(1..).unwrap_or_default();
            let is_inherited = lineage
                .last()
                .is_some_and(|first| system::was_given_pid(first.pid, pid));
            let is_ancestor = ancestors.iter().any(|ancestor| ancestor.pid == pid);
            (!is_inherited && (is_ancestor || ancestors.iter().any(is_runtime))).then_some(pid)
        }
        None => lineage.skip(1).find(is_runtime).map(|runtime| runtime.pid),
    };
    runtime.map_or_else(String::new, |pid| name(pid, &scope))
}

fn with_ancestors(pid: i32) -> impl Iterator<Item = Process> {
    std::iter::successors(system::process(pid), |child| system::process(child.parent))
        .take(MAX_ANCESTORS)
}

/// Whether `host` has the `pid` that a runtime gives, or else our parent's. Unlike `find`, this reads no file.
pub fn has_runtime_pid(host: &str, pid: Option<i32>) -> bool {
    #[cfg(unix)]
    let pid = pid.or_else(|| Some(std::os::unix::process::parent_id().cast_signed()));
    pid.is_some() && pid_of(host) == pid
}

/// The pid and the start time of `host`, which tell it from the machine's other processes.
pub fn short_name(host: &str) -> String {
    let parts: Vec<_> = host.split(':').skip(1).take(2).collect();
    parts.join(".")
}

fn name(pid: i32, scope: &PidScope) -> String {
    let started = system::process(pid)
        .map(|process| process.started)
        .unwrap_or_default();
    format!(
        "v2:{pid}:{started}:{}:{}:{}",
        scope.boot, scope.namespace, scope.machine
    )
}

/// The name of this process.
pub fn own() -> &'static str {
    static OWN: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        system::scope()
            .map(|scope| name(std::process::id().cast_signed(), &scope))
            .unwrap_or_default()
    });
    &OWN
}

/// Names this run of the system, within which uptimes can be compared. It is empty if that cannot be told.
pub fn boot() -> String {
    // On Linux, each time namespace has an uptime of its own.
    let clocks = std::fs::read_link("/proc/self/ns/time").unwrap_or_default();
    match system::scope() {
        Some(scope) if scope.boot.is_empty() => scope.namespace,
        Some(scope) => format!("{}{}", scope.boot, clocks.display()),
        None => String::new(),
    }
}

/// Whether the process named `host` still runs. None means that we cannot tell, as when the process is
/// in another PID namespace or is hidden from us.
pub fn is_running(host: &str) -> Option<bool> {
    let here = system::scope()?;
    match host.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["v2", pid, started, boot, namespace, machine] => {
            if !boot.is_empty() && !here.boot.is_empty() && boot != here.boot {
                // Under another machine name, the other kernel may be a virtual machine's that still runs.
                return (machine == here.machine).then_some(false);
            }
            if namespace == here.namespace {
                check(pid, started)
            } else {
                None
            }
        }
        // The earlier form of name does not say where the pid belongs, so from a sandbox only an exact match counts.
        [pid, started] if here.is_outermost => check(pid, started),
        [pid, started] => {
            check(pid, started).filter(|is_running| *is_running && !started.is_empty())
        }
        _ => None,
    }
}

/// The pid in `host`, which means something only in that process's own namespace.
fn pid_of(host: &str) -> Option<i32> {
    host.split(':').nth(1)?.parse().ok()
}

/// Whether the process with `pid` in our own namespace still runs. `started` is empty if it was not known.
fn check(pid: &str, started: &str) -> Option<bool> {
    let pid = pid.parse().ok().filter(|pid| *pid > 0)?;
    match system::process(pid) {
        Some(found) => Some(!found.is_zombie && (started.is_empty() || found.started == started)),
        None => is_unused(pid).then_some(false),
    }
}

/// Whether no process has `pid`. The kernel answers this even for a process that it hides from us.
#[cfg(unix)]
fn is_unused(pid: i32) -> bool {
    use rustix::process::{Pid, test_kill_process};
    Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}
