//! A program that does not outlive us, and nor does anything that it starts.
//!
//! On Unix it runs in a process group of its own, beside a guard that waits for the end of a pipe from us. The pipe
//! closes however we end, even by SIGKILL, and the guard then ends the group.

use std::{
    io,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use super::program::LAUNCHER_VARIABLE;

/// Dropping it stops whatever is still running, without waiting for that.
pub struct ProcessTree {
    /// This is None only during the drop.
    child: Option<Child>,
    guard: Option<Child>,
}

impl ProcessTree {
    /// The program gets no input, and writes all its output straight to our standard error.
    pub fn start(mut command: Command) -> io::Result<Self> {
        command
            .env_remove(LAUNCHER_VARIABLE)
            .stdin(Stdio::null())
            .stdout(io::stderr());
        make_stderr_block();
        let mut tree = Self {
            child: None,
            guard: start_guard(&mut command),
        };
        tree.child = Some(command.spawn()?);
        Ok(tree)
    }

    /// How the program has ended, if it has.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.as_mut().map_or(Ok(None), Child::try_wait)
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let is_running = matches!(self.status(), Ok(None));
        match (&mut self.guard, &mut self.child) {
            (Some(guard), Some(_)) if is_running => drop(guard.stdin.take()),
            (Some(guard), _) => kill_group(guard),
            (None, Some(child)) if is_running => kill_unguarded(child),
            (None, _) => {}
        }
        let children = [self.child.take(), self.guard.take()];
        let _ = thread::Builder::new().spawn(move || {
            for mut child in children.into_iter().flatten() {
                let _ = child.wait();
            }
        });
    }
}

/// Puts `command` in the guard's group. There is no guard on a machine without `/bin/sh`.
#[cfg(unix)]
fn start_guard(command: &mut Command) -> Option<Child> {
    use std::os::unix::process::CommandExt;
    const SCRIPT: &str = "trap '' HUP INT TERM; read _; kill -s TERM 0; sleep 2; kill -s KILL 0";
    let guard = Command::new("/bin/sh")
        .args(["-c", SCRIPT])
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    command.process_group(guard.id() as i32);
    Some(guard)
}

/// The guard has not been waited for, so its number cannot have gone to another process.
#[cfg(unix)]
fn kill_group(guard: &Child) {
    use rustix::process::{Pid, Signal, kill_process_group};
    let _ = kill_process_group(Pid::from_child(guard), Signal::KILL);
}

/// Node makes a pipe non-blocking, and most programs fail when such a pipe is full. Its own `spawn` undoes that too.
#[cfg(unix)]
fn make_stderr_block() {
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    let _ = fcntl_getfl(io::stderr())
        .and_then(|flags| fcntl_setfl(io::stderr(), flags - OFlags::NONBLOCK));
}

#[cfg(not(unix))]
fn start_guard(_: &mut Command) -> Option<Child> {
    None
}

#[cfg(not(unix))]
fn kill_group(_: &Child) {}

#[cfg(not(unix))]
fn make_stderr_block() {}

fn kill_unguarded(child: &mut Child) {
    if cfg!(windows) {
        let _ = Command::new("taskkill")
            .args(["/T", "/F", "/PID", &child.id().to_string()])
            .output();
    }
    let _ = child.kill();
}
