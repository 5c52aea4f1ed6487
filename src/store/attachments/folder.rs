//! The folder beside the mailbox in which readers open attachments.
//!
//! Sandboxed agents can write there, and processes outside the sandbox use it too. So it is flat, no link in its place
//! is followed, and only names of our own form are written or removed.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_std::fs::{Dir, Metadata};

use crate::{
    mail::{
        attachment::{Attachment, is_file_name},
        text::shell_word,
        token,
    },
    platform::working_folder,
};

/// Each file is given this time, the start of the year 2000, so that any edit shows without reading it.
const MODIFIED: Duration = Duration::from_secs(946_684_800);
const TEMPORARY: &str = ".agent-mail-";
/// A temporary file that was written less long ago may belong to another process's work in progress.
const GRACE: Duration = Duration::from_secs(60 * 60);

pub struct Folder(PathBuf);

/// Why files cannot be written in the folder, and what to do about it.
pub struct Obstacle {
    pub problem: String,
    pub fix: String,
}

impl Folder {
    /// `mailbox` is the real path of the file.
    pub fn of_mailbox(mailbox: &Path) -> Self {
        let mut path = mailbox.as_os_str().to_owned();
        path.push("-files");
        Self(path.into())
    }

    pub fn path_of(&self, attachment: &Attachment) -> PathBuf {
        self.0.join(attachment.file_name())
    }

    /// Whether the file is there, as it was written.
    pub fn has(&self, attachment: &Attachment) -> bool {
        let is_intact = |file: Metadata| {
            file.is_file()
                && file.len() == u64::from(attachment.size)
                && file
                    .modified()
                    .is_ok_and(|at| at.into_std() == SystemTime::UNIX_EPOCH + MODIFIED)
        };
        let folder = working_folder::open(&self.0);
        folder
            .and_then(|folder| folder.symlink_metadata(attachment.file_name()))
            .is_ok_and(is_intact)
    }

    /// The file gets its name only once it is whole and on disk.
    pub fn write(&self, attachment: &Attachment, content: &[u8]) -> io::Result<()> {
        let folder = working_folder::open_or_create(&self.0)?;
        let temporary = format!("{TEMPORARY}{}", token::random());
        fill(&folder, &temporary, content)
            .and_then(|()| folder.rename(&temporary, &folder, attachment.file_name()))
            .inspect_err(|_| drop(folder.remove_file(&temporary)))
    }

    /// What would keep any file from being written, as far as that shows without writing one.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let found = self.0.symlink_metadata().ok()?;
        let (fault, first_resort) = if found.is_symlink() {
            ("is a link, which is never followed", "Run")
        } else if !found.is_dir() {
            ("is not a folder", "Run")
        } else if !working_folder::is_writable(&self.0) {
            (
                "is not writable",
                "Add it to the sandbox's writable paths, or run",
            )
        } else {
            return None;
        };
        // The files are copies, and moving the folder aside works even if another user owns it.
        let path = self.0.to_string_lossy();
        Some(Obstacle {
            problem: format!("{path} {fault}"),
            fix: format!(
                "{first_resort}: mv {} {}",
                shell_word(&path),
                shell_word(&format!("{path}.old"))
            ),
        })
    }

    /// Explains the `error` of a `write`.
    pub fn explain(&self, error: &io::Error) -> Obstacle {
        self.obstacle().unwrap_or_else(|| Obstacle {
            problem: format!("{} cannot be written: {error}", self.0.display()),
            fix: "Check that its disk has room, and run: agent-mail doctor".into(),
        })
    }

    /// A file that cannot be removed now is left for the next `cleanup`.
    pub fn remove(&self, name: &str) {
        if is_file_name(name) {
            let _ = working_folder::open(&self.0).and_then(|folder| folder.remove_file(name));
        }
    }

    /// Removes our files other than `used`, and the temporary ones of processes that were killed.
    pub fn remove_all_but(&self, used: &HashSet<String>) {
        let entries = working_folder::open(&self.0).and_then(|folder| folder.entries());
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age = || {
                entry
                    .metadata()
                    .ok()?
                    .modified()
                    .ok()?
                    .into_std()
                    .elapsed()
                    .ok()
            };
            let is_abandoned = name.starts_with(TEMPORARY) && age() > Some(GRACE);
            if is_abandoned || (is_file_name(&name) && !used.contains(&name)) {
                let _ = entry.remove_file();
            }
        }
    }
}

/// Writes a new file. On Unix only its owner can read it, and nobody write.
fn fill(folder: &Dir, name: &str, content: &[u8]) -> io::Result<()> {
    let mut options = working_folder::file_options();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, 0o400);
    let mut file = folder
        .open_with(name, options.write(true).create_new(true))?
        .into_std();
    file.write_all(content)?;
    file.sync_all()?;
    // The time comes after the sync, so that a file which has it is sure to have its content.
    file.set_modified(SystemTime::UNIX_EPOCH + MODIFIED)
}
