//! The settings files that a run touches: read once, changed in memory, then written atomically.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    change::{Added, Change, Document, Edit, Editor},
    json::Json,
    toml::Toml,
};
use crate::mail::error::{Error, Result};

/// Stands in each file that is wholly ours.
const MARK: &str = "Written by `agent-mail setup`";
const BOM: &str = "\u{FEFF}";

/// Kept in our data folder between runs.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    files: BTreeMap<PathBuf, FileRecord>,
    /// The folders that we created.
    folders: BTreeSet<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct FileRecord {
    /// The runtimes that use it.
    owners: BTreeSet<String>,
    created: bool,
    added: Added,
}

pub struct Files {
    record_file: PathBuf,
    record: Record,
    /// New content, or None to delete.
    pending: BTreeMap<PathBuf, Option<String>>,
}

fn refuse(file: &Path, cause: &str) -> Error {
    Error::Invalid(format!(
        "Cannot change {}: {cause}. Correct that and run setup again; nothing was changed.",
        file.display()
    ))
}

fn read(file: &Path) -> Result<Option<String>> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(refuse(file, &error.to_string())),
        Ok(bytes) if matches!(bytes[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) => {
            Err(refuse(file, "it is UTF-16, not UTF-8"))
        }
        Ok(bytes) => String::from_utf8(bytes).map(Some).map_err(|_| refuse(file, "it is not UTF-8")),
    }
}

impl Files {
    pub fn load(record_file: PathBuf) -> Result<Self> {
        let record = read(&record_file)?.map(|text| serde_json::from_str(&text)).transpose();
        let record = record
            .map_err(|error| refuse(&record_file, &format!("it is damaged ({error}), and can be deleted")))?;
        Ok(Self { record_file, record: record.unwrap_or_default(), pending: BTreeMap::new() })
    }

    /// A file that was set up for `owner` and is still there, other than those in `except`.
    pub fn first_of(&self, owner: &str, except: &BTreeSet<PathBuf>) -> Option<PathBuf> {
        let mut owned = self.record.files.iter().filter(|(_, record)| record.owners.contains(owner));
        owned.find(|(file, _)| file.exists() && !except.contains(*file)).map(|(file, _)| file.clone())
    }

    /// Makes or takes back `changes` in memory, and gives the files that differ for it.
    pub fn apply(
        &mut self,
        owner: &str,
        changes: &[Change],
        executable: &Path,
        remove: bool,
    ) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for changes in changes.chunk_by(|one, other| one.file == other.file) {
            let file = &changes[0].file;
            let before = self.pending.get(file).cloned().map_or_else(|| read(file), Ok)?;
            let mut record = self.record.files.remove(file).unwrap_or_default();
            record.created = (record.created || before.is_none()) && !file.is_symlink();
            record.owners.retain(|other| other != owner);
            let after = match (&changes[0].edit, &before) {
                (Edit::File(_), Some(theirs)) if !theirs.contains(MARK) && remove => before.clone(),
                (Edit::File(_), Some(theirs)) if !theirs.contains(MARK) => {
                    return Err(refuse(file, "setup did not write it; move it away"));
                }
                (Edit::File(_), _) if remove => before.clone().filter(|_| !record.owners.is_empty()),
                (Edit::File(text), _) => Some(text.clone()),
                (_, None) if remove => None,
                _ => edited(before.as_deref().unwrap_or_default(), changes, &mut record, executable, remove)
                    .map_err(|cause| refuse(file, &cause))?,
            };
            record.owners.extend((!remove).then(|| owner.into()));
            if !record.owners.is_empty() {
                self.record.files.insert(file.clone(), record);
            }
            if after != before {
                changed.push(file.to_string_lossy().into());
                self.pending.insert(file.clone(), after);
            }
        }
        Ok(changed)
    }

    pub fn save(mut self, executable: &Path) -> Result<()> {
        let failed = |file: &Path, error: io::Error| {
            Error::Invalid(format!("Cannot remove {}: {error}.", file.display()))
        };
        let written =
            std::mem::take(&mut self.pending).into_iter().try_for_each(|(file, content)| match content {
                Some(text) => self.write(&file, text.as_bytes(), 0o600),
                None => fs::remove_file(&file).map_err(|error| failed(&file, error)),
            });
        if self.record.files.is_empty() && written.is_ok() {
            let _ = fs::remove_file(&self.record_file);
            // A copy older than the record may serve runtimes that the record does not know of.
            if executable.parent().is_some_and(|folder| self.record.folders.contains(folder)) {
                let _ = fs::remove_file(executable);
            }
        }
        // Deepest first. One that is not empty stays.
        let folders = std::mem::take(&mut self.record.folders).into_iter().rev();
        self.record.folders =
            folders.filter(|folder| fs::remove_dir(folder).is_err() && folder.exists()).collect();
        let record =
            serde_json::to_string_pretty(&self.record).map_err(|error| Error::Invalid(error.to_string()))?;
        if !self.record.files.is_empty() && read(&self.record_file)?.as_ref() != Some(&record) {
            self.write(&self.record_file.clone(), record.as_bytes(), 0o600)?;
        }
        written
    }

    /// Replaces the file that `file` is or links to, keeping its permissions. A new one gets `mode`.
    pub fn write(&mut self, file: &Path, content: &[u8], mode: u32) -> Result<()> {
        let new_folders = file.ancestors().skip(1).take_while(|folder| !folder.exists());
        self.record.folders.extend(new_folders.map(PathBuf::from));
        let dangling =
            |_| fs::read_link(file).map_or(file.into(), |target| file.with_file_name("").join(target));
        let real = dunce::canonicalize(file).unwrap_or_else(dangling);
        let draft = real.with_extension(format!("agent-mail-{}", std::process::id()));
        replace(&real, &draft, content, mode).map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::Invalid(format!(
                "Cannot write {}: {error}. Correct that and run setup again to finish.",
                file.display()
            ))
        })
    }
}

