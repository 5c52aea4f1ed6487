//! The project of a default address: what the disk says of a repository, for the mailbox to name it by.

mod git_config;
mod remote;

use std::path::Path;

use super::identity::slug;
use crate::{
    mail::error::Result,
    mailbox::{
        Mailbox,
        team::project::{Repository, digest},
    },
    platform::repository::Checkout,
};

/// The project of the repository that holds `cwd`, or of that folder if none does. This opens the
/// mailbox, and so creates one that is missing.
pub fn project(mailbox: &Mailbox, cwd: &Path) -> Result<String> {
    let checkout = Checkout::containing(cwd);
    let seen = Repository {
        path: path_key(checkout.repository()),
        folder_id: folder_id(checkout.repository()),
        remote: remote::identify(&checkout).as_deref().map(digest),
    };
    mailbox.project(&seen, &folder_name(&checkout))
}

/// `path` as text that no other path gives, even if it is not Unicode.
fn path_key(path: &Path) -> String {
    path.to_str().map_or_else(
        || {
            path.as_os_str()
                .as_encoded_bytes()
                .escape_ascii()
                .to_string()
        },
        Into::into,
    )
}

/// The project that the repository gets unless another has it. Addresses in use depend on this rule.
fn folder_name(checkout: &Checkout) -> String {
    let name = match checkout
        .common_folder
        .as_deref()
        .filter(|_| checkout.is_linked)
    {
        // The git folder is `app/.git` or `app/.bare`, as against `app.git`.
        Some(git)
            if git
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) =>
        {
            git.parent().and_then(Path::file_name)
        }
        Some(git) if git.extension().is_some_and(|ending| ending == "git") => git.file_stem(),
        Some(git) => git.file_name(),
        None => checkout.top.file_name(),
    };
    slug(&name.unwrap_or_default().to_string_lossy(), "project")
}

/// The folder's inode and time of creation. Inodes alone are used again, and device numbers change at boot.
/// The standard library does not give the time of creation with musl.
#[cfg(target_os = "linux")]
fn folder_id(folder: &Path) -> Option<String> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let found = statx(
        CWD,
        folder,
        AtFlags::empty(),
        StatxFlags::INO | StatxFlags::BTIME,
    )
    .ok()?;
    let created = found.stx_btime;
    (found.stx_mask & StatxFlags::BTIME.bits() != 0 && created.tv_sec > 0).then(|| {
        format!(
            "{}:{}.{:09}",
            found.stx_ino, created.tv_sec, created.tv_nsec
        )
    })
}

#[cfg(all(unix, not(target_os = "linux")))]
fn folder_id(folder: &Path) -> Option<String> {
    let found = folder.metadata().ok()?;
    let created = found
        .created()
        .ok()?
        .duration_since(std::time::UNIX_EPOCH)
        .ok()?;
    Some(format!(
        "{}:{}",
        std::os::unix::fs::MetadataExt::ino(&found),
        created.as_nanos()
    ))
}

/// Stable Rust does not give a file's index on Windows, and two folders can be created at the same instant.
#[cfg(not(unix))]
fn folder_id(_: &Path) -> Option<String> {
    None
}
