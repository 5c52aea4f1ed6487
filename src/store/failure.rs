//! Turns what SQLite and the file system report into an error with the path, the cause and a remedy.

use std::{io, path::Path};

use rusqlite::{ErrorCode, ffi};

use crate::mail::error::Error;

pub const ANOTHER_PATH: &str =
    "Set AGENT_MAIL_DB to the path of a mailbox file, or to a new path to start one.";
const FREE_SPACE: &str = "Free some disk space and try again.";

pub fn storage(path: &Path, cause: impl Into<String>, remedy: impl Into<String>) -> Error {
    Error::Storage {
        path: path.into(),
        cause: cause.into(),
        remedy: remedy.into(),
    }
}

pub fn busy() -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None)
}

pub fn is_busy(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed)
    )
}

fn grant_access(path: &Path) -> String {
    format!(
        "It needs write access to the file and to its folder, {}: correct the permissions, or add the folder \
         to the sandbox's writable paths. Do not switch to another file, which other agents would not see.",
        path.parent().unwrap_or(path).display()
    )
}

/// `error`, explained if it is still SQLite's own.
pub fn explained(path: &Path, error: Error) -> Error {
    match error {
        Error::Sqlite(error) => explain(path, &error),
        other => other,
    }
}

pub fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    if is_busy(error) {
        return Error::Busy {
            path: path.into(),
            cause: "another process kept it locked".into(),
        };
    }
    let cause = match error {
        // Its full text would quote the SQL.
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    };
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => storage(path, "it is not a database", ANOTHER_PATH),
        Some(ErrorCode::DiskFull) => storage(path, "the disk is full", FREE_SPACE),
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => storage(
            path,
            format!("it is read-only or out of reach ({error})"),
            grant_access(path),
        ),
        Some(ErrorCode::DatabaseCorrupt) => storage(
            path,
            format!("it is damaged or cut short ({error})"),
            "Restore it from a backup, or salvage it with the sqlite3 shell's .recover command.",
        ),
        Some(ErrorCode::SystemIoFailure) => storage(
            path,
            format!("reading or writing it failed ({error})"),
            "Check that the disk is not full or over quota, and that the folder is writable.",
        ),
        // An upgrade adds tables and indexes, whose names the user may have taken.
        _ if cause.contains(" already ") => storage(
            path,
            format!("it cannot be upgraded ({cause})"),
            "Give what you have added there another name, as with: ALTER TABLE name RENAME TO my_name",
        ),
        _ => storage(
            path,
            cause,
            "Another program may have changed its tables: run `agent-mail doctor`.",
        ),
    }
}

/// For a mailbox that is open, but whose files can no longer be looked up.
pub fn out_of_reach(path: &Path, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => grant_access(path),
        _ => "Correct that and try again.".into(),
    };
    storage(
        path,
        format!("it went out of reach while in use: {error}"),
        remedy,
    )
}

pub fn explain_io(path: &Path, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => grant_access(path),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FREE_SPACE.into(),
        _ => ANOTHER_PATH.into(),
    };
    storage(
        path,
        format!("it cannot be opened or created: {error}"),
        remedy,
    )
}
