//! The folders beside the mailbox, which hold bells and attachments.
//!
//! Sandboxed agents can write there, and processes outside the sandbox use them too. An agent can swap a folder for a
//! link at any moment, so a path that has been checked proves nothing. Each folder is opened first, and used through that handle.

use std::{fs::DirBuilder, io, path::Path};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};

/// Opens the folder that holds `path`, and gives the name that `path` has in it.
pub fn open_parent(path: &Path) -> io::Result<(Dir, &Path)> {
    let (parent, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::NotFound)?;
    Ok((
        Dir::open_ambient_dir(parent, ambient_authority())?,
        name.as_ref(),
    ))
}

/// Opens the folder at `path`. It fails if a link stands there.
pub fn open(path: &Path) -> io::Result<Dir> {
    let (parent, name) = open_parent(path)?;
    parent.open_dir_nofollow(name)
}

/// As `open`, but makes the folder if it is missing. On Unix only the user may enter it.
pub fn open_or_create(path: &Path) -> io::Result<Dir> {
    #[allow(unused_mut, reason = "only Unix has modes")]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    match builder.create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => open(path),
    }
}

/// Options that open no link, and do not wait if the file turns out to be a pipe.
pub fn file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.follow(FollowSymlinks::No).nonblock(true);
    options
}

/// Whether this process may make files in the folder at `path`. Windows tells that only to one who tries.
pub fn is_writable(path: &Path) -> bool {
    #[cfg(unix)]
    {
        use rustix::fs::{Access, access};
        access(path, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK).is_ok()
    }
    #[cfg(not(unix))]
    tempfile::tempfile_in(path).is_ok()
}
