//! Refs: the files that a message points at, as paths that open from any folder. `platform::refs` checks them on disk.

use std::path::{Path, PathBuf};

use super::{address::check_machine, text::clip};

pub const MAX_REFS: usize = 10_000;
/// Each recipient's copy stores the refs again, so this is for all the copies of one send.
pub const MAX_STORED_BYTES: usize = 16 << 20;
/// The limit for any path that we are given. It is Linux's own limit.
pub const MAX_PATH_BYTES: usize = 4096;

/// Whether `path` is absolute on Unix or on Windows, whichever this machine has. The rest of a URL is not.
pub fn is_absolute_anywhere(path: &str) -> bool {
    match path.as_bytes() {
        [b'/', b'/', ..] => false,
        [b'/', ..] | [b'\\', b'\\', ..] => true,
        [drive, b':', b'\\', ..] => drive.is_ascii_alphabetic(),
        _ => false,
    }
}

/// The machine and the path of a ref such as `laptop:/path`. A relay of the first release puts its sender's
/// name before one that has a name already, so the last name counts.
pub fn remote(entry: &str) -> Option<(&str, &str)> {
    let mut rest = entry;
    loop {
        let (machine, path) = rest
            .split_once(':')
            .filter(|(machine, _)| check_machine(machine).is_ok())?;
        if is_absolute_anywhere(path) {
            // `file:/path` is a URL, and on Windows `c:/path` is a local path.
            return (machine != "file" && !Path::new(entry).is_absolute())
                .then_some((machine, path));
        }
        rest = path;
    }
}

/// How the machine `here` spells the ref that the machine `there` spells as `entry`.
pub fn respell(entry: &str, there: &str, here: &str) -> String {
    let (machine, path) = remote(entry).unwrap_or((there, entry));
    if machine == here {
        path.into()
    } else {
        format!("{machine}:{path}")
    }
}

/// Which refs outside its own folder a runtime reads with no person there.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Any,
    /// Those that our hook allows.
    Allowed,
    /// No hook can allow them, and no setting opens a folder for reading alone.
    None,
}

impl Reach {
    pub fn of_runtime(name: &str) -> Self {
        match name {
            "claude" | "opencode" | "qwen" => Self::Allowed,
            "gemini" | "copilot" => Self::None,
            _ => Self::Any,
        }
    }
}

/// Why a ref cannot be sent. The path is where the entry leads.
#[derive(Debug)]
pub enum RefFault {
    Empty,
    TooLong,
    Absent(PathBuf),
    NotUnicode(PathBuf),
    Unreachable(PathBuf, std::io::Error),
}

impl RefFault {
    /// Returns the error's text. `flag` is the option through which the caller gave `entry`.
    pub fn text(&self, entry: &str, flag: &str) -> String {
        let shown = |path: &Path| {
            format!(
                "{} (resolved to {})",
                clip(entry),
                clip(&path.to_string_lossy())
            )
        };
        let problem = match self {
            Self::Empty => {
                format!(
                    "is empty: '{}'. Give the path of a file or folder, or leave the entry out.",
                    clip(entry)
                )
            }
            Self::TooLong => format!(
                "leads to a path of over {MAX_PATH_BYTES} bytes: '{}'. Give each path by itself, and put text in the body.",
                clip(entry)
            ),
            Self::Absent(path) => {
                format!("does not exist: {}. {}", shown(path), advice(entry, flag))
            }
            Self::NotUnicode(path) => {
                format!(
                    "cannot be resolved: {}: its real path is not Unicode. Rename it.",
                    shown(path)
                )
            }
            Self::Unreachable(path, error) => {
                format!(
                    "cannot be resolved: {}: {error}. Give a path that the recipient can open.",
                    shown(path)
                )
            }
        };
        format!("{flag} entry {problem}")
    }
}

fn advice(entry: &str, flag: &str) -> String {
    if entry.starts_with("file://") {
        "Give the plain path, not a file:// URL.".into()
    } else if entry.contains("://") {
        "A ref is a local path: put a URL in the body instead.".into()
    } else if let Some(file) = without_line(entry) {
        format!(
            "A ref takes no line number: give {} to {flag} and name the line in the body.",
            clip(file)
        )
    } else {
        "Create the file before sending, or correct the path.".into()
    }
}

/// `a.rs` from `a.rs:12`, `a.rs:12:3`, `a.rs:12-20` or `a.rs#L12`.
pub fn without_line(entry: &str) -> Option<&str> {
    let is_position = |rest: &str| {
        rest.ends_with(|c: char| c.is_ascii_digit())
            && rest
                .chars()
                .all(|c| c.is_ascii_digit() || ":-L".contains(c))
    };
    let (at, _) = entry
        .match_indices([':', '#'])
        .find(|&(at, _)| at > 0 && is_position(&entry[at + 1..]))?;
    Some(&entry[..at])
}

/// The text of the `refs` column, spaced as the Python tool spaces it.
pub fn encode(paths: &[String]) -> String {
    let quoted: Vec<_> = paths
        .iter()
        .map(|path| serde_json::Value::from(path.as_str()).to_string())
        .collect();
    format!("[{}]", quoted.join(", "))
}

/// The paths in a `refs` column, and the column itself if it is not an array of strings.
pub fn decode(column: Option<&str>) -> (Vec<String>, Option<String>) {
    match column.map(serde_json::from_str) {
        None => (Vec::new(), None),
        Some(Ok(paths)) => (paths, None),
        Some(Err(_)) => (Vec::new(), column.map(String::from)),
    }
}
