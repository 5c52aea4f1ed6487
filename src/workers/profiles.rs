//! Profiles: one for each runtime that can be a worker, and those that the person adds in `workers.toml`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use toml_edit::{Document, Item};

use super::{environment::find_program, error::WorkerError};
use crate::{
    mail::{
        error::Result,
        text::{clip, nearest},
    },
    mailbox::upkeep::doctor::{Finding, Severity},
    platform::user_folders,
    process::text::decode,
    runtimes::{ALL, Runtime, setup::Setup},
};

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_NAME: usize = 64;
const KEYS: [&str; 3] = ["runtime", "args", "fallback"];

#[derive(Clone)]
pub struct Profile {
    pub name: String,
    pub runtime: &'static dyn Runtime,
    /// These come on top of the runtime's built-in flags.
    pub args: Vec<String>,
    pub fallback: Option<String>,
}

impl Profile {
    pub fn program(&self) -> Result<PathBuf> {
        let runtime = self.runtime.name();
        let profile = self.name.clone();
        find_program(runtime).ok_or(WorkerError::NoRuntime { profile, runtime }.into())
    }

    /// Refuses a profile with which no worker could start. Gives warnings of what would hamper one.
    pub fn check(&self, setup: &Setup, mailbox: &Path) -> Result<Vec<String>> {
        self.program()?;
        setup.check_for_worker(self.runtime, mailbox)
    }
}

pub struct Profiles(BTreeMap<String, Profile>);

fn file() -> PathBuf {
    user_folders::config().join("agent-mail/workers.toml")
}

fn runtimes() -> impl Iterator<Item = &'static dyn Runtime> {
    ALL.into_iter()
        .filter(|runtime| runtime.launcher().is_some())
}

/// The text of a file that a person has saved, or an empty one if there is none.
pub fn read_saved(file: &Path) -> Result<String> {
    let read = || match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Ok(found) if !found.is_file() => Err("is not a regular file. Make it one.".into()),
        Ok(found) if found.len() > MAX_FILE_BYTES => Err(format!(
            "has {} bytes; the limit is {MAX_FILE_BYTES}. Shorten it.",
            found.len()
        )),
        _ => {
            let mut bytes = Vec::new();
            File::open(file)
                .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
                .map_err(|error| format!("cannot be read: {error}."))?;
            decode(&bytes).map_err(|error| error.to_string())
        }
    };
    read().map_err(|fault| faulty(file, fault).into())
}

/// What `doctor` has to say of `workers.toml`.
pub fn audit() -> Option<Finding> {
    let problem = Profiles::load().err()?.to_string();
    Some(Severity::Error.finding(
        "workers",
        problem,
        "Correct that file. Until then, spawn is refused.",
    ))
}

fn faulty(file: &Path, fault: String) -> WorkerError {
    let file = file.display().to_string();
    WorkerError::FaultyFile { file, fault }
}

impl Profiles {
    pub fn load() -> Result<Self> {
        let file = file();
        Ok(Self::parse(&read_saved(&file)?).map_err(|fault| faulty(&file, fault))?)
    }

