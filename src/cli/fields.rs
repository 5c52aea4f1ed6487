//! `--fields`, which keeps only some keys of each row.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{error::CliError, spec::Args};
use crate::{
    mail::error::Result,
    process::{keys, output::to_value},
};

/// The keys to keep, in the order asked for.
pub struct Fields(Vec<String>);

impl Fields {
    /// Gives None if the flag names no key, and refuses a name that is no key of `Row`.
    ///
    /// A name that `sample` has is plainly valid, which spares a frequent command from building the schema.
    pub fn parse<Row: Serialize + JsonSchema>(
        args: &Args,
        sample: Option<Row>,
    ) -> Result<Option<Self>> {
        let given = args.text("fields").unwrap_or_default();
        let names = given.split(',').map(str::trim);
        let names: Vec<String> = names
            .filter(|name| !name.is_empty())
            .map(Into::into)
            .collect();
        if names.is_empty() {
            return Ok(None);
        }
        let sample = to_value(sample);
        let mut unknown = names.clone();
        unknown.retain(|name| sample.get(name).is_none());
        if !unknown.is_empty() {
            let known = keys::all::<Row>();
            unknown.retain(|name| !known.contains(name));
        }
        if !unknown.is_empty() {
            let valid = keys::required::<Row>();
            return Err(CliError::UnknownFields { unknown, valid }.into());
        }
        Ok(Some(Self(names)))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|name| name == key)
    }

    pub fn apply(&self, row: &Value) -> Value {
        self.0
            .iter()
            .map(|name| (name, row[name].clone()))
            .collect()
    }
}
