//! JSON settings, which may have comments and trailing commas.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstRootNode},
};
use serde_json::Value;

use super::change::Document;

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
        let root =
            CstRootNode::parse(text, &options).map_err(|error| format!("it is not valid JSON ({error})"))?;
        // An empty file becomes an empty object.
        root.object_value_or_create();
        Ok(Self(root))
    }

    fn node(&self, path: &[String]) -> Option<CstNode> {
        path.iter().try_fold(self.0.value()?, |node, key| match node.as_array() {
            Some(list) => list.elements().get(key.parse::<usize>().ok()?).cloned(),
            None => node.as_object()?.get(key)?.value(),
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
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

impl Document for Json {
    fn get(&self, path: &[String]) -> Option<Value> {
        self.node(path)?.to_serde_value()
    }

    fn put(&mut self, parent: &[String], key: Option<&str>, value: &Value) {
        let Some(parent) = self.node(parent) else { return };
        if let Some((object, key)) = parent.as_object().zip(key) {
            match object.get(key) {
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
        self.0.to_string()
    }
}
