//! Starting a program that the user has named.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

/// Set by the npm launcher to its process id, where it must stay on as our parent.
pub const LAUNCHER_VARIABLE: &str = "AGENT_MAIL_LAUNCHER";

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
