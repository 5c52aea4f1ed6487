//! Running another program with some text as its input.

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::signals::{LAUNCHER_VARIABLE, is_stopping};

/// The endings of the files that Windows can start, in the order in which its shells try them.
const WINDOWS_ENDINGS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// A command for a program that the user has named.
///
/// On Windows `Command` looks only for an `.exe`, while npm and the programs that it installs are `.cmd`
/// files. Given the path of one, `Command` escapes the arguments for `cmd`, and refuses any that it cannot.
pub fn command(program: &OsStr) -> Command {
    let found = if cfg!(windows) {
        with_windows_ending(program)
    } else {
        None
    };
    Command::new(found.as_deref().map_or(program, Path::as_os_str))
}

fn with_windows_ending(program: &OsStr) -> Option<PathBuf> {
    let folders = match Path::new(program).components().count() {
        1 => env::split_paths(&env::var_os("PATH")?)
            .filter(|folder| folder.is_absolute())
            .collect(),
        _ => vec![PathBuf::new()],
    };
    let names = WINDOWS_ENDINGS.map(|ending| OsString::from_iter([program, ending.as_ref()]));
    folders
        .iter()
        .flat_map(|folder| names.iter().map(|name| folder.join(name)))
        .find(|file| file.is_file())
}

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
