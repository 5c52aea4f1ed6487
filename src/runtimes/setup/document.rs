//! Reading a settings file, whatever its format.

use std::{fs, io, path::Path};

use serde_json::Value;

use super::{json::Json, toml::Toml};

const BOM: &str = "\u{FEFF}";
const MAX_MEGABYTES: u64 = 256;

/// A settings file whose comments and layout survive edits. In a path, digits index a list.
pub trait Document {
    fn get(&self, path: &[String]) -> Option<Value>;
    /// The keys of the object at `path`, if there is one.
    fn keys(&self, path: &[String]) -> Option<Vec<String>>;
    /// Sets a key of an existing object, or appends to an existing list if `key` is None.
    fn put(&mut self, parent: &[String], key: Option<&str>, value: &Value);
    fn remove(&mut self, path: &[String]);
    fn text(&self) -> String;

    fn items(&self, path: &[String]) -> Vec<Value> {
        match self.get(path) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        }
    }
}

pub fn key_path(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| (*key).into()).collect()
}

pub fn child(path: &[String], key: impl ToString) -> Vec<String> {
    [path, &[key.to_string()]].concat()
}

/// Whether `file` holds settings, as against being a skill or a plugin.
pub fn is_settings(file: &Path) -> bool {
    file.extension()
        .is_some_and(|ending| ending == "json" || ending == "jsonc" || ending == "toml")
}

/// The text of `file`, or None if there is no such file. The error is the cause.
///
/// The text is not decoded or normalised, because `--remove` must give back the same bytes.
pub fn read(file: &Path) -> Result<Option<String>, String> {
    match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err("it is not a regular file".into()),
        Ok(found) if found.len() > MAX_MEGABYTES << 20 => {
            Err(format!("it is larger than {MAX_MEGABYTES} MiB"))
        }
        _ => fs::read_to_string(file)
            .map(Some)
            .map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    "it is not UTF-8, but UTF-16 or another encoding".into()
                }
                _ => error.to_string(),
            }),
    }
}

pub fn parse(file: &Path, text: &str) -> Result<Box<dyn Document>, String> {
    let plain = text.trim_start_matches(BOM).replace("\r\n", "\n");
    let is_toml = file.extension().is_some_and(|ending| ending == "toml");
    Ok(if is_toml {
        Box::new(Toml::parse(&plain)?)
    } else {
        Box::new(Json::parse(&plain)?)
    })
}

/// `new` with the byte-order mark and line ends of `old`.
pub fn saved_like(old: &str, new: String) -> String {
    let new = if old.contains("\r\n") {
        new.replace('\n', "\r\n")
    } else {
        new
    };
    if old.starts_with(BOM) {
        BOM.to_owned() + &new
    } else {
        new
    }
}

/// Reads settings that setup will not change. Gives None for a file that is missing or cannot be parsed.
pub fn read_settings(file: &Path) -> Option<Box<dyn Document>> {
    parse(file, &read(file).ok()??).ok()
}
