//! Making a settings file hold exactly the changes that a plan wants of it, and no former ones of ours.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Setup,
    document::{Document, child, key_path},
    hooks,
};

const SERVER_NAME: &str = "agent-mail";

pub struct Change {
    pub file: PathBuf,
    pub path: Vec<String>,
    pub edit: Edit,
}

impl Change {
    pub fn new(file: &Path, path: &[&str], edit: Edit) -> Self {
        Self {
            file: file.into(),
            path: key_path(path),
            edit,
        }
    }
}

/// Whatever an earlier run added is taken back when its edit is None, or is no longer in the plan.
pub enum Edit {
    /// The whole file is ours.
    File(String),
    /// Our MCP server, in place of any other of its name.
    Server(Value),
    /// One of our items in an event's list of hooks.
    Hook(Value),
    /// One of our entries in a list where the user may have put the same one.
    Entry(Option<Value>),
    /// A scalar that replaces the user's value, which comes back afterwards.
    Setting(Option<Value>),
    /// A scalar that is set only where the user has no value. For a key of our server, it follows `Server`.
    Suggestion(Option<Value>),
    /// A value that the file's format requires, so it stays for as long as the file holds anything else.
    Default(Value),
    /// Nothing is wanted here, but the file may hold what an earlier run added.
    Nothing,
}

/// What setup has added to a file, as far as the file itself cannot show that. Hooks and servers need no record,
/// because they name our executable.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Added {
    /// Keys that were not there, with the value that we started them with.
    keys: Vec<(Vec<String>, Value)>,
    entries: Vec<(Vec<String>, Value)>,
    settings: Vec<Replaced>,
    /// The user's own server of our name.
    displaced: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct Replaced {
    path: Vec<String>,
    ours: Value,
    theirs: Former,
}

/// An Option would not survive the record, where a former null and no former value would look alike.
#[derive(Serialize, Deserialize)]
enum Former {
    Absent,
    Value(Value),
}

