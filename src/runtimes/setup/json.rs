//! JSON settings, which may have comments and trailing commas.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::Value;

use super::document::Document;

/// JavaScript writes half of a surrogate pair as an escape that no Rust string can hold. While the file
/// is parsed, two noncharacters stand for that escape's backslash.
const MASKED_BACKSLASH: &str = "\u{FDD0}\u{FDD1}";
/// The first of those noncharacters, and what stands for it where the file itself has one.
const MASK: (&str, &str) = ("\u{FDD0}", "\u{FDD0}\u{FDD2}");

fn mask_lone_surrogates(text: &str) -> String {
    let unit = |escape: &str| u16::from_str_radix(escape.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let text = text.replace(MASK.0, MASK.1);
    let mut masked = String::with_capacity(text.len());
    let mut rest = text.as_str();
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        let (backslash, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => ("\\", 12),
            (Some(0xD800..0xE000), _) => (MASKED_BACKSLASH, 1),
            _ => ("\\", if escape.starts_with("\\\\") { 2 } else { 1 }),
        };
        masked.extend([&rest[..at], backslash, &escape[1..length]]);
        rest = &escape[length..];
    }
    masked + rest
}

/// Of duplicate keys the last one counts, as it does for the runtimes.
fn property(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object
        .properties()
        .into_iter()
        .rfind(|property| property.decoded_name().is_some_and(|name| name == key))
}

pub struct Json(CstRootNode);

impl Json {
    pub fn parse(text: &str) -> Result<Self, String> {
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let root = CstRootNode::parse(&mask_lone_surrogates(text), &options)
            .map_err(|error| format!("it is not valid JSON ({error})"))?;
        // An empty file becomes an empty object.
        root.object_value_or_create();
        Ok(Self(root))
    }

    fn node(&self, path: &[String]) -> Option<CstNode> {
        path.iter()
            .try_fold(self.0.value()?, |node, key| match node.as_array() {
                Some(list) => list.elements().get(key.parse::<usize>().ok()?).cloned(),
                None => property(&node.as_object()?, key)?.value(),
            })
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}

impl Document for Json {
    fn get(&self, path: &[String]) -> Option<Value> {
        self.node(path)?.to_serde_value()
    }

    fn keys(&self, path: &[String]) -> Option<Vec<String>> {
        Some(
            self.node(path)?
                .as_object()?
                .properties()
                .iter()
                .filter_map(CstObjectProp::decoded_name)
                .collect(),
        )
    }

    fn put(&mut self, parent: &[String], key: Option<&str>, value: &Value) {
        let Some(parent) = self.node(parent) else {
            return;
        };
        if let Some((object, key)) = parent.as_object().zip(key) {
            match property(&object, key) {
                Some(property) => property.set_value(input(value)),
                None => drop(object.append(key, input(value))),
            }
        } else if let Some(list) = parent.as_array() {
            list.append(input(value));
        }
    }

    fn remove(&mut self, path: &[String]) {
        let Some(node) = self.node(path) else { return };
        match node.parent().and_then(|parent| parent.as_object_prop()) {
            Some(property) => property.remove(),
            None => node.remove(),
        }
    }

    fn text(&self) -> String {
        self.0
            .to_string()
            .replace(MASKED_BACKSLASH, "\\")
            .replace(MASK.1, MASK.0)
    }
}
