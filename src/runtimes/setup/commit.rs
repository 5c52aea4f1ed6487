//! Replacing several files, all or none.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use tempfile::TempPath;

use super::{error::SetupError, in_use::change_even_if_running};
use crate::{
    mail::error::{Error, Result},
    mailbox::upkeep::atomic_file::stage,
};

pub struct Replacement {
    /// A path with no links in it, so that a link to the file stays a link.
    pub file: PathBuf,
    /// The content that the new one was worked out from, or None if there was no file.
    pub before: Option<Vec<u8>>,
    /// None deletes the file.
    pub after: Option<Vec<u8>>,
    /// The permissions of a new file. An existing one keeps its own.
    pub mode: u32,
}

pub fn refuse(file: &Path, cause: &str) -> Error {
    SetupError::CannotChange {
        file: file.into(),
        cause: cause.into(),
    }
    .into()
}

/// A rename would replace a read-only file, and root could write to one, but the user has asked otherwise.
pub fn check_writable(file: &Path) -> Result<()> {
    let Ok(found) = fs::metadata(file) else {
        return Ok(());
    };
    if found.permissions().readonly() {
        return Err(refuse(file, "it is read-only"));
    }
    #[cfg(unix)]
    rustix::fs::access(file, rustix::fs::Access::WRITE_OK)
        .map_err(|error| refuse(file, &format!("it is read-only for this user ({error})")))?;
    Ok(())
}

/// The folders that writing `replacements` would create.
pub fn new_folders(replacements: &[Replacement]) -> BTreeSet<PathBuf> {
    let written = replacements
        .iter()
        .filter(|replacement| replacement.after.is_some());
    let folders = written.flat_map(|replacement| {
        replacement
            .file
            .ancestors()
            .skip(1)
            .take_while(|folder| !folder.exists())
    });
    folders.map(Into::into).collect()
}

/// Makes the replacements in their order, or else leaves every file and folder as it was.
pub fn commit(replacements: &[Replacement]) -> Result<()> {
    let folders = new_folders(replacements);
    replace_all(replacements).inspect_err(|_| remove_folders(&folders))
}

/// Removes `folders`, the deepest first. A folder that is not empty stays.
pub fn remove_folders(folders: &BTreeSet<PathBuf>) {
    folders
        .iter()
        .rev()
        .for_each(|folder| _ = fs::remove_dir(folder));
}

fn replace_all(replacements: &[Replacement]) -> Result<()> {
    // The old content is staged too, so that going back needs no space on a disk that may be full by then.
    let mut staged = Vec::new();
    for replacement in replacements {
        let stage = |content: &Option<Vec<u8>>| {
            let temporary = content
                .as_ref()
                .map(|content| replacement.stage(content))
                .transpose();
            temporary.map_err(|error| {
                refuse(
                    &replacement.file,
                    &format!("writing in its folder failed ({error})"),
                )
            })
        };
        staged.push((
            replacement,
            stage(&replacement.after)?,
            stage(&replacement.before)?,
        ));
    }
    let mut done = Vec::new();
    for (replacement, new, old) in staged {
        // A running Claude Code rewrites its own file often, and what it wrote must not be lost.
        let outcome = match fs::read(&replacement.file).ok() == replacement.before {
            true => install(new, &replacement.file).map_err(|error| error.to_string()),
            false => Err("another program changed it meanwhile".into()),
        };
        if let Err(cause) = outcome {
            return Err(roll_back(done, &replacement.file, &cause));
        }
        done.push((replacement.file.as_path(), old));
    }
    Ok(())
}

fn roll_back(done: Vec<(&Path, Option<TempPath>)>, failed: &Path, cause: &str) -> Error {
    let stuck = done
        .into_iter()
        .rev()
        .filter_map(|(file, old)| install(old, file).err().map(|_| file));
    let changed: Vec<_> = stuck.map(PathBuf::from).collect();
    if changed.is_empty() {
        return refuse(failed, cause);
    }
    SetupError::RollbackFailed {
        file: failed.into(),
        cause: cause.into(),
        changed,
    }
    .into()
}

fn install(mut temporary: Option<TempPath>, file: &Path) -> io::Result<()> {
    change_even_if_running(file, || match temporary.take() {
        Some(new) => new.persist(file).map_err(|failure| {
            temporary = Some(failure.path);
            failure.error
        }),
        None if file.try_exists()? => fs::remove_file(file),
        None => Ok(()),
    })
}

impl Replacement {
    /// A file beside this one that holds `content`, and is deleted unless it is installed.
    fn stage(&self, content: &[u8]) -> io::Result<TempPath> {
        let folder = self.file.parent().unwrap_or(&self.file);
        fs::create_dir_all(folder)?;
        let (temporary, ()) = stage(folder, self.mode, |temporary| {
            if let Ok(old) = fs::metadata(&self.file) {
                temporary.as_file().set_permissions(old.permissions())?;
            }
            temporary.as_file_mut().write_all(content)
        })?;
        Ok(temporary)
    }
}
