//! The names of operations and their options, which each front end spells in its own way.
//!
//! The core names an operation by its command (`read`) and an option by its request field (`reply_to`).

use serde_json::Value;

use super::text::shell_word;

pub trait Terms {
    /// An option as the caller writes it: `--reply-to`, `replyTo` or `reply_to`.
    fn option(&self, name: &str) -> String;

    /// An operation, for use in a sentence.
    fn operation(&self, name: &str) -> String;

    /// A call that the caller can make exactly as written.
    fn call(&self, call: &Call) -> String;

    /// Whether this front end can read a body from a file, and takes refs in two ways.
    fn has_file_flags(&self) -> bool {
        false
    }
}

/// A call that an error or `next` suggests.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub operation: &'static str,
    /// What a command line gives by position, with the name that MCP has for each.
    pub arguments: Vec<(&'static str, Value)>,
    pub options: Vec<(&'static str, Value)>,
}

impl Call {
    pub fn new(operation: &'static str) -> Self {
        Self {
            operation,
            arguments: Vec::new(),
            options: Vec::new(),
        }
    }

    pub fn by(agent: &str, operation: &'static str) -> Self {
        Self::new(operation).argument("agent", agent)
    }

    pub fn argument(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.arguments.push((name, value.into()));
        self
    }

    /// A null `value` leaves the option out.
    pub fn option(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.options
            .extend(Some((name, value.into())).filter(|(_, value)| !value.is_null()));
        self
    }
}

/// The command line's terms. Text that is stored or logged uses them too, since any reader can run a command.
pub struct Shell;

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::String(text) => vec![shell_word(text).into()],
        other => vec![other.to_string()],
    }
}

impl Terms for Shell {
    fn option(&self, name: &str) -> String {
        match name {
            "refs" => "--ref".into(),
            "refs_as_json" => "--refs".into(),
            "ack" => "--no-ack".into(),
            "and_ack" => "--ack".into(),
            "paths" => "paths".into(),
            "ids" => "message ids".into(),
            "older_than_days" => "--older-than".into(),
            "delay_ms" => "--delay-seconds".into(),
            "lease_ms" => "--lease-minutes".into(),
            _ => format!("--{}", name.replace('_', "-")),
        }
    }

    fn operation(&self, name: &str) -> String {
        format!("`agent-mail {name}`")
    }

    fn call(&self, call: &Call) -> String {
        let mut line = vec!["agent-mail".to_owned(), call.operation.into()];
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .flat_map(|(_, value)| words(value))
            .collect();
        let options = call.options.iter().flat_map(|(name, value)| match value {
            Value::Bool(_) => vec![self.option(name)],
            _ => words(value)
                .into_iter()
                .flat_map(|word| [self.option(name), word])
                .collect(),
        });
        // Another writer may have stored anything as an id. No flag counts after `--`, so the options then come first.
        if arguments
            .iter()
            .any(|word| word.trim_start_matches(['\'', '"']).starts_with('-'))
        {
            line.extend(options.chain(["--".into()]).chain(arguments));
        } else {
            line.extend(arguments.into_iter().chain(options));
        }
        line.join(" ")
    }

    fn has_file_flags(&self) -> bool {
        true
    }
}