    /// The error continues a sentence that starts with the file's name.
    fn parse(text: &str) -> Result<Self, String> {
        let document = Document::parse(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|byte| *byte == b'\n');
            format!(
                "is not TOML at line {}: {}. Correct it.",
                line.count() + 1,
                error.message().trim().replace('\n', ", ")
            )
        })?;
        let mut profiles = BTreeMap::from_iter(runtimes().map(|runtime| {
            let built_in = Profile {
                name: runtime.name().into(),
                runtime,
                args: Vec::new(),
                fallback: None,
            };
            (built_in.name.clone(), built_in)
        }));
        for (key, item) in document.iter() {
            let Some(table) = item.as_table_like().filter(|_| key == "profiles") else {
                return Err(format!(
                    "has '{}' at its top, where only tables such as [profiles.NAME] belong.",
                    clip(key)
                ));
            };
            for (name, item) in table.iter() {
                let profile = parse_profile(name, item).map_err(|fault| {
                    format!("has a fault in [profiles.{}]: {fault}", clip(name))
                })?;
                profiles.insert(name.into(), profile);
            }
        }
        for (name, profile) in &profiles {
            let mut others = profiles.keys().filter(|other| *other != name);
            if let Some(fallback) = &profile.fallback
                && !others.clone().any(|other| other == fallback)
            {
                return Err(format!(
                    "has a fault in [profiles.{name}]: its fallback '{}' is no other profile. Use one of {}.",
                    clip(fallback),
                    Vec::from_iter(others.by_ref().map(String::as_str)).join(", ")
                ));
            }
        }
        Ok(Self(profiles))
    }

    pub fn get(&self, name: &str) -> Result<&Profile> {
        self.0.get(name).ok_or_else(|| {
            WorkerError::UnknownProfile {
                name: name.into(),
                known: self.0.keys().cloned().collect(),
                file: file().display().to_string(),
            }
            .into()
        })
    }

    /// The profile of the only runtime that is set up.
    pub fn default(&self, setup: &Setup) -> Result<&Profile> {
        let mut set_up = Vec::new();
        for runtime in runtimes() {
            set_up.extend(setup.is_installed_for(runtime)?.then(|| runtime.name()));
        }
        let is_usable = |profile: &&Profile| set_up.contains(&profile.runtime.name());
        match set_up[..] {
            [] => Err(WorkerError::NothingSetUp(runtimes().map(Runtime::name).collect()).into()),
            [only] => self.get(only),
            _ => {
                let usable = self.0.values().filter(is_usable);
                let names = usable.map(|profile| profile.name.clone());
                Err(WorkerError::ProfileNeeded(names.collect()).into())
            }
        }
    }
}

/// A profile that has a runtime's name adds to that runtime's built-in one.
fn parse_profile(name: &str, item: &Item) -> Result<Profile, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if name.len() > MAX_NAME
        || !name.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !name.bytes().all(is_allowed)
    {
        return Err(format!(
            "a name is up to {MAX_NAME} letters, digits, hyphens, dots and underscores. Rename it."
        ));
    }
    let table = item.as_table_like();
    let table = table.ok_or("it must be a table, with runtime, args and fallback.")?;
    if let Some((key, _)) = table.iter().find(|(key, _)| !KEYS.contains(key)) {
        let meant = nearest(&key.to_lowercase(), KEYS);
        return Err(format!(
            "'{}' is no key of a profile. Use {}.",
            clip(key),
            meant.unwrap_or("runtime, args or fallback")
        ));
    }
    let text = |key: &str| match table.get(key).map(Item::as_str) {
        Some(None) => Err(format!("{key} must be text, such as \"claude\".")),
        value => Ok(value.flatten()),
    };
    let given = text("runtime")?;
    let known = Vec::from_iter(runtimes().map(Runtime::name));
    let runtime =
        runtimes().find(|runtime| runtime.name().eq_ignore_ascii_case(given.unwrap_or(name)));
    let runtime = runtime.ok_or_else(|| match given {
        Some(given) => format!(
            "the runtime '{}' cannot be a worker. Use one of {}.",
            clip(given),
            known.join(", ")
        ),
        None => format!("it has no runtime. Give one of {}.", known.join(", ")),
    })?;
    if known.contains(&name) && runtime.name() != name {
        return Err(format!(
            "it has the name of one runtime and runs another, {}. Rename it.",
            runtime.name()
        ));
    }
    let words = |item: &Item| -> Option<Vec<String>> {
        let words = item.as_array()?.iter().map(|word| word.as_str());
        words
            .map(|word| word.filter(|word| !word.contains('\0')).map(Into::into))
            .collect()
    };
    let args = table.get("args").map_or(Some(Vec::new()), words);
    Ok(Profile {
        name: name.into(),
        runtime,
        args: args
            .ok_or("args must be a list of words with no NUL, such as [\"--model\", \"NAME\"].")?,
        fallback: text("fallback")?.map(Into::into),
    })
}
