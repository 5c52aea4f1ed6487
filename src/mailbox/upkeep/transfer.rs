//! Taking mail out whole: backup and export.

use std::{
    collections::BTreeSet,
    env, io,
    path::{Path, PathBuf},
};

use data_encoding::BASE64;
use schemars::JsonSchema;
use serde::Serialize;

use super::atomic_file::{PRIVATE, stage, sync_folder};
use crate::{
    mail::{
        attachment::Hash,
        error::{Error, Result},
        message::Seq,
        record::Record,
    },
    mailbox::{
        BUSY_TIMEOUT, Durability, Mailbox,
        location::{Location, WORKING_FILE_SUFFIXES},
    },
    store::{ReadOnlyConnection, Tx},
};

const BATCH: usize = 2000;

/// Why a backup cannot be written to the given path.
#[derive(Debug, thiserror::Error)]
enum BackupError {
    #[error("{} exists, and a backup overwrites nothing. Give a new file name.", .0.display())]
    Exists(PathBuf),

    #[error("Cannot write {}: {cause}. Give a file in a writable folder that exists.", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },

    #[error("{} clashes with a mailbox's working files, such as -wal. Give another name.", .0.display())]
    ClashesWithWorkingFile(PathBuf),
}

impl From<BackupError> for Error {
    fn from(error: BackupError) -> Self {
        Self::Command(Box::new(error))
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub path: String,
    messages: i64,
    size_bytes: u64,
}

pub enum Exported {
    /// The first item says how many messages will follow, and this machine's name if the mailbox is relayed.
    Header {
        count: i64,
        machine: Option<String>,
    },
    Message(Box<Record>),
}

impl Mailbox {
    fn absent(&self) -> Error {
        let remedy = "Set AGENT_MAIL_DB to the mailbox that you mean.".into();
        Error::Storage {
            path: self.path().into(),
            cause: "it does not exist".into(),
            remedy,
        }
    }

    /// Copies the mailbox to `to`, which appears only once the copy is whole and synced.
    /// `report` is told the progress, and cancels the backup by returning an error.
    pub fn backup(&self, to: &Path, report: impl Fn(i64, i64) -> Result<()>) -> Result<Backup> {
        // An error of the mailbox's own passes through `stage` inside an `io::Error`.
        let failed = |error: io::Error| match error.downcast::<Error>() {
            Ok(error) => error,
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                BackupError::Exists(to.into()).into()
            }
            Err(cause) => BackupError::Unwritable {
                path: to.into(),
                cause,
            }
            .into(),
        };
        if to.symlink_metadata().is_ok() {
            return Err(BackupError::Exists(to.into()).into());
        }
        // SQLite would replay another database's log into the copy, or take the copy for a log and delete it.
        let folder = dunce::canonicalize(to.parent().unwrap_or(to)).map_err(failed)?;
        let [ours, theirs] = [
            dunce::canonicalize(self.path()).unwrap_or_default(),
            folder.join(to.file_name().unwrap_or_default()),
        ];
        let beside = |file: &Path| {
            WORKING_FILE_SUFFIXES.map(|suffix| PathBuf::from(format!("{}{suffix}", file.display())))
        };
        if beside(&ours).contains(&theirs) || beside(&theirs).iter().any(|file| file.exists()) {
            return Err(BackupError::ClashesWithWorkingFile(to.into()).into());
        }
        let source = ReadOnlyConnection::open_on_any_disk(self.store.path())?
            .ok_or_else(|| self.absent())?;
        let (copy, messages) = stage(&folder, PRIVATE, |file| {
            source
                .copy_to(file.path(), report)
                .map_err(io::Error::other)
        })
        .map_err(failed)?;
        self.veto()?;
        copy.persist_noclobber(to)
            .map_err(|error| failed(error.error))?;
        sync_folder(&folder).map_err(failed)?;
        Ok(Backup {
            path: to.to_string_lossy().into(),
            messages,
            size_bytes: to.metadata().map_err(failed)?.len(),
        })
    }

    /// Gives `emit` one snapshot of all mail, or of the thread around an id, in arrival order.
    pub fn export(
        &self,
        thread: Option<&str>,
        mut emit: impl FnMut(Exported) -> Result<()>,
    ) -> Result<()> {
        if self.store.path().shared_disk().is_some() || self.needs_upgrade()? {
            return self.export_local_copy(thread, emit);
        }
        let exported = self.inspect(|tx| {
            let mut page = match thread {
                Some(id) => Some(tx.thread(id)?)
                    .filter(|thread| !thread.is_empty())
                    .ok_or_else(|| Error::no_message(id))?,
                None => tx.seqs_after(Seq::MIN, BATCH as i64)?,
            };
            let count = if thread.is_some() {
                page.len() as i64
            } else {
                tx.count_messages()?
            };
            emit(Exported::Header {
                count,
                machine: tx.machine(),
            })?;
            let mut exported = BTreeSet::new();
            while let Some(&last) = page.last() {
                for seq in page {
                    let Some(record) = tx.records().get(seq)? else {
                        continue;
                    };
                    emit(Exported::Message(
                        with_contents(tx, record, &mut exported)?.into(),
                    ))?;
                }
                page = if thread.is_some() {
                    Vec::new()
                } else {
                    tx.seqs_after(last, BATCH as i64)?
                };
            }
            Ok(())
        })?;
        exported.ok_or_else(|| self.absent())
    }

    /// The mailbox may be an old backup or on a shared disk, so an upgrade is written to a copy.
    fn export_local_copy(
        &self,
        thread: Option<&str>,
        emit: impl FnMut(Exported) -> Result<()>,
    ) -> Result<()> {
        let folder = tempfile::tempdir().map_err(|cause| BackupError::Unwritable {
            path: env::temp_dir(),
            cause,
        })?;
        let copy = self.backup(&folder.path().join("mail.db"), |_, _| Ok(()))?;
        let copy = Mailbox::new(Location::at(&copy.path)?, Durability::Process, BUSY_TIMEOUT);
        // This refuses a temporary folder that is on a shared disk too.
        copy.open()?;
        copy.export(thread, emit)
    }
}

/// Adds the contents that are not among those `exported` already, so that a list's copies share one.
fn with_contents(tx: &Tx, mut record: Record, exported: &mut BTreeSet<Hash>) -> Result<Record> {
    for attachment in record
        .headers
        .attachments
        .iter()
        .filter(|attachment| !attachment.missing)
    {
        if exported.insert(attachment.sha256.clone())
            && let Some(content) = tx.attachments().content(&attachment.sha256)?
        {
            record
                .contents
                .insert(attachment.sha256.clone(), BASE64.encode(&content));
        }
    }
    Ok(record)
}
