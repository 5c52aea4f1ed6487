//! Where the mailbox's file really is. A link is resolved here, once, and nothing else in the store follows one.

use std::{
    fs, io,
    ops::Deref,
    path::{Path, PathBuf},
};

use soft_canonicalize::soft_canonicalize;

use super::{
    failure::{self, ANOTHER_PATH},
    file_system::shared_file_system,
};
use crate::mail::error::Result;

/// It dereferences to the path as it was given, which is the one that errors name.
#[derive(Clone)]
pub struct MailboxFile {
    given: PathBuf,
    real: PathBuf,
    follows_link: bool,
}

impl MailboxFile {
    /// Links among the folders above the file are always followed. The file itself may be one only with `follows_link`.
    pub fn new(given: PathBuf, follows_link: bool) -> Self {
        let real = match given
            .parent()
            .zip(given.file_name())
            .filter(|_| !follows_link)
        {
            Some((folder, name)) => soft_canonicalize(folder).map(|folder| folder.join(name)),
            None => soft_canonicalize(&given),
        };
        Self {
            real: real.unwrap_or_else(|_| given.clone()),
            given,
            follows_link,
        }
    }

    pub fn real(&self) -> &Path {
        &self.real
    }

    /// The path of a working file, such as `mail.db-wal` for the suffix `-wal`.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.real.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    pub(super) fn metadata(&self) -> io::Result<fs::Metadata> {
        if self.follows_link {
            fs::metadata(&self.real)
        } else {
            fs::symlink_metadata(&self.real)
        }
    }

    /// Refuses what cannot be a mailbox, given what `metadata` has found.
    pub(super) fn check_kind(&self, found: io::Result<fs::Metadata>) -> Result<fs::Metadata> {
        match found.map_err(|error| failure::explain_io(self, &error))? {
            // SQLite takes a file of one byte for an empty one, and would overwrite it.
            file if file.is_file() && file.len() == 1 => {
                Err(failure::storage(self, "it is not a database", ANOTHER_PATH))
            }
            file if file.is_file() => Ok(file),
            file if file.is_dir() => {
                let remedy = format!(
                    "Set AGENT_MAIL_DB to a file, such as {}.",
                    self.join("mail.db").display()
                );
                Err(failure::storage(self, "it is a folder", remedy))
            }
            file if file.is_symlink() => Err(failure::storage(
                self,
                "it is a symbolic link, which hooks, the MCP server and the relay do not follow",
                "If the user made that link, they should set AGENT_MAIL_DB to the file itself and run setup, or relay init, again. \
                 Otherwise they should remove it.",
            )),
            _ => Err(failure::storage(
                self,
                "it is not a regular file",
                ANOTHER_PATH,
            )),
        }
    }

    /// The cause and the remedy, if the file is or would be on a disk that several kernels share.
    pub fn shared_disk(&self) -> Option<(String, &'static str)> {
        let kind = shared_file_system(&self.real)?;
        Some((
            format!(
                "it is on a network or VM-shared file system ({kind}), where SQLite can corrupt it"
            ),
            "Set AGENT_MAIL_DB to a path on a local disk, and run setup again. To take the mail along, first copy it \
             there with `agent-mail backup FILE`.",
        ))
    }

    pub(super) fn check_disk(&self) -> Result<()> {
        self.shared_disk().map_or(Ok(()), |(cause, remedy)| {
            Err(failure::storage(self, cause, remedy))
        })
    }

    /// Those of the database, its WAL files and the folders beside it that other users may open.
    #[cfg(unix)]
    pub fn exposed_files(&self) -> Vec<PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let is_exposed = |path: &PathBuf| {
            path.symlink_metadata()
                .is_ok_and(|file| !file.is_symlink() && file.mode() & 0o066 != 0)
        };
        ["", "-wal", "-shm", "-files", "-wake"]
            .map(|suffix| self.beside(suffix))
            .into_iter()
            .filter(is_exposed)
            .collect()
    }

    /// On Windows a file takes its permissions from its folder, and we leave them alone.
    #[cfg(not(unix))]
    pub fn exposed_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Takes away other users' access. It goes by path, since closing a descriptor of these files would drop SQLite's locks.
    pub fn make_private(&self) -> Result<()> {
        #[cfg(unix)]
        for path in self.exposed_files() {
            use std::os::unix::fs::PermissionsExt;
            let tighten = |file: fs::Metadata| {
                fs::set_permissions(
                    &path,
                    fs::Permissions::from_mode(file.permissions().mode() & 0o700),
                )
            };
            match path.symlink_metadata().and_then(tighten) {
                // The last connection to close removes the WAL files.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    let cause = format!(
                        "other users may open {}, and that cannot be changed: {error}",
                        path.display()
                    );
                    return Err(failure::storage(
                        self,
                        cause,
                        "Have its owner run `chmod go=` on it.",
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Deref for MailboxFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.given
    }
}
