//! The highest change number that has left this machine.
//!
//! It is kept beside the key, because restoring the mailbox turns the mailbox's own count back. The stream normally
//! corrects that, but it may have dropped the envelopes.

use std::{
    fs::{self, File},
    io::{Seek, Write},
    path::PathBuf,
};

use super::settings::{Folder, LAST_NUMBER, file_error};
use crate::{mail::error::Result, store::open_private};

pub(super) struct LastNumber {
    path: PathBuf,
    file: File,
    /// What the file held when it was opened.
    pub at_start: i64,
}

impl LastNumber {
    pub fn open(folder: &Folder) -> Result<Self> {
        let path = folder.0.join(LAST_NUMBER);
        let file = open_private(&path).map_err(|error| file_error(&path, error))?;
        let bytes = fs::read(&path).map_err(|error| file_error(&path, error))?;
        Ok(Self {
            path,
            file,
            at_start: String::from_utf8_lossy(&bytes).trim().parse().unwrap_or(0),
        })
    }

    /// The write is not synced: it matters only after a restore, and only if the stream has lost the envelope too.
    pub fn record(&mut self, n: i64) -> Result<()> {
        let written = self
            .file
            .rewind()
            .and_then(|()| self.file.write_all(format!("{n:020}\n").as_bytes()));
        written.map_err(|error| file_error(&self.path, error))
    }
}
