//! A message that is larger than a page. It is given whole, with a warning that says how to get it in parts.

use serde_json::{Map, Value, json};

use super::{
    advice::{NOTE, Noted},
    output,
};
use crate::{
    mail::{
        bad_input::BadInput,
        error::Result,
        message::Message,
        page::PAGE_BYTES,
        terms::{Call, Terms},
        text::disturbs_line,
    },
    mailbox::messages::show::Shown,
};

/// This leaves room for the other keys of a part.
const PART_BYTES: usize = PAGE_BYTES - 500;

/// The most bytes that `character` takes within a JSON string.
fn escaped_bytes(character: char) -> usize {
    match character {
        '"' | '\\' => 2,
        _ if character.is_control() || disturbs_line(character) => 6,
        _ => character.len_utf8(),
    }
}

/// The message's JSON, cut into pieces that each fit in a page.
fn split(message: &Message) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut bytes = 0;
    for character in output::snake(message).to_string().chars() {
        if bytes + escaped_bytes(character) > PART_BYTES {
            parts.push(std::mem::take(&mut part));
            bytes = 0;
        }
        part.push(character);
        bytes += escaped_bytes(character);
    }
    parts.push(part);
    parts
}

/// The answer of `show`: the whole message, or the part with this `number`. They count from 1.
pub fn show(shown: &Shown, number: Option<i64>, terms: &dyn Terms) -> Result<Value> {
    let whole = output::snake(Noted::new(shown));
    // Models fill in a part unasked, so a message that needs none is its own first.
    let is_needless = |number: i64| number == 1 && output::render(&whole).len() < PAGE_BYTES;
    let Some(number) = number.filter(|number| !is_needless(*number)) else {
        return Ok(with_warning(whole, Some(&shown.message), terms));
    };
    let parts = split(&shown.message);
    BadInput::check_range("part", number as f64, 1.0..=parts.len() as f64)?;
    let text = &parts[number as usize - 1];
    Ok(json!({ "part": number, "parts": parts.len(), "text": text, "note": NOTE }))
}

/// The warning for an answer of `bytes` that shows `message` alone, if that is more than a page.
pub fn warning(bytes: usize, message: &Message, terms: &dyn Terms) -> Option<String> {
    (bytes >= PAGE_BYTES).then(|| {
        let first = Call::new("show")
            .argument("id", &*message.id)
            .option("part", 1);
        format!(
            "This message is too large for some runtimes to show whole. If it reached you cut, get each of its parts, \
             1 to {}, starting with: {}",
            split(message).len(),
            terms.call(&first)
        )
    })
}

/// `answer`, which shows `message` alone, with the warning if it needs one. The warning comes first, because the
/// start is what a runtime keeps.
pub fn with_warning(answer: Value, message: Option<&Message>, terms: &dyn Terms) -> Value {
    let warning =
        message.and_then(|message| warning(output::render(&answer).len(), message, terms));
    match (warning, answer) {
        (Some(warning), Value::Object(mut rest)) => {
            let others = rest.shift_remove("warnings").unwrap_or_default();
            let others = others.as_array().into_iter().flatten().cloned();
            let warnings = Value::from_iter([warning.into()].into_iter().chain(others));
            let mut answer = Map::from_iter([("warnings".into(), warnings)]);
            answer.extend(rest);
            answer.into()
        }
        (_, answer) => answer,
    }
}
