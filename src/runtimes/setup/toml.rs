//! TOML settings.

use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table};

use super::document::Document;

pub struct Toml(DocumentMut);

impl Toml {
    pub fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self)
            .map_err(|error: toml_edit::TomlError| {
                let line = text[..error.span().map_or(0, |span| span.start)]
                    .matches('\n')
                    .count()
                    + 1;
                format!("it is not valid TOML ({} on line {line})", error.message())
            })
    }

    fn item(&self, path: &[String]) -> Option<&Item> {
        path.iter()
            .try_fold(self.0.as_item(), |item, key| match item.as_table_like() {
                Some(table) => table.get(key),
                None => item.get(key.parse::<usize>().ok()?),
            })
    }

    fn item_mut(&mut self, path: &[String]) -> Option<&mut Item> {
        path.iter().try_fold(self.0.as_item_mut(), |item, key| {
            match item.is_table_like() {
                true => item.as_table_like_mut()?.get_mut(key),
                false => item.get_mut(key.parse::<usize>().ok()?),
            }
        })
    }

    fn append(&mut self, path: &[String], value: &Value) {
        let in_table = path
            .split_last()
            .and_then(|(_, parent)| self.item(parent))
            .is_some_and(Item::is_table);
        let Some(list) = self.item_mut(path) else {
            return;
        };
        // A list of tables that we start gets [[headers]], since the user could add none to an inline list.
        let is_new = list
            .as_array()
            .is_some_and(|list| list.is_empty() && list.decor().prefix().is_none());
        if is_new && in_table && value.is_object() {
            *list = Item::ArrayOfTables(ArrayOfTables::new());
        }
        if let Some(tables) = list.as_array_of_tables_mut() {
            tables.push(table_with_headers(value));
        } else if let Some(list) = list.as_array_mut() {
            list.push(from_json(value));
        }
    }
}

fn table_with_headers(object: &Value) -> Table {
    let item = |value: &Value| match value
        .as_array()
        .filter(|list| list.first().is_some_and(Value::is_object))
    {
        Some(tables) => Item::ArrayOfTables(tables.iter().map(table_with_headers).collect()),
        None => Item::Value(from_json(value)),
    };
    object
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, item(value)))
        .collect()
}

fn to_json(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        table
            .iter()
            .map(|(key, item)| (key, to_json(item)))
            .collect()
    } else if let Some(tables) = item.as_array_of_tables() {
        tables
            .iter()
            .map(|table| to_json(&Item::Table(table.clone())))
            .collect()
    } else if let Some(list) = item.as_array() {
        list.iter()
            .map(|value| to_json(&Item::Value(value.clone())))
            .collect()
    } else {
        let number = item
            .as_integer()
            .map(Value::from)
            .or(item.as_float().map(Value::from));
        item.as_str()
            .map(Value::from)
            .or(number)
            .or(item.as_bool().map(Value::from))
            .unwrap_or_default()
    }
}

fn from_json(value: &Value) -> toml_edit::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::Array(items) => items.iter().map(from_json).collect::<Array>().into(),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key, from_json(value)))
            .collect::<InlineTable>()
            .into(),
        text => text.as_str().unwrap_or_default().into(),
    }
}

impl Document for Toml {
    fn get(&self, path: &[String]) -> Option<Value> {
        self.item(path).map(to_json)
    }

    fn keys(&self, path: &[String]) -> Option<Vec<String>> {
        Some(
            self.item(path)?
                .as_table_like()?
                .iter()
                .map(|(key, _)| key.into())
                .collect(),
        )
    }

    fn put(&mut self, parent: &[String], key: Option<&str>, value: &Value) {
        let Some(key) = key else {
            return self.append(parent, value);
        };
        let Some(parent) = self.item_mut(parent) else {
            return;
        };
        let item = match value
            .as_object()
            .filter(|_| parent.is_table() && !parent.get(key).is_some_and(Item::is_value))
        {
            Some(map) => {
                let mut table: Table = map
                    .iter()
                    .map(|(key, value)| (key, from_json(value)))
                    .collect();
                // The table gets a header only once it has values of its own.
                table.set_implicit(true);
                Item::Table(table)
            }
            None => Item::Value(from_json(value)),
        };
        if let Some(table) = parent.as_table_like_mut() {
            // The value is replaced in place where possible, since inserting drops the comments above a key.
            match table.get_mut(key) {
                Some(old) if old.is_value() && item.is_value() => *old = item,
                _ => drop(table.insert(key, item)),
            }
        }
    }

    fn remove(&mut self, path: &[String]) {
        let Some((key, parent)) = path
            .split_last()
            .and_then(|(key, parent)| Some((key, self.item_mut(parent)?)))
        else {
            return;
        };
        if let Some((list, at)) = parent.as_array_mut().zip(key.parse().ok()) {
            list.remove(at);
        } else if let Some((tables, at)) = parent.as_array_of_tables_mut().zip(key.parse().ok()) {
            tables.remove(at);
        } else if let Some(table) = parent.as_table_like_mut() {
            table.remove(key);
        }
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}
