//! Running another program with some text as its input.

use std::{
    io::{self, Write},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::signals::{LAUNCHER_VARIABLE, is_stopping};

pub fn start(command: &mut Command, input: String) -> io::Result<Child> {
    let mut child = command
        .env_remove(LAUNCHER_VARIABLE)
        .stdin(Stdio::piped())
        .spawn()?;
    // A thread writes the input, since the command may never read it. Leaving input unread is no error.
    let stdin = child.stdin.take();
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
    Ok(child)
}

/// Gives None if the program was killed, because it outlasted `timeout` or this process is stopping.
pub fn run(
    command: &mut Command,
    input: String,
    timeout: Duration,
) -> io::Result<Option<ExitStatus>> {
    let mut child = start(command, input)?;
    let started = Instant::now();
    while started.elapsed() < timeout && !is_stopping() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).map(|_| None)
}
