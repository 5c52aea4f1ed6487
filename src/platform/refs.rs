//! Checking on disk the files that a message points at, which happens before the mailbox is locked.

use std::{io::ErrorKind, path::Path};

use super::paths::locate;
use crate::mail::{
    bad_input::BadInput,
    draft::{Draft, gather},
    error::{Error, Result},
    refs::{MAX_PATH_BYTES, MAX_REFS, RefFault, remote},
};

/// The refs of `draft` as they are stored. A ref that names a machine is passed on unchecked.
pub fn resolve_refs(draft: &Draft, problems: &mut Vec<Error>) -> Option<Vec<String>> {
    let entries = draft.refs.as_ref()?;
    if entries.len() > MAX_REFS {
        problems.push(
            BadInput::TooManyRefs {
                count: entries.len(),
            }
            .into(),
        );
        return None;
    }
    let option = if draft.given.refs_as_json {
        "refs_as_json"
    } else {
        "refs"
    };
    let resolve = |entry: &String| match resolve_ref(entry, draft.cwd.as_deref(), option) {
        Err(_) if entry.len() <= MAX_PATH_BYTES && remote(entry).is_some() => Some(entry.clone()),
        resolved => gather(problems, resolved),
    };
    Some(entries.iter().filter_map(resolve).collect())
}

/// The real absolute path of `entry`, which must exist. `option` is how the caller gave it.
pub fn resolve_ref(entry: &str, cwd: Option<&Path>, option: &'static str) -> Result<String> {
    let bad = |fault| {
        BadInput::Ref {
            option,
            given: entry.into(),
            fault,
        }
        .into()
    };
    let start = cwd
        .filter(|_| Path::new(entry).is_relative())
        .map_or(0, |cwd| cwd.as_os_str().len());
    if start + entry.len() > MAX_PATH_BYTES {
        return Err(bad(RefFault::TooLong));
    }
    let path = locate(entry, cwd);
    let fault = match dunce::canonicalize(&path).map(|real| real.into_os_string().into_string()) {
        _ if entry.trim().is_empty() => RefFault::Empty,
        Ok(Ok(real)) => return Ok(real),
        Ok(Err(_)) => RefFault::NotUnicode(path),
        Err(error) if is_absent(error.kind()) => RefFault::Absent(path),
        Err(error) => RefFault::Unreachable(path, error),
    };
    Err(bad(fault))
}

fn is_absent(kind: ErrorKind) -> bool {
    // Windows reports the colon of a URL or a line number as an invalid name.
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
        || (cfg!(windows) && kind == ErrorKind::InvalidFilename)
}
