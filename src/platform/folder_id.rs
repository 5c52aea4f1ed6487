//! Recognising a folder after it has been moved or renamed.

use std::path::Path;

/// The folder's inode and time of creation. Inodes alone are used again, and device numbers change at boot.
/// The standard library does not give the time of creation with musl.
#[cfg(target_os = "linux")]
pub fn folder_id(folder: &Path) -> Option<String> {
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
pub fn folder_id(folder: &Path) -> Option<String> {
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
pub fn folder_id(_: &Path) -> Option<String> {
    None
}
