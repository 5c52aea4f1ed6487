//! How a command is defined. The parser, `--help` and `describe` all read this one definition.

use std::{ffi::OsString, time::Duration};

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, parser::ValueSource, value_parser};
use heck::ToLowerCamelCase;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::text::Printer;
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        error::{Error, Result, check_id},
    },
    mailbox::messages::ack::{Selection, SelectionRequest},
    process::{AGENT_VARIABLE, output},
    runtimes::variable::command_default,
};

pub struct Spec {
    pub name: &'static str,
    /// The first sentence is the command's line in summaries.
    pub about: &'static str,
    pub mutating: bool,
    pub args: fn() -> Vec<Arg>,
    /// Arguments that are needed unless something else supplies them, so the parser cannot insist.
    pub needs: &'static [&'static str],
    /// Lists the keys of the answer from its type, with a function of `process::keys`.
    pub output_fields: fn() -> Vec<String>,
    /// Further keys for `describe`.
    pub notes: Option<fn() -> serde_json::Value>,
    /// A test runs each example, with real values for ID, TASK and TOKEN.
    pub examples: &'static [&'static str],
    pub run: fn(&Args) -> Result<()>,
}

impl Spec {
    pub fn summary(&self) -> &'static str {
        self.about
            .split_inclusive(". ")
            .next()
            .unwrap_or_default()
            .trim_end()
    }

    /// Returns the last word of the command's name.
    pub fn word(&self) -> &'static str {
        self.name.rsplit(' ').next().unwrap_or_default()
    }

    pub fn subcommands(&self) -> &'static [&'static Self] {
        if self.name == super::commands::relay::SPEC.name {
            &super::commands::relay::SUBCOMMANDS
        } else {
            &[]
        }
    }

    /// Parses `words` with only the flags that they mention, since clap does work for each flag that it is given.
    /// None of this command's arguments may name another, as `requires` does. If this gives None, `command`
    /// has the help or the error.
    pub fn parse_quickly(&self, words: &[OsString]) -> Option<ArgMatches> {
        let is_mentioned = |flag: &str| {
            let mut flags = words
                .iter()
                .filter_map(|word| word.as_encoded_bytes().strip_prefix(b"--"));
            flags.any(|given| given.starts_with(flag.as_bytes()))
        };
        let mut args = (self.args)();
        args.retain(|arg| arg.is_required_set() || arg.get_long().is_none_or(is_mentioned));
        let parser = Command::new(self.name)
            .no_binary_name(true)
            .disable_help_flag(true);
        parser.args(args).try_get_matches_from(words).ok()
    }

    pub fn command(&self) -> Command {
        let examples: String = self
            .examples
            .iter()
            .map(|example| format!("\n  agent-mail {example}"))
            .collect();
        Command::new(self.word())
            .bin_name(format!("agent-mail {}", self.name))
            .no_binary_name(true)
            .about(self.about)
            .args((self.args)())
            .subcommands(
                self.subcommands()
                    .iter()
                    .map(|spec| spec.command().about(spec.summary())),
            )
            .disable_help_subcommand(true)
            .after_help(format!("Examples:{examples}"))
    }
}

pub fn text(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .value_name(value)
        .help(help)
        .allow_hyphen_values(true)
}

pub fn integer(name: &'static str, help: &'static str) -> Arg {
    text(name, "N", help).value_parser(value_parser!(i64))
}

pub fn number(name: &'static str, help: &'static str) -> Arg {
    text(name, "N", help).value_parser(value_parser!(f64))
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .help(help)
        .action(ArgAction::SetTrue)
        .overrides_with(name)
}

/// The id of `--text`, which differs from its name because `search` has an argument called `text`.
pub const FOR_PEOPLE: &str = "for-people";

pub fn for_people() -> Arg {
    switch(FOR_PEOPLE, "For people, not JSON").long("text")
}

pub fn positional(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).value_name(value).help(help)
}

pub fn file(help: &'static str) -> Arg {
    positional("file", "FILE", help)
        .required(true)
        .value_hint(ValueHint::FilePath)
}

pub fn agent() -> Arg {
    positional(
        "agent",
        "AGENT",
        "Your address (default: $AGENT_MAIL_AGENT)",
    )
}

pub fn ids(help: &'static str) -> Arg {
    positional("message_id", "ID", help)
        .num_args(1..)
        .action(ArgAction::Append)
}

/// The id is required, but the parser cannot insist, since AGENT before it may be left out.
pub fn id(help: &'static str) -> Arg {
    positional("message_id", "ID", help)
}

/// The arguments of one run.
pub struct Args {
    pub command: &'static str,
    pub matches: ArgMatches,
}

impl Args {
    pub fn is_given(&self, name: &str) -> bool {
        // The matches of `parse_quickly` know nothing of a flag that was left out.
        self.matches.try_contains_id(name).unwrap_or(false)
            && self.matches.value_source(name) == Some(ValueSource::CommandLine)
    }

