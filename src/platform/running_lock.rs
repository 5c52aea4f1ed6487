//! A sign that a process is running: a lock on a file, which the kernel drops however the process ends.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use crate::platform::working_folder::{self, file_options};

pub struct RunningLock {
    folder: PathBuf,
    file_name: String,
    lock: File,
}

/// A name may hold anything, so the file is named for its digest.
fn file_name(name: &str) -> String {
    let digest: String = Sha256::digest(name)[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("_running-{digest}")
}

impl RunningLock {
    /// Several processes may hold one name.
    pub fn hold(folder: &Path, name: &str) -> Option<Self> {
        let file_name = file_name(name);
        let opened = working_folder::open_or_create(folder).ok()?;
        let file = opened
            .open_with(
                &file_name,
                file_options().write(true).read(true).create(true),
            )
            .ok()?
            .into_std();
        file.lock_shared().ok().map(|()| Self {
            folder: folder.into(),
            file_name,
            lock: file,
        })
    }

    pub fn is_held(folder: &Path, name: &str) -> bool {
        working_folder::open(folder)
            .and_then(|folder| folder.open_with(file_name(name), file_options().read(true)))
            .is_ok_and(|file| matches!(file.into_std().try_lock(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for RunningLock {
    fn drop(&mut self) {
        let is_last_holder = self.lock.unlock().is_ok() && self.lock.try_lock().is_ok();
        if is_last_holder {
            let _ = working_folder::open(&self.folder)
                .and_then(|folder| folder.remove_file(&self.file_name));
            let _ = std::fs::remove_dir(&self.folder);
        }
    }
}