fn replace(file: &Path, draft: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    #[cfg(not(unix))]
    let _ = mode;
    let mut new = options.write(true).create_new(true).open(draft)?;
    if let Ok(old) = fs::metadata(file) {
        new.set_permissions(old.permissions())?;
    }
    io::Write::write_all(&mut new, content)?;
    new.sync_all()?;
    drop(new);
    fs::rename(draft, file)
}

fn parse(file: &Path, text: &str) -> Result<Box<dyn Document>, String> {
    let plain = text.trim_start_matches(BOM).replace("\r\n", "\n");
    let is_toml = file.extension().is_some_and(|ending| ending == "toml");
    Ok(if is_toml { Box::new(Toml::parse(&plain)?) } else { Box::new(Json::parse(&plain)?) })
}

/// Fails, with the cause, only for a file that mentions us and cannot be parsed.
pub fn value_at(file: &Path, path: &[String]) -> Result<Option<serde_json::Value>, String> {
    let text = read(file).ok().flatten().filter(|text| text.contains("agent-mail"));
    text.map_or(Ok(None), |text| Ok(parse(file, &text)?.get(path)))
}

/// The file's new text, with its byte-order mark and line ends as they were. None if it should go.
fn edited(
    text: &str,
    changes: &[Change],
    record: &mut FileRecord,
    executable: &Path,
    remove: bool,
) -> Result<Option<String>, String> {
    let mut document = parse(&changes[0].file, text)?;
    let untouched = document.text();
    let mut editor = Editor { document: &mut *document, added: &mut record.added, executable };
    for Change { path, edit, .. } in changes {
        match remove {
            true => editor.remove(path, edit),
            false => editor
                .add(path, edit)
                .map_err(|key| format!("{key} is not of the type that the runtime expects"))?,
        }
    }
    if remove {
        editor.remove_keys();
    }
    let new = document.text();
    let is_empty = matches!(new.split_whitespace().collect::<String>().as_str(), "" | "{}");
    Ok(match (is_empty && record.created, new == untouched) {
        (true, _) => None,
        (_, true) => Some(text.into()),
        _ => {
            let new = if text.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
            Some(if text.starts_with(BOM) { BOM.to_owned() + &new } else { new })
        }
    })
}
