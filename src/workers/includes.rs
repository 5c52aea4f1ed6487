//! Copying into a new worktree the ignored files that `.worktreeinclude` names, such as `.env`.

use std::{ffi::OsStr, io, path::Path};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};

use super::{error::cannot, profiles::read_saved};
use crate::{
    mail::{error::Result, text::clip},
    platform::worktree::untracked_files,
};

const LIST: &str = ".worktreeinclude";

/// Copies from the working tree `source` to `worktree`, and gives a warning of what it has left out. `scratch` is a folder of ours.
pub fn copy_includes(source: &Path, worktree: &Path, scratch: &Path) -> Result<Option<String>> {
    let patterns = read_saved(&source.join(LIST))?;
    if patterns.is_empty() {
        return Ok(None);
    }
    let list = || {
        // git reads only UTF-8.
        let mut decoded = tempfile::NamedTempFile::new_in(scratch)?;
        io::Write::write_all(&mut decoded, patterns.as_bytes())?;
        let by_list = ["--ignored", "--exclude-from"].map(OsStr::new);
        Ok((
            untracked_files(source, &[by_list[0], by_list[1], decoded.path().as_ref()])?,
            untracked_files(source, &["--exclude-standard".as_ref()])?,
            Dir::open_ambient_dir(source, ambient_authority())?,
            Dir::open_ambient_dir(worktree, ambient_authority())?,
        ))
    };
    let (named, unignored, from, to) = list().map_err(cannot("list the files of", source))?;
    for file in named.difference(&unignored) {
        copy(&from, &to, file).map_err(cannot("copy", &source.join(file)))?;
    }
    // The worker would commit such a file with its own.
    let mut left_out = named.intersection(&unignored);
    Ok(left_out.next().map(|first| {
        let more = match left_out.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        format!(
            "{LIST} names {}{more}, which git does not ignore, so that was not copied. Commit it, or add it to .gitignore.",
            clip(&first.to_string_lossy())
        )
    }))
}

/// A link is copied as a link. `Dir` follows none that leads out of its tree.
fn copy(from: &Dir, to: &Dir, file: &Path) -> io::Result<()> {
    let found = from.symlink_metadata(file)?;
    // The worker's commit may track a file that the source's does not. A folder here is another repository.
    if to.symlink_metadata(file).is_ok() || found.is_dir() {
        return Ok(());
    }
    to.create_dir_all(file.parent().unwrap_or(file))?;
    #[cfg(unix)]
    if found.is_symlink() {
        return to.symlink_contents(from.read_link_contents(file)?, file);
    }
    let mut copy = to.open_with(file, OpenOptions::new().write(true).create_new(true))?;
    copy.set_permissions(found.permissions())?;
    io::copy(&mut from.open(file)?, &mut copy).map(drop)
}
