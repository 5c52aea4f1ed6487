//! What setup remembers between runs, in `setup.json`. Every version must read what earlier ones wrote.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{change::Added, links::resolve, undo::Undo};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Each file by the name that its runtime knows. Links can make several names one file.
    pub files: BTreeMap<PathBuf, FileRecord>,
    /// The folders that we created.
    pub folders: BTreeSet<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileRecord {
    /// The runtimes that use the file.
    owners: BTreeSet<String>,
    #[serde(flatten)]
    history: History,
}

/// What setup has done to one file. It is kept under one of the file's names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub created: bool,
    /// Where the file was created, with links followed.
    pub created_at: Option<PathBuf>,
    pub added: Added,
    pub undo: Option<Undo>,
}

impl Record {
    /// The names of the files that were set up for `owner`.
    pub fn files_of(&self, owner: &str) -> impl Iterator<Item = &PathBuf> {
        self.files
            .iter()
            .filter(move |(_, name)| name.owners.contains(owner))
            .map(|(file, _)| file)
    }

    pub fn is_owner(&self, owner: &str, file: &Path) -> bool {
        self.files_of(owner)
            .any(|owned| resolve(owned) == resolve(file))
    }

    /// The entries that setup put in the lists of `file`.
    pub fn entries_in(&self, file: &Path) -> impl Iterator<Item = &Value> {
        let real = resolve(file);
        let names = self
            .files
            .iter()
            .filter(move |(name, _)| resolve(name) == real);
        names.flat_map(|(_, name)| name.history.added.entries())
    }

    /// The real paths of the folders that were opened to a sandbox. No other entry of ours is an absolute path.
    pub fn opened_folders(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self
            .files
            .values()
            .flat_map(|name| name.history.added.entries());
        entries
            .filter_map(|entry| entry.as_str().map(Path::new))
            .filter(|path| path.is_absolute())
            .map(resolve)
    }

    fn names_of(&mut self, real: &Path) -> impl Iterator<Item = &mut FileRecord> {
        self.files
            .iter_mut()
            .filter(move |(file, _)| resolve(file) == real)
            .map(|(_, name)| name)
    }

    /// Takes `owner` off the file at `real`, and takes out the file's history if it has one.
    pub fn check_out(&mut self, real: &Path, owner: &str) -> Option<History> {
        let histories = self.names_of(real).map(|name| {
            name.owners.remove(owner);
            std::mem::take(&mut name.history)
        });
        let history = histories.reduce(|mut all, other| {
            all.created |= other.created;
            all.created_at = all.created_at.or(other.created_at);
            all.added.merge(other.added);
            all.undo = all.undo.or(other.undo);
            all
        });
        self.files.retain(|_, name| !name.owners.is_empty());
        history
    }

    pub fn has_owner(&mut self, real: &Path) -> bool {
        self.names_of(real).next().is_some()
    }

    pub fn add_owner(&mut self, file: &Path, owner: &str) {
        self.files
            .entry(file.into())
            .or_default()
            .owners
            .insert(owner.into());
    }

    /// The history of a file that has no owner left is forgotten.
    pub fn check_in(&mut self, real: &Path, history: History) {
        if let Some(name) = self.names_of(real).next() {
            name.history = history;
        }
    }
}
