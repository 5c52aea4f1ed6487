//! Turning a path as someone wrote it into one that opens from any folder.

use std::path::{Path, PathBuf};

/// `entry` as a path from `cwd`, with a leading `~/`, or `~\` on Windows, as the home folder.
pub fn locate(entry: &str, cwd: Option<&Path>) -> PathBuf {
    let from_home = if entry == "~" {
        Some("")
    } else {
        entry
            .strip_prefix('~')
            .and_then(|rest| rest.strip_prefix(std::path::is_separator))
    };
    let path = match (from_home, std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => cwd.unwrap_or(Path::new("")).join(entry),
    };
    std::path::absolute(&path).unwrap_or(path)
}

/// `path` with its links followed, or as it is if it does not exist.
pub fn real_path(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.into())
}
