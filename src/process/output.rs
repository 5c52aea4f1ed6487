//! Standard output and standard error. Every failure to write an answer is reported.

use std::io::{self, Write};

use heck::ToSnakeCase;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::mail::{
    error::{Error, Result},
    text::{bound_error, disturbs_line},
};

#[cfg(unix)]
#[path = "stdout_unix.rs"]
mod stdout;
#[cfg(windows)]
#[path = "stdout_windows.rs"]
mod stdout;

fn failed(error: io::Error) -> Error {
    Error::Output(format!("Cannot write to standard output: {error}."))
}

fn unwritable(error: io::Error) -> Error {
    failed(error).noting("Nothing was changed. Run the command again with its output open.")
}

pub fn wait_until_writable() -> Result<()> {
    stdout::wait_until_writable().map_err(unwritable)
}

/// Fails if nobody is left to read the answer.
pub fn check_open() -> Result<()> {
    stdout::is_writable().map(drop).map_err(failed)
}

/// Writes a few bytes, or fails at once if the reader has stalled. The caller may hold the write lock.
pub fn text_without_waiting(text: &str) -> Result<()> {
    if !stdout::is_writable().map_err(unwritable)? {
        return Err(Error::OutputStalled);
    }
    stdout::write(text.as_bytes()).map_err(unwritable)
}

pub fn text(text: &str) -> Result<()> {
    stdout::write(text.as_bytes()).map_err(failed)
}

/// JSON leaves DEL, the C1 controls and the bidirectional controls bare, and some terminals obey them.
fn escape_controls(json: String) -> String {
    let is_bare = |c: char| ('\u{7f}'..='\u{9f}').contains(&c) || disturbs_line(c);
    // Most answers are ASCII, in which only DEL matters, and these two searches take many bytes at a time.
    let is_plain = json.is_ascii() && !json.as_bytes().contains(&0x7f);
    if is_plain || !json.contains(is_bare) {
        return json;
    }
    json.chars()
        .map(|c| {
            if is_bare(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}

/// Serialising an answer cannot fail: its keys are strings, and its paths have been made text.
const SERIALISABLE: &str = "every answer can be JSON";

pub fn to_value(answer: impl Serialize) -> Value {
    serde_json::to_value(answer).expect(SERIALISABLE)
}

pub fn compact(answer: &impl Serialize) -> String {
    serde_json::to_string(answer).expect(SERIALISABLE)
}

pub fn render(answer: &impl Serialize) -> String {
    escape_controls(serde_json::to_string_pretty(answer).expect(SERIALISABLE) + "\n")
}

pub fn render_line(answer: &impl Serialize) -> String {
    escape_controls(compact(answer) + "\n")
}

/// Writes `line` only if standard output has room, for a process that must not block on its reader.
pub fn line_if_writable(line: &impl Serialize) -> Result<()> {
    if stdout::is_writable().map_err(failed)? {
        text(&render_line(line))
    } else {
        Ok(())
    }
}

pub fn answer(answer: &impl Serialize) -> Result<()> {
    text(&render(answer))
}

/// A result of the core, whose keys are camelCase, with the command line's snake_case keys.
pub fn snake(result: impl Serialize) -> Value {
    fn convert(value: Value) -> Value {
        match value {
            Value::Object(map) => map
                .into_iter()
                .map(|(key, value)| (key.to_snake_case(), convert(value)))
                .collect::<Map<_, _>>()
                .into(),
            Value::Array(items) => items.into_iter().map(convert).collect(),
            other => other,
        }
    }
    convert(to_value(result))
}

/// Removes each of the `optional` keys whose value is empty.
pub fn without_empty(mut object: Value, optional: &[&str]) -> Value {
    let is_empty = |value: &Value| {
        value.is_null()
            || *value == 0
            || *value == false
            || value.as_array().is_some_and(Vec::is_empty)
    };
    if let Some(map) = object.as_object_mut() {
        map.retain(|key, value| !(optional.contains(&key.as_str()) && is_empty(value)));
    }
    object
}

fn notice(key: &str, text: &str) {
    let text = bound_error(text.into());
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr()
        .write_all(escape_controls(format!("{{\"{key}\": {}}}\n", Value::from(text))).as_bytes());
}

pub fn error(text: &str) {
    notice("error", &super::secrets::hide_secrets(text));
}

pub fn warning(text: &str) {
    notice("warning", text);
}