    /// The value on the command line. Defaults are the core's to apply; the parser only shows them.
    pub fn get<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Option<T> {
        self.is_given(name)
            .then(|| self.matches.get_one(name))?
            .cloned()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)
    }

    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        let values = self.is_given(name).then(|| self.matches.get_many(name))??;
        Some(values.cloned().collect())
    }

    /// The core's request, with a field for each argument that was given, other than those in `except`.
    /// `--reply-to` sets `reply_to`, and `--no-ack` sets `ack` to false.
    pub fn request<T: DeserializeOwned>(&self, except: &[&str]) -> Result<T> {
        let given = self
            .matches
            .ids()
            .map(|id| id.as_str())
            .filter(|id| self.is_given(id) && !except.contains(id) && *id != FOR_PEOPLE);
        let field = |id: &str| match id.strip_prefix("no-") {
            Some(name) => (name.to_lower_camel_case(), false.into()),
            None => (id.to_lower_camel_case(), self.value(id).unwrap_or_default()),
        };
        serde_json::from_value(given.map(field).collect::<Map<_, _>>().into()).map_err(|error| {
            Error::Missing(format!("Invalid arguments for {}: {error}.", self.command))
        })
    }

    fn value(&self, id: &str) -> Option<Value> {
        fn one<T: Clone + Into<Value> + Send + Sync + 'static>(
            matches: &ArgMatches,
            id: &str,
        ) -> Option<Value> {
            Some(matches.try_get_one::<T>(id).ok()??.clone().into())
        }
        [one::<String>, one::<i64>, one::<f64>, one::<bool>]
            .iter()
            .find_map(|get| get(&self.matches, id))
    }

    /// Where to print for people, if `--text` is given.
    pub fn printer(&self) -> Result<Option<Printer>> {
        let has_fields = self.matches.try_contains_id("fields").unwrap_or(false);
        if self.is_given(FOR_PEOPLE) && has_fields {
            return Err(BadInput::conflict(
                "text",
                "fields",
                "The second selects keys of JSON; choose one.",
            )
            .into());
        }
        Ok(self.is_given(FOR_PEOPLE).then(Printer::for_stdout))
    }

    /// Prints the answer as JSON, or with `--text` for people.
    pub fn answer(
        &self,
        json: impl FnOnce() -> Value,
        text: impl FnOnce(&Printer) -> String,
    ) -> Result<()> {
        self.printer()?.map_or_else(
            || output::answer(&json()),
            |printer| output::text(&text(&printer)),
        )
    }

    /// Refuses any of `others` beside `name`.
    pub fn exclude(
        &self,
        name: &'static str,
        others: &[&'static str],
        fix: &'static str,
    ) -> Result<()> {
        match others
            .iter()
            .find(|other| self.is_given(name) && self.is_given(other))
        {
            Some(other) => Err(BadInput::conflict(name, other, fix).into()),
            None => Ok(()),
        }
    }

    pub fn agent(&self) -> Result<Address> {
        self.agent_or_default(self.text("agent"))
    }

    pub fn agent_or_default(&self, given: Option<String>) -> Result<Address> {
        if let Some(agent) = given {
            return Address::parse(&agent);
        }
        match command_default()? {
            Some(agent) => Address::parse(&agent)
                .map_err(|error| error.noting(format!("It came from {AGENT_VARIABLE}."))),
            None => Err(Error::Missing(format!(
                "{0} needs your address: agent-mail {0} PROJECT:NAME …, or set {AGENT_VARIABLE}.",
                self.command
            ))),
        }
    }

    /// The words that stand for `AGENT ID…`.
    fn positionals(&self) -> Vec<String> {
        let ids = self.texts("message_id").unwrap_or_default();
        self.text("agent").into_iter().chain(ids).collect()
    }

    /// Parses `AGENT ID…`.
    pub fn agent_and_ids(&self) -> Result<(Address, Vec<String>)> {
        self.agent_and_ids_in(self.positionals())
    }

    /// If the first word is a message id, the caller has left AGENT out.
    fn agent_and_ids_in(&self, mut words: Vec<String>) -> Result<(Address, Vec<String>)> {
        let has_agent = words.first().is_some_and(|word| check_id(word).is_err());
        let agent = has_agent.then(|| words.remove(0));
        Ok((self.agent_or_default(agent)?, words))
    }

    /// Parses `AGENT ID`.
    pub fn agent_and_id(&self) -> Result<(Address, String)> {
        self.agent_and_id_in(self.positionals())
    }

    pub fn agent_and_id_in(&self, words: Vec<String>) -> Result<(Address, String)> {
        let (agent, ids) = self.agent_and_ids_in(words)?;
        let [id] = ids.try_into().map_err(|_| {
            Error::Missing(format!(
                "{0} takes one id: agent-mail {0} {agent} ID",
                self.command
            ))
        })?;
        Ok((agent, id))
    }

    /// Parses `AGENT (ID… | --all)`.
    pub fn agent_and_selection(&self) -> Result<(Address, Selection)> {
        let (agent, ids) = self.agent_and_ids()?;
        let request = SelectionRequest {
            ids: Some(ids).filter(|ids| !ids.is_empty()),
            all: self.is_given("all"),
        };
        request
            .check(self.command, &agent)
            .map(|selection| (agent, selection))
    }
}

/// A flag in minutes, which must lie in `range`.
pub fn minutes(
    args: &Args,
    name: &'static str,
    range: std::ops::RangeInclusive<f64>,
) -> Result<Option<Duration>> {
    let Some(minutes) = args.get::<f64>(name) else {
        return Ok(None);
    };
    BadInput::check_range(name, minutes, range)?;
    Ok(Some(Duration::from_secs_f64(minutes * 60.0)))
}
