//! The files that a run touches: read once, changed in memory, then written together.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use super::{
    Setup,
    change::{Change, Edit},
    commit::{self, Replacement, refuse},
    document,
    error::SetupError,
    links::resolve,
    record::Record,
    settings_file::SettingsFile,
};
use crate::mail::error::Result;

/// Each file that is wholly ours contains this text.
const MARK: &str = "Written by `agent-mail setup`";

/// The text of a file, or None if there is no file.
type Text = Option<String>;

pub struct Files<'a> {
    setup: &'a Setup,
    pub record: Record,
    record_text: Text,
    /// Each file's text on disk and its new text, by its path with links followed.
    texts: BTreeMap<PathBuf, (Text, Text)>,
}

fn read(file: &Path) -> Result<Text> {
    document::read(file).map_err(|cause| refuse(file, &cause))
}

fn replacement(file: PathBuf, before: Text, after: Text) -> Replacement {
    Replacement {
        file,
        before: before.map(Into::into),
        after: after.map(Into::into),
        mode: 0o600,
    }
}

impl<'a> Files<'a> {
    pub fn load(setup: &'a Setup) -> Result<Self> {
        let record_text = read(&setup.record_file())?;
        let record = record_text
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .map_err(|error| {
                refuse(
                    &setup.record_file(),
                    &format!("it is damaged ({error}), and can be deleted"),
                )
            })?;
        Ok(Self {
            setup,
            record: record.unwrap_or_default(),
            record_text,
            texts: BTreeMap::new(),
        })
    }

    /// Makes or takes back `changes` in memory, and gives the files that differ for it.
    pub fn apply(&mut self, owner: &str, changes: &[Change], remove: bool) -> Result<Vec<String>> {
        let wanted = changes
            .iter()
            .filter(|change| !remove && !matches!(change.edit, Edit::Nothing));
        let former = self.former_files(owner, changes);
        let mut changed = Vec::new();
        let mut seen = BTreeSet::new();
        for file in wanted
            .clone()
            .chain(changes)
            .map(|change| &change.file)
            .chain(&former)
        {
            let real = resolve(file);
            let wanted: Vec<_> = wanted
                .clone()
                .filter(|change| resolve(&change.file) == real)
                .collect();
            if seen.insert(real.clone()) && self.apply_to(file, real, owner, &wanted)? {
                changed.push(file.to_string_lossy().into());
            }
        }
        Ok(changed)
    }

    /// A warning if `grant` will be in its file after the changes so far.
    pub fn leftover_grant_warning(&self, owner: &str, grant: &Change) -> Option<String> {
        let (_, text) = self.texts.get(&resolve(&grant.file))?;
        let document = document::parse(&grant.file, text.as_ref()?).ok()?;
        let (Edit::Entry(Some(value)) | Edit::Suggestion(Some(value))) = &grant.edit else {
            return None;
        };
        self.setup.has_grant(&*document, owner, grant).then(|| {
            format!(
                "{} still has {value} in {}, which setup has no record of adding. It is in force until you take it out.",
                grant.file.display(),
                grant.path.join(".")
            )
        })
    }

    /// The files that earlier runs changed beside those of `changes`. A file in any other folder belongs
    /// to another repository or profile. So may the neighbours of a hidden file such as `.mcp.json`, which
    /// stands in a folder that is not the runtime's own.
    fn former_files(&self, owner: &str, changes: &[Change]) -> Vec<PathBuf> {
        let own_folder = |file: &Path| {
            let is_hidden = file.file_name()?.to_string_lossy().starts_with('.');
            file.parent().filter(|_| !is_hidden).map(resolve)
        };
        let folders: BTreeSet<_> = changes
            .iter()
            .filter_map(|change| own_folder(&change.file))
            .collect();
        let files = self.record.files_of(owner);
        files
            .filter(|file| own_folder(file).is_some_and(|folder| folders.contains(&folder)))
            .cloned()
            .collect()
    }

