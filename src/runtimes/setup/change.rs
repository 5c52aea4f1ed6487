//! One change to a settings file, and how to take exactly that change back.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cli::invocation::path_word;

pub struct Change {
    pub file: PathBuf,
    pub path: Vec<String>,
    pub edit: Edit,
}

pub enum Edit {
    /// The whole file is ours.
    File(String),
    /// Our MCP server, in place of any other of its name.
    Server(Value),
    /// Our item in an event's list of hooks.
    Hook(Value),
    /// Our entry, if any, in a list where the user may have put the same one.
    Entry(Option<Value>),
    /// A value that is needed unless there is one.
    Default(Value),
}

/// A settings file whose comments and layout survive edits. In a path, digits index a list.
pub trait Document {
    fn get(&self, path: &[String]) -> Option<Value>;
    /// Sets a key of an existing object, or appends to an existing list if `key` is None.
    fn put(&mut self, parent: &[String], key: Option<&str>, value: &Value);
    fn remove(&mut self, path: &[String]);
    fn text(&self) -> String;
}

/// What cannot be told afterwards from the file itself. Hooks and servers can: they name our executable.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Added {
    /// Keys that were not there, outermost first, with the value that we started them with.
    keys: Vec<(Vec<String>, Value)>,
    entries: Vec<(Vec<String>, Value)>,
    /// The user's own server of our name.
    displaced: Option<Value>,
}

fn child(path: &[String], key: impl ToString) -> Vec<String> {
    [path, &[key.to_string()]].concat()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Our server's entry with whatever the user has added to it: keys, variables and variables' names.
fn keeping_additions(server: &Value, mut present: Value) -> Value {
    for (key, value) in entries(server) {
        match (&mut present[key], value) {
            (Value::Object(variables), Value::Object(ours)) => {
                variables
                    .retain(|name, _| name != crate::mailbox::location::VARIABLE || ours.contains_key(name));
                variables.extend(ours.clone());
            }
            (Value::Array(_), _) if key == "env_vars" => {}
            (other, _) => *other = value.clone(),
        }
    }
    present
}

pub struct Editor<'a> {
    pub document: &'a mut dyn Document,
    pub added: &'a mut Added,
    pub executable: &'a Path,
}

impl Editor<'_> {
    fn is_ours(&self, item: &Value) -> bool {
        let command = item["command"].as_str().or(item["command"][0].as_str()).unwrap_or_default();
        command == self.executable.as_os_str()
            || command.starts_with(&format!("{} hook ", path_word(self.executable)))
    }

    fn items(&self, path: &[String]) -> Vec<Value> {
        self.document.get(path).and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default()
    }

    /// Makes `path` exist, as `start` if it is new. The error is the key that has another shape.
    fn ensure(&mut self, path: &[String], start: Value) -> Result<(), String> {
        match (self.document.get(path), path.split_last()) {
            (Some(found), _) if std::mem::discriminant(&found) == std::mem::discriminant(&start) => Ok(()),
            (None, Some((key, parent))) => {
                self.ensure(parent, json!({}))?;
                self.document.put(parent, Some(key), &start);
                self.added.keys.push((path.into(), start));
                Ok(())
            }
            _ => Err(if path.is_empty() {
                "its top level".into()
            } else {
                format!("its '{}'", path.join("."))
            }),
        }
    }

    /// Makes the object at `path` equal to `wanted` key by key, so that its comments stay.
    fn rewrite(&mut self, path: &[String], wanted: &Value) {
        let present = self.document.get(path).unwrap_or_default();
        for (key, _) in entries(&present).filter(|(key, _)| wanted.get(key).is_none()) {
            self.document.remove(&child(path, key));
        }
        for (key, value) in entries(wanted).filter(|(key, value)| present.get(key) != Some(value)) {
            self.document.put(path, Some(key), value);
        }
    }

    pub fn add(&mut self, path: &[String], edit: &Edit) -> Result<(), String> {
        let present = self.document.get(path);
        match (edit, path.split_last()) {
            (Edit::Default(value), _) if present.is_none() => self.ensure(path, value.clone())?,
            (Edit::Server(server), Some((name, parent))) => {
                self.ensure(parent, json!({}))?;
                let Some(present) = present else {
                    self.document.put(parent, Some(name), server);
                    return Ok(());
                };
                self.ensure(path, json!({}))?;
                if self.is_ours(&present) {
                    self.rewrite(path, &keeping_additions(server, present));
                } else {
                    self.added.displaced = Some(present);
                    self.rewrite(path, server);
                }
            }
            (Edit::Hook(item), _) => {
                self.ensure(path, json!([]))?;
                let hooks = |item: &Value| item["hooks"].as_array().cloned().unwrap_or(vec![item.clone()]);
                let ours: Vec<_> =
                    self.items(path).iter().flat_map(hooks).filter(|hook| self.is_ours(hook)).collect();
                if ours != hooks(item) {
                    self.remove_hooks(path);
                    self.document.put(path, None, item);
                }
            }
            (Edit::Entry(entry), _) => {
                self.remove_entries(entry.as_ref());
                if let Some(entry) = entry.as_ref().filter(|entry| !self.items(path).contains(entry)) {
                    self.ensure(path, json!([]))?;
                    self.document.put(path, None, entry);
                    self.added.entries.push((path.into(), entry.clone()));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &[String], edit: &Edit) {
        match edit {
            Edit::Server(_) if self.document.get(path).is_some_and(|it| self.is_ours(&it)) => {
                match self.added.displaced.take() {
                    Some(theirs) => self.rewrite(path, &theirs),
                    None => self.document.remove(path),
                }
            }
            Edit::Hook(_) => self.remove_hooks(path),
            Edit::Entry(_) => self.remove_entries(None),
            _ => {}
        }
    }

    /// Removes the keys that we created, unless the user has since put something under them.
    pub fn remove_keys(&mut self) {
        for (path, start) in std::mem::take(&mut self.added.keys).into_iter().rev() {
            // A default goes only with the last of the settings that may rely on it.
            let is_alone = || {
                self.document.get(&[]).is_some_and(|top| top.as_object().is_some_and(|top| top.len() == 1))
            };
            if self.document.get(&path).as_ref() == Some(&start) && (!start.is_number() || is_alone()) {
                self.document.remove(&path);
            }
        }
    }

    /// A group goes with our hooks, unless the user has put one of theirs in it.
    fn remove_hooks(&mut self, path: &[String]) {
        for (at, item) in self.items(path).iter().enumerate().rev() {
            let group = child(&child(path, at), "hooks");
            let inner = self.items(&group);
            if self.is_ours(item) || (!inner.is_empty() && inner.iter().all(|hook| self.is_ours(hook))) {
                self.document.remove(&child(path, at));
            } else {
                self.remove_hooks(&group);
            }
        }
    }

    fn remove_entries(&mut self, except: Option<&Value>) {
        let (kept, gone) =
            std::mem::take(&mut self.added.entries).into_iter().partition(|(_, entry)| Some(entry) == except);
        self.added.entries = kept;
        for (path, entry) in gone {
            if let Some(at) = self.items(&path).iter().position(|item| *item == entry) {
                self.document.remove(&child(&path, at));
            }
        }
    }
}
