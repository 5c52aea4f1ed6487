//! Writing a file whole or not at all, by filling a temporary file in its folder and renaming that.

use std::{fs::File, io, path::Path};

use tempfile::{NamedTempFile, TempPath};

/// The mode of a file that only its owner may read or write.
pub const PRIVATE: u32 = 0o600;

/// Fills and syncs a temporary file in `folder`, which is deleted unless the caller persists it.
///
/// On Unix the file has `mode` from the start, so a secret is never readable by others.
pub fn stage<T>(
    folder: &Path,
    mode: u32,
    fill: impl FnOnce(&mut NamedTempFile) -> io::Result<T>,
) -> io::Result<(TempPath, T)> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    #[cfg(not(unix))]
    let _ = mode;
    let mut file = builder.prefix(".agent-mail-").tempfile_in(folder)?;
    let filled = fill(&mut file)?;
    sync(file.as_file())?;
    Ok((file.into_temp_path(), filled))
}

/// Makes a rename in `folder` survive a power cut. Windows cannot open a folder, and needs no such sync.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder).map_or(Ok(()), |folder| sync(&folder))
}

/// Syncs as far as the file system can. Some, such as SMB shares, cannot at all.
fn sync(file: &File) -> io::Result<()> {
    let outcome = file.sync_all();
    // That asks macOS to empty the drive's cache too, which a share refuses even if it has a plain sync.
    #[cfg(target_os = "macos")]
    let outcome = outcome.or_else(|error| {
        if is_unsupported(&error) {
            Ok(rustix::fs::fsync(file)?)
        } else {
            Err(error)
        }
    });
    outcome.or_else(|error| {
        if is_unsupported(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    let codes = [
        libc::EINVAL,
        libc::ENOSYS,
        libc::ENOTSUP,
        libc::EOPNOTSUPP,
        libc::ENOTTY,
    ];
    #[cfg(windows)]
    let codes = {
        use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED};
        [ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED].map(u32::cast_signed)
    };
    error
        .raw_os_error()
        .is_some_and(|code| codes.contains(&code))
}
