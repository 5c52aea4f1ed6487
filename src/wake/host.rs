//! The runtime process behind a conversation, named so that others can tell later whether it still runs.
//! A name is its pid and, on Linux, its start time, since pids are reused. The empty name is unknown.

/// The nearest ancestor that is not just a shell or our launcher, unless the runtime gives its `pid`.
#[cfg(unix)]
pub fn find(pid: Option<i32>, launcher: Option<i32>) -> String {
    let parent = rustix::process::Pid::as_raw(rustix::process::getppid());
    let is_shell = |name: &str| ["sh", "bash", "dash", "zsh", "fish", "ash"].contains(&name);
    let past_go_betweens = |pid: i32| {
        std::iter::successors(Some(pid), |pid| stat(*pid).map(|stat| stat.parent))
            .find(|pid| Some(*pid) != launcher && !stat(*pid).is_some_and(|stat| is_shell(&stat.name)))
    };
    pid.or_else(|| past_go_betweens(parent)).filter(|pid| *pid > 0).map(name).unwrap_or_default()
}

#[cfg(unix)]
fn name(pid: i32) -> String {
    format!("{pid}:{}", stat(pid).map(|stat| stat.started).unwrap_or_default())
}

/// None if that cannot be told.
#[cfg(unix)]
pub fn is_running(host: &str) -> Option<bool> {
    let pid = host.split(':').next()?.parse().ok().filter(|pid| *pid > 0)?;
    let exists = rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid)?)
        != Err(rustix::io::Errno::SRCH);
    Some(exists && name(pid) == host && !stat(pid).is_some_and(|stat| stat.is_zombie))
}

#[cfg(unix)]
struct Stat {
    name: String,
    is_zombie: bool,
    parent: i32,
    started: String,
}

/// None where there is no /proc.
#[cfg(unix)]
fn stat(pid: i32) -> Option<Stat> {
    let line = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    Some(Stat {
        name: name.into(),
        is_zombie: *fields.first()? == "Z",
        parent: fields.get(1)?.parse().ok()?,
        started: (*fields.get(19)?).into(),
    })
}

#[cfg(not(unix))]
pub fn find(_: Option<i32>, _: Option<i32>) -> String {
    String::new()
}

#[cfg(not(unix))]
pub fn is_running(_: &str) -> Option<bool> {
    None
}
