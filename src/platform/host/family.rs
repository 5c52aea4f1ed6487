//! Finding all the processes that have come from one start, and ending them.

use std::{
    collections::{BTreeSet, HashMap},
    process::{Child, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use super::{is_running, name, system, variable};

/// How long processes have to end of their own accord, and then to die.
const GRACE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The `known` processes, those that were started with `mark` among their variables, and the descendants of both.
pub struct Family<'a> {
    pub known: Vec<String>,
    /// A variable's name and value. It finds a process that has lost its parent.
    pub mark: (&'a str, &'a str),
    pub spared: Vec<String>,
}

impl Family<'_> {
    fn members(&self) -> Vec<String> {
        let Some(scope) = system::scope() else {
            return Vec::new();
        };
        let mut children = HashMap::<_, Vec<_>>::new();
        let mut found = Vec::new();
        for process in system::pids().into_iter().filter_map(system::process) {
            let host = name(process.pid, &scope);
            let (mark, value) = self.mark;
            if self.known.contains(&host) || variable(&host, mark).as_deref() == Some(value) {
                found.push((process.pid, host.clone()));
            }
            let siblings = children.entry(process.parent).or_default();
            siblings.push((process.pid, host));
        }
        let mut members = BTreeSet::new();
        while let Some((pid, host)) = found.pop() {
            found.extend(children.remove(&pid).unwrap_or_default());
            members.insert(host);
        }
        members.retain(|host| !self.spared.contains(host) && is_running(host) == Some(true));
        Vec::from_iter(members)
    }

    /// Asks the members to end, and kills those that do not. Gives false if some outlast that.
    pub fn end(mut self) -> bool {
        let began = Instant::now();
        let mut asked = BTreeSet::new();
        loop {
            // A member stays one after its parent has ended.
            self.known = self.members();
            if self.known.is_empty() || began.elapsed() > PATIENCE {
                return self.known.is_empty();
            }
            for host in &self.known {
                let is_late = began.elapsed() > GRACE;
                if asked.insert(host.clone()) || is_late {
                    signal(host, is_late);
                }
            }
            thread::sleep(LOOK_EVERY);
        }
    }
}

/// The name of a child of this process.
pub fn name_of(child: &Child) -> String {
    system::scope().map_or_else(String::new, |scope| name(child.id().cast_signed(), &scope))
}

/// Has the descendants of this process become its children when they lose their parent. Only Linux can.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Collects every child that has ended, adopted ones too. If `child` is among them, this gives how it ended.
#[cfg(unix)]
pub fn reap(child: &mut Child) -> Option<ExitStatus> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, WaitOptions, wait};
    let own = Pid::from_child(child);
    std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten())
        .filter(|(pid, _)| *pid == own)
        .last()
        .map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
}

#[cfg(not(unix))]
pub fn reap(child: &mut Child) -> Option<ExitStatus> {
    child.try_wait().ok().flatten()
}

/// A pid may have gone to another process since `host` was listed, so its start time is checked again.
#[cfg(unix)]
fn signal(host: &str, kills: bool) {
    use rustix::process::{Pid, Signal, kill_process};
    if let Some(pid) = super::pid_of(host).and_then(Pid::from_raw)
        && is_running(host) == Some(true)
    {
        let _ = kill_process(pid, if kills { Signal::KILL } else { Signal::TERM });
    }
}

#[cfg(not(unix))]
fn signal(_: &str, _: bool) {}
