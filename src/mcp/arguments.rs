//! A tool's arguments, accepted as models really send them.

use heck::ToLowerCamelCase;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::tools::Tool;
use crate::mail::{
    error::{Error, Result},
    json::{MAX_VALUES, has_more_values_than, mend_surrogates},
    text::{clip, nearest},
};

/// Gemini CLI adds this argument to every tool's schema to order its own calls, and passes it on.
const CLIENTS_OWN: &str = "wait_for_previous";

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// Text, or a list that stands for its entries joined by commas.
    Addresses,
    List,
    Integer,
    Number,
    Switch,
}

/// What can be wrong with a tool's arguments before the core sees them.
#[derive(Debug, thiserror::Error)]
enum ArgumentError {
    #[error("Unknown argument for {tool}: {}. Use {meant}.", clip(name))]
    Misspelt {
        tool: &'static str,
        name: String,
        meant: String,
    },
    #[error("Unknown argument for {tool}: {}. It takes {}.", clip(name), known.join(", "))]
    Unknown {
        tool: &'static str,
        name: String,
        known: Vec<String>,
    },
    #[error(
        "No tool takes attach, since this server reads no file for you. Name the file in refs, or to send its content \
         run this in your shell: agent-mail send --attach FILE …"
    )]
    Attach,
    #[error("{tool} takes no from, since it always acts as you. Leave it out.")]
    From { tool: &'static str },
    #[error("{name} must be {expected}, got {}.", clip(&given.to_string()))]
    WrongType {
        name: String,
        expected: &'static str,
        given: Value,
    },
    #[error("Invalid arguments for {tool}: {}.", clip(&cause.to_string().replace("missing field", "it needs")))]
    Unfit {
        tool: &'static str,
        cause: serde_json::Error,
    },
}

impl From<ArgumentError> for Error {
    fn from(error: ArgumentError) -> Self {
        Self::Command(Box::new(error))
    }
}

impl Kind {
    /// The kind of a field, from the schema that is derived for it. An optional field's type is a list.
    pub fn of(field: &Value) -> Self {
        match field["type"].as_str().or(field["type"][0].as_str()) {
            Some("array") => Self::List,
            Some("integer") => Self::Integer,
            Some("number") => Self::Number,
            Some("boolean") => Self::Switch,
            _ if field["format"] == "addresses" => Self::Addresses,
            _ => Self::Text,
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Text | Self::Addresses => json!({ "type": "string" }),
            Self::List => json!({ "type": "array", "items": { "type": "string" } }),
            Self::Integer => json!({ "type": "integer" }),
            Self::Number => json!({ "type": "number" }),
            Self::Switch => json!({ "type": "boolean" }),
        }
    }

    /// The value in its proper form, or else what was expected.
    fn coerce(self, given: &Value) -> Result<Value, &'static str> {
        // Any value may come as the text of its JSON.
        let text = given
            .as_str()
            .filter(|text| !has_more_values_than(MAX_VALUES, text));
        let parsed =
            text.and_then(|text| serde_json::from_str::<Value>(&mend_surrogates(text)).ok());
        let meant = parsed.as_ref().unwrap_or(given);
        let list = || match meant.as_array() {
            Some(entries) => entries
                .iter()
                .map(Value::as_str)
                .collect::<Option<Vec<_>>>(),
            None => given.as_str().map(|one| vec![one]),
        };
        match self {
            Self::Text if given.is_number() => Ok(given.to_string().into()),
            Self::Text => given.as_str().map(Value::from).ok_or("a string"),
            Self::Addresses => list().map(|list| list.join(",").into()).ok_or("a string"),
            Self::List => list().map(Value::from).ok_or("an array of strings"),
            Self::Integer => meant
                .as_f64()
                .filter(|number| number.fract() == 0.0)
                .map(|number| (number as i64).into())
                .ok_or("a whole number"),
            Self::Number => meant.as_f64().map(Value::from).ok_or("a number"),
            Self::Switch => meant.as_bool().map(Value::from).ok_or("true or false"),
        }
    }
}

/// Only the arguments that are really there, each of its declared kind.
pub struct Arguments {
    tool: &'static str,
    /// The values, under the camelCase names that the core's requests have.
    values: Map<String, Value>,
    /// `agent`, for a tool that has no such argument. Models give their own address unasked.
    pub named_caller: Option<String>,
}

impl Arguments {
    /// Takes out an argument that is no field of the core's request.
    pub fn take_text(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)?.as_str().map(Into::into)
    }

    pub fn take_integer(&mut self, name: &str) -> Option<i64> {
        self.values.remove(name)?.as_i64()
    }

    pub fn take_switch(&mut self, name: &str) -> bool {
        self.values.remove(name).is_some_and(|value| value == true)
    }

    /// All the arguments that are left.
    pub fn request<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(std::mem::take(&mut self.values).into()).map_err(|cause| {
            ArgumentError::Unfit {
                tool: self.tool,
                cause,
            }
            .into()
        })
    }
}

pub fn check(tool: &Tool, given: Map<String, Value>) -> Result<Arguments> {
    let mut values = Map::new();
    let parameters = tool.parameters();
    let tool = tool.name;
    let mut named_caller = None;
    for (name, value) in given.into_iter().filter(|(name, _)| name != CLIENTS_OWN) {
        if value.is_null() || value == "" || value == json!([]) || (value == "[]" && name != "body")
        {
            continue;
        }
        let names = || parameters.iter().map(|parameter| parameter.name.as_str());
        let Some(parameter) = parameters.iter().find(|parameter| parameter.name == name) else {
            if name == "agent" {
                named_caller = Some(value.as_str().map_or_else(|| value.to_string(), Into::into));
                continue;
            }
            return Err(match nearest(&name.to_lowercase(), names()) {
                _ if name == "attach" => ArgumentError::Attach.into(),
                _ if name == "from" => ArgumentError::From { tool }.into(),
                Some(meant) => ArgumentError::Misspelt {
                    tool,
                    name,
                    meant: meant.into(),
                }
                .into(),
                None => ArgumentError::Unknown {
                    tool,
                    name,
                    known: names().map(Into::into).collect(),
                }
                .into(),
            });
        };
        let key = name.to_lower_camel_case();
        let value = parameter
            .kind
            .coerce(&value)
            .map_err(|expected| ArgumentError::WrongType {
                name,
                expected,
                given: value.clone(),
            })?;
        values.insert(key, value);
    }
    Ok(Arguments {
        tool,
        values,
        named_caller,
    })
}