    fn apply_to(
        &mut self,
        file: &Path,
        real: PathBuf,
        owner: &str,
        wanted: &[&Change],
    ) -> Result<bool> {
        let (on_disk, before) = match self.texts.remove(&real) {
            Some(texts) => texts,
            None => read(file).map(|text| (text.clone(), text))?,
        };
        let history = self.record.check_out(&real, owner);
        let is_recorded = history.is_some();
        let is_shared = self.record.has_owner(&real);
        let mut history = history.unwrap_or_default();
        if before.is_none() {
            history.created = true;
            history.created_at = Some(real.clone());
        }
        let after = match (wanted.first().map(|change| &change.edit), &before) {
            (None, None) => None,
            (Some(Edit::File(_)), Some(theirs)) if !theirs.contains(MARK) => {
                return Err(refuse(file, "setup did not write it; move it away"));
            }
            (Some(Edit::File(text)), _) => Some(text.clone()),
            (None, Some(text)) if !document::is_settings(file) => {
                before.clone().filter(|_| is_shared || !text.contains(MARK))
            }
            _ => {
                let settings = SettingsFile {
                    setup: self.setup,
                    owner,
                    file,
                    is_recorded,
                    is_shared,
                };
                let text = before.as_deref().unwrap_or_default();
                settings
                    .edited(text, wanted, &mut history)
                    .map_err(|cause| refuse(file, &cause))?
            }
        };
        if !wanted.is_empty() {
            self.record.add_owner(file, owner);
        }
        self.record.check_in(&real, history);
        let differs = after != before;
        self.texts.insert(real, (on_disk, after));
        Ok(differs)
    }

    /// Works out all that must be written, with the executable's copy and the record, and refuses it if
    /// any file is read-only.
    pub fn prepare(mut self, remove: bool) -> Result<Prepared> {
        let texts = std::mem::take(&mut self.texts)
            .into_iter()
            .filter(|(_, (before, after))| before != after);
        let mut replacements: Vec<_> = texts
            .map(|(file, (before, after))| replacement(file, before, after))
            .collect();
        self.record.folders = self
            .record
            .folders
            .iter()
            .map(|folder| resolve(folder))
            .collect();
        replacements.extend(self.executable(remove)?);
        let is_needed = !self.record.files.is_empty();
        let record_file = resolve(&self.setup.record_file());
        // The record's text depends on the folders, and they depend only on whether there will be a record.
        replacements.push(replacement(
            record_file,
            self.record_text.take(),
            is_needed.then(String::new),
        ));
        self.record
            .folders
            .extend(commit::new_folders(&replacements));
        let emptied = emptied(&self.record.folders, &replacements);
        self.record
            .folders
            .retain(|folder| !emptied.contains(folder));
        if let Some(text) = replacements
            .last_mut()
            .and_then(|record| record.after.as_mut())
        {
            *text = serde_json::to_vec_pretty(&self.record)
                .map_err(SetupError::RecordNotSerializable)?;
        }
        replacements.retain(|replacement| replacement.before != replacement.after);
        // Even if the process is killed, no settings name a missing executable or lack their record.
        if !remove {
            replacements.reverse();
        }
        replacements
            .iter()
            .try_for_each(|replacement| commit::check_writable(&replacement.file))?;
        Ok(Prepared {
            replacements,
            emptied,
        })
    }

    /// Installs or removes our copy of the executable. Settings cannot name the file that is running, which may be
    /// in npx's cache.
    fn executable(&self, remove: bool) -> Result<Option<Replacement>> {
        let file = resolve(&self.setup.executable);
        // A copy older than the record may serve runtimes that the record does not know of.
        let is_recorded = file
            .parent()
            .is_some_and(|folder| self.record.folders.contains(folder));
        if remove && !(is_recorded && self.record.files.is_empty()) {
            return Ok(None);
        }
        let after = (!remove)
            .then(|| env::current_exe().and_then(fs::read))
            .transpose();
        let after = after.map_err(SetupError::OwnExecutableUnreadable)?;
        Ok(Some(Replacement {
            before: fs::read(&file).ok(),
            after,
            file,
            mode: 0o755,
        }))
    }
}

/// Those of `folders` that will hold nothing after `replacements`.
fn emptied(folders: &BTreeSet<PathBuf>, replacements: &[Replacement]) -> BTreeSet<PathBuf> {
    let mut emptied = BTreeSet::new();
    for folder in folders.iter().rev() {
        let is_going = |path: PathBuf| {
            emptied.contains(&path)
                || replacements
                    .iter()
                    .any(|replacement| replacement.file == path && replacement.after.is_none())
        };
        if fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .all(|entry| is_going(entry.path()))
            && !replacements.iter().any(|replacement| {
                replacement.after.is_some() && replacement.file.starts_with(folder)
            })
        {
            emptied.insert(folder.clone());
        }
    }
    emptied
}

pub struct Prepared {
    replacements: Vec<Replacement>,
    emptied: BTreeSet<PathBuf>,
}

impl Prepared {
    pub fn commit(self) -> Result<()> {
        commit::commit(&self.replacements).map(|()| commit::remove_folders(&self.emptied))
    }
}