impl Added {
    pub fn entries(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub fn merge(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.entries.extend(other.entries);
        self.settings.extend(other.settings);
        self.displaced = self.displaced.take().or(other.displaced);
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn is_container(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Our server's entry with whatever the user has added to it: keys, variables and variables' names.
fn keeping_additions(server: &Value, mut present: Value, keeps_command: bool) -> Value {
    for (key, value) in entries(server) {
        if keeps_command && (key == "command" || key == "args") {
            continue;
        }
        match (&mut present[key], value) {
            (Value::Object(variables), Value::Object(ours)) => {
                variables.retain(|name, _| {
                    name != crate::mailbox::location::VARIABLE || ours.contains_key(name)
                });
                variables.extend(ours.clone());
            }
            (Value::Array(names), Value::Array(ours)) if key == "env_vars" => {
                let missing: Vec<_> = ours
                    .iter()
                    .filter(|name| !names.contains(name))
                    .cloned()
                    .collect();
                names.extend(missing);
            }
            (other, _) => *other = value.clone(),
        }
    }
    present
}

/// The path and entry of each server of our name, under whichever key the runtime keeps its servers.
pub fn servers(document: &dyn Document) -> Vec<(Vec<String>, Value)> {
    let paths = document
        .keys(&[])
        .into_iter()
        .flatten()
        .map(|key| key_path(&[&key, SERVER_NAME]));
    paths
        .filter_map(|path| document.get(&path).map(|server| (path, server)))
        .collect()
}

pub struct Editor<'a> {
    pub setup: &'a Setup,
    pub runtime: &'a str,
    pub document: &'a mut dyn Document,
    pub added: &'a mut Added,
    /// Setup has not been here before, so all that the file holds is the user's work.
    pub is_first: bool,
    /// Another runtime uses this file through a link, and may need what this one does not.
    pub is_shared: bool,
}

impl Editor<'_> {
    /// With no changes, this takes out all of ours. The error is the key that has another shape.
    pub fn apply(&mut self, changes: &[&Change]) -> Result<(), String> {
        self.take_back_unwanted(changes);
        for Change { path, edit, .. } in changes {
            match edit {
                Edit::Server(server) => self.set_server(path, server)?,
                Edit::Hook(_) => {
                    let items = changes.iter().filter_map(|other| match &other.edit {
                        Edit::Hook(item) if other.path == *path => Some(item),
                        _ => None,
                    });
                    self.set_hooks(path, &items.collect::<Vec<_>>())?;
                }
                Edit::Entry(Some(entry)) if !self.document.items(path).contains(entry) => {
                    self.ensure(path, json!([]))?;
                    self.document.put(path, None, entry);
                    self.added
                        .entries
                        .retain(|(list, old)| list != path || old != entry);
                    self.added.entries.push((path.clone(), entry.clone()));
                }
                Edit::Setting(Some(value)) => self.set(path, value)?,
                Edit::Suggestion(Some(value)) if self.document.get(path).is_none() => {
                    self.set(path, value)?
                }
                Edit::Default(value) if self.document.get(path).is_none() => {
                    self.ensure(path, value.clone())?;
                }
                _ => {}
            }
        }
        self.remove_empty_keys();
        Ok(())
    }

    fn take_back_unwanted(&mut self, changes: &[&Change]) {
        let edits_at = |path: &[String]| -> Vec<&Edit> {
            changes
                .iter()
                .filter(|change| change.path == path)
                .map(|change| &change.edit)
                .collect()
        };
        let is_shared = self.is_shared;
        let is_unwanted = |path: &[String], ours: &Value| {
            let edits = edits_at(path);
            let wants = |edit: &&Edit| match edit {
                Edit::Entry(value) | Edit::Setting(value) | Edit::Suggestion(value) => {
                    value.as_ref() == Some(ours)
                }
                _ => false,
            };
            if edits.is_empty() {
                !is_shared
            } else {
                !edits.iter().any(wants)
            }
        };
        for (path, entry) in self
            .added
            .entries
            .extract_if(.., |(path, entry)| is_unwanted(path, entry))
        {
            if let Some(at) = self
                .document
                .items(&path)
                .iter()
                .position(|item| *item == entry)
            {
                self.document.remove(&child(&path, at));
            }
        }
        for setting in self
            .added
            .settings
            .extract_if(.., |setting| is_unwanted(&setting.path, &setting.ours))
        {
            // A value that the user has chosen since then stands.
            if self.document.get(&setting.path) == Some(setting.ours) {
                match (setting.theirs, setting.path.split_last()) {
                    (Former::Value(theirs), Some((key, parent))) => {
                        self.document.put(parent, Some(key), &theirs);
                    }
                    _ => self.document.remove(&setting.path),
                }
            }
        }
        for event in hooks::events(self.document)
            .iter()
            .filter(|event| edits_at(event).is_empty())
        {
            self.remove_hooks(event);
        }
        if changes.is_empty() && !is_shared {
            self.remove_server();
        }
    }

    /// Makes `path` exist, as `start` if it is new.
    pub fn ensure(&mut self, path: &[String], start: Value) -> Result<(), String> {
        if start.is_object() && self.document.keys(path).is_some() {
            return Ok(());
        }
        match (self.document.get(path), path.split_last()) {
            (Some(Value::Array(_)), _) if start.is_array() => Ok(()),
            (None, Some((key, parent))) => {
                self.ensure(parent, json!({}))?;
                self.document.put(parent, Some(key), &start);
                self.added.keys.retain(|(old, _)| old != path);
                self.added.keys.push((path.into(), start));
                Ok(())
            }
            (_, None) => Err("its top level".into()),
            _ => Err(format!("its '{}'", path.join("."))),
        }
    }

    /// Makes the object at `path` equal to `wanted` key by key, so that its comments stay.
    pub fn rewrite(&mut self, path: &[String], wanted: &Value) {
        let present = self.document.get(path).unwrap_or_default();
        for key in self
            .document
            .keys(path)
            .into_iter()
            .flatten()
            .filter(|key| wanted.get(key).is_none())
        {
            self.document.remove(&child(path, key));
        }
        for (key, value) in entries(wanted).filter(|(key, value)| present.get(key) != Some(value)) {
            self.document.put(path, Some(key), value);
        }
    }

    fn set(&mut self, path: &[String], value: &Value) -> Result<(), String> {
        let present = self.document.get(path);
        if present.as_ref().is_some_and(is_container) {
            return Err(format!("its '{}'", path.join(".")));
        }
        if let Some((key, parent)) = path
            .split_last()
            .filter(|_| present.as_ref() != Some(value))
        {
            self.ensure(parent, json!({}))?;
            self.document.put(parent, Some(key), value);
            self.added.settings.retain(|old| old.path != path);
            let theirs = present.map_or(Former::Absent, Former::Value);
            self.added.settings.push(Replaced {
                path: path.into(),
                ours: value.clone(),
                theirs,
            });
        }
        Ok(())
    }

    fn set_server(&mut self, path: &[String], server: &Value) -> Result<(), String> {
        let Some((name, parent)) = path.split_last() else {
            return Ok(());
        };
        self.ensure(parent, json!({}))?;
        let Some(present) = self.document.get(path) else {
            self.document.put(parent, Some(name), server);
            return Ok(());
        };
        self.ensure(path, json!({}))?;
        let call = self.setup.server_call(&present);
        if call.is_none() || self.is_first {
            self.added.displaced = Some(present.clone());
        }
        if call.is_none() {
            self.rewrite(path, server);
        } else {
            let keeps_command = self
                .setup
                .is_equivalent(call, self.setup.server_call(server));
            self.rewrite(path, &keeping_additions(server, present, keeps_command));
        }
        Ok(())
    }

    fn remove_server(&mut self) {
        for (path, server) in servers(self.document) {
            if self.setup.server_call(&server).is_some() {
                match self.added.displaced.take() {
                    Some(theirs) => self.rewrite(&path, &theirs),
                    None => self.document.remove(&path),
                }
            }
        }
    }

    /// Removes the keys that we created and that hold nothing now, innermost first and defaults last.
    fn remove_empty_keys(&mut self) {
        self.added
            .keys
            .sort_by_key(|(path, start)| (is_container(start), path.len()));
        for (path, start) in self.added.keys.iter().rev() {
            let is_alone = || self.document.keys(&[]).is_some_and(|keys| keys.len() == 1);
            if self.document.get(path).as_ref() == Some(start)
                && (is_container(start) || is_alone())
            {
                self.document.remove(path);
            }
        }
        self.added
            .keys
            .retain(|(path, _)| self.document.get(path).is_some());
    }
}
