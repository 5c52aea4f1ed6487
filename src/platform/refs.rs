//! Checking on disk the files that a message points at, which never happens while the mailbox is locked.

use std::{io::ErrorKind, path::Path};

use super::{
    git, git_file,
    paths::{locate, real_path},
    repository::Checkout,
};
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

/// Whether `path` is a file, and no link is on the way to it.
pub fn is_plain_file(path: &Path) -> bool {
    path.is_file() && real_path(path) == path
}

/// Whether `file` is in a working tree of the repository that holds `folder`, and git does not ignore it.
pub fn is_shared_with(folder: &Path, file: &Path) -> bool {
    let own = Checkout::containing(folder);
    let other = Checkout::containing(file);
    // A home folder that is a repository ignores few of the secrets in it.
    let has_home =
        std::env::home_dir().is_some_and(|home| real_path(&home).starts_with(&other.top));
    is_plain_file(file)
        && !has_home
        && own.common_folder == other.common_folder
        && is_known_to_repository(&own)
        && is_known_to_repository(&other)
        && git::is_unignored(&other.top, file)
}

/// Whoever can write a folder can give it a `.git` that names any repository. So the repository must name the folder too.
fn is_known_to_repository(checkout: &Checkout) -> bool {
    let (Some(own), Some(common)) = (&checkout.own_folder, &checkout.common_folder) else {
        return false;
    };
    let dot_git = checkout.top.join(".git");
    if !checkout.is_linked {
        return *own == dot_git;
    }
    own.parent() == Some(&common.join("worktrees"))
        && git_file::text(&own.join("gitdir"))
            .is_some_and(|named| real_path(&own.join(named.trim())) == dot_git)
}
