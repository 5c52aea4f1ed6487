//! Finding the settings with which a user or an administrator has turned a runtime's hooks off.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Setup,
    document::{key_path, read_settings},
    links::resolve,
};
use crate::runtimes::identity::work_tree;

/// Why a runtime will not run our hooks.
#[derive(PartialEq)]
pub struct HooksOff {
    pub cause: String,
    pub fix: String,
}

impl HooksOff {
    pub fn problem(&self, runtime: &str) -> String {
        format!(
            "The hooks will not run in {runtime}, so it will not be told of mail: {}.",
            self.cause
        )
    }

    pub fn by_variable(name: &str) -> Option<Self> {
        let value = env::var(name).ok()?;
        ["1", "true", "yes", "on"]
            .contains(&value.to_lowercase().as_str())
            .then(|| Self {
                cause: format!("{name}={value} is in the environment"),
                fix: format!("Unset {name}."),
            })
    }

    fn by_setting(file: &Path, key: &str, value: &Value, is_managed: bool) -> Self {
        let who = if is_managed {
            "Ask your administrator to take"
        } else {
            "Take"
        };
        Self {
            cause: format!("{} sets {key} to {value}", file.display()),
            fix: format!("{who} {key} out of that file."),
        }
    }
}

/// A runtime's settings files. An earlier one overrides a later one.
pub struct SettingsLayers {
    pub managed: Vec<PathBuf>,
    /// Those of the repository that setup or doctor runs in.
    pub project: Vec<PathBuf>,
    pub user: Vec<PathBuf>,
}

/// The first of `files` that has one of `keys`, which are dotted names of one setting.
fn first_setting<'a>(
    mut files: impl Iterator<Item = &'a PathBuf>,
    keys: &[&'a str],
) -> Option<(&'a PathBuf, &'a str, Value)> {
    files.find_map(|file| {
        let document = read_settings(file)?;
        let value = |key: &str| document.get(&key_path(&key.split('.').collect::<Vec<_>>()));
        keys.iter().find_map(|key| Some((file, *key, value(key)?)))
    })
}

impl SettingsLayers {
    /// Finds the files in which the setting has the value `off`: the one that decides for this repository and, in
    /// the user's set-up, the one that decides for all others.
    pub fn turned_off(&self, setup: &Setup, keys: &[&str], off: bool) -> Vec<HooksOff> {
        let here = first_setting(
            self.managed.iter().chain(&self.project).chain(&self.user),
            keys,
        );
        let elsewhere = first_setting(self.managed.iter().chain(&self.user), keys);
        let mut found: Vec<_> = here
            .into_iter()
            .chain(elsewhere.filter(|_| setup.project.is_none()))
            .collect();
        found.dedup_by_key(|(file, ..)| resolve(file));
        found.retain(|(.., value)| *value == off);
        let is_managed = |file| self.managed.contains(file);
        found
            .iter()
            .map(|(file, key, value)| HooksOff::by_setting(file, key, value, is_managed(file)))
            .collect()
    }

    /// The value of `key` in this repository, and the file that gives it.
    pub fn in_force<'a>(&'a self, key: &'a str) -> Option<(&'a PathBuf, Value)> {
        let files = self.managed.iter().chain(&self.project).chain(&self.user);
        first_setting(files, &[key]).map(|(file, _, value)| (file, value))
    }

    /// A setting that only an administrator can make.
    pub fn policy(&self, key: &str, forbids_hooks: impl Fn(&Value) -> bool) -> Option<HooksOff> {
        let (file, key, value) = first_setting(self.managed.iter(), &[key])?;
        forbids_hooks(&value).then(|| HooksOff::by_setting(file, key, &value, true))
    }
}

pub fn system_folder(linux: &str, macos: &str, windows: &str) -> PathBuf {
    match env::consts::OS {
        "macos" => macos.into(),
        "windows" => windows.into(),
        _ => linux.into(),
    }
}

pub fn current_work_tree() -> PathBuf {
    work_tree(".".as_ref())
}
