//! The keys of an answer: listing them from its type, and passing on those that a front end leaves alone.
//!
//! Building a schema is slow next to a whole `send`, so the lists are only for `describe` and for errors.

use std::borrow::Cow;

use heck::ToSnakeCase;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::output::snake;

pub struct Key {
    pub name: String,
    pub is_optional: bool,
}

/// The keys of `T` in their order, in snake_case. If `T` has several forms, these are the first one's.
pub fn of<T: JsonSchema>() -> Vec<Key> {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    let schema = generator.into_root_schema_for::<T>().to_value();
    let mut keys = Vec::new();
    for part in [&schema, &schema["anyOf"][0]] {
        let required = part["required"].as_array().cloned().unwrap_or_default();
        for (name, _) in part["properties"].as_object().into_iter().flatten() {
            keys.push(Key {
                name: name.to_snake_case(),
                is_optional: !required.iter().any(|key| key == name),
            });
        }
    }
    keys
}

/// The keys that every `T` has.
pub fn required<T: JsonSchema>() -> Vec<String> {
    let keys = of::<T>().into_iter().filter(|key| !key.is_optional);
    keys.map(|key| key.name).collect()
}

/// All the keys that a `T` can have. `note` only comments on the others, so it follows the last required one.
pub fn all<T: JsonSchema>() -> Vec<String> {
    let (note, mut keys): (Vec<_>, Vec<_>) =
        of::<T>().into_iter().partition(|key| key.name == "note");
    let last_required = keys.iter().rposition(|key| !key.is_optional);
    let at = last_required.map_or(0, |at| at + 1);
    keys.splice(at..at, note);
    keys.into_iter().map(|key| key.name).collect()
}

/// An answer of the core, some of whose keys the executable renames, moves or leaves out.
pub trait Reworded {
    /// Those keys, in camelCase as the core has them.
    const KEYS: &'static [&'static str];
}

impl<T: Reworded> Reworded for &T {
    const KEYS: &'static [&'static str] = T::KEYS;
}

/// The keys of `T` that are not reworded, in snake_case. A type that rewords an answer flattens this into
/// itself, so that a key that the core gains is shown with no change to that type.
pub struct OtherKeys<T>(pub T);

impl<T: Reworded + Serialize> Serialize for OtherKeys<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Ok(Value::Object(keys)) = serde_json::to_value(&self.0) else {
            return Err(serde::ser::Error::custom("the answer is not an object"));
        };
        let others = keys
            .into_iter()
            .filter(|(key, _)| !T::KEYS.contains(&key.as_str()));
        serializer.collect_map(others.map(|(key, value)| (key.to_snake_case(), snake(value))))
    }
}

impl<T: Reworded + JsonSchema> JsonSchema for OtherKeys<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OtherKeysOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|key, _| !T::KEYS.contains(&key.as_str()));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|key| !T::KEYS.iter().any(|reworded| key == reworded));
        }
        schema
    }
}
