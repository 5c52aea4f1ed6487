//! Parsing the command line, and turning the parser's complaints into errors that name the fix.

use std::{ffi::OsString, iter::Peekable};

use clap::{
    Command,
    error::{ContextKind, ErrorKind},
};

use super::{
    commands::{describe, read, search, send},
    spec::{Args, Spec},
    specs,
};
use crate::{
    mail::{
        error::{Error, Result},
        text::{clip, nearest, shell_word},
    },
    process::output,
};

pub enum Request {
    Run(&'static Spec, Args),
    Print(String),
}

pub fn parse(args: Vec<OsString>) -> Result<Request> {
    let mut args = args.into_iter().peekable();
    let first = args.next().unwrap_or_else(|| describe::SPEC.name.into());
    let spec = match &*first.to_string_lossy() {
        "--version" | "-V" => {
            let ours = env!("CARGO_PKG_VERSION");
            let sqlite = crate::mailbox::sqlite_version();
            return Ok(Request::Print(format!(
                "agent-mail {ours} (SQLite {sqlite})\n"
            )));
        }
        "--help" | "-h" | "help" => {
            let command = args
                .next()
                .map(|name| find_command(&name.to_string_lossy(), &mut args));
            let mut command = command.transpose()?.map_or_else(overview, Spec::command);
            return Ok(Request::Print(command.render_help().to_string()));
        }
        name => find_command(name, &mut args)?,
    };
    let args: Vec<_> = args.collect();
    if spec.name == search::SPEC.name {
        check_misspelt_flags(spec, &args)?;
    }
    // Agents run these two most, and they have many flags. For any other, only the command in use is built.
    let is_frequent = [send::SPEC.name, read::SPEC.name].contains(&spec.name);
    let quick = is_frequent.then(|| spec.parse_quickly(&args)).flatten();
    match quick.map_or_else(|| spec.command().try_get_matches_from(&args), Ok) {
        Ok(matches) => Ok(Request::Run(
            spec,
            Args {
                command: spec.name,
                matches,
            },
        )),
        Err(help) if help.kind() == ErrorKind::DisplayHelp => Ok(Request::Print(help.to_string())),
        Err(error) => Err(Error::Missing(explain(spec, &error))),
    }
}

/// Checks for misspelt flags. Search text may start with a dash, so the parser would accept one as text.
fn check_misspelt_flags(spec: &Spec, words: &[OsString]) -> Result<()> {
    let args = (spec.args)();
    let flags = || args.iter().filter_map(|arg| arg.get_long());
    for word in words
        .iter()
        .filter_map(|word| word.to_str())
        .take_while(|word| *word != "--")
    {
        let Some(name) = word
            .strip_prefix("--")
            .and_then(|flag| flag.split('=').next())
        else {
            continue;
        };
        let meant = nearest(name, flags()).or_else(|| flags().find(|flag| flag.starts_with(name)));
        if let Some(meant) = meant.filter(|meant| *meant != name) {
            return Err(Error::Missing(unknown_flag(
                spec,
                &format!("--{name}"),
                &format!("--{meant}"),
            )));
        }
        let has_flag = |other: &&Spec| {
            (other.args)()
                .iter()
                .any(|arg| arg.get_long() == Some(name))
        };
        if let Some(owner) = specs().filter(|_| meant.is_none()).find(has_flag) {
            output::warning(&format!(
                "--{name} is a flag of {}, not of search, so it was searched for as text. If you meant that, put -- before it.",
                owner.name
            ));
        }
    }
    Ok(())
}

pub fn overview() -> Command {
    Command::new("agent-mail")
        .version(env!("CARGO_PKG_VERSION"))
        .about("A mailbox for coding agents. Agents: run `agent-mail describe`.")
        // `take_mailbox_flag` reads this flag, which is here only to be shown.
        .arg(super::spec::text(
            "db",
            "FILE",
            "Before the command: the mailbox, in place of $AGENT_MAIL_DB",
        ))
        .subcommands(specs().map(|spec| spec.command().about(spec.summary())))
}

/// The command `name`, or the subcommand of it that the next word names.
fn find_command(
    name: &str,
    words: &mut Peekable<impl Iterator<Item = OsString>>,
) -> Result<&'static Spec> {
    let spec = find_among(specs().collect(), name).map_err(Error::Missing)?;
    match words.next_if(|word| {
        !spec.subcommands().is_empty() && !word.as_encoded_bytes().starts_with(b"-")
    }) {
        Some(word) => {
            find_among(spec.subcommands().into(), &word.to_string_lossy()).map_err(Error::Missing)
        }
        None => Ok(spec),
    }
}

/// The command of this full name, such as `send` or `relay run`.
pub fn find(name: &str) -> Result<&'static Spec, String> {
    let mut subcommands = specs().flat_map(|spec| spec.subcommands().iter().copied());
    subcommands
        .find(|spec| spec.name == name)
        .map_or_else(|| find_among(specs().collect(), name), Ok)
}

fn find_among(specs: Vec<&'static Spec>, name: &str) -> Result<&'static Spec, String> {
    specs
        .iter()
        .copied()
        .find(|spec| spec.word() == name)
        .ok_or_else(|| {
            let names: Vec<_> = specs.iter().map(|spec| spec.word()).collect();
            let hint = nearest(name, names.clone())
                .map(|name| format!(" Did you mean {name}?"))
                .unwrap_or_default();
            format!(
                "Unknown command: '{}'.{hint} Commands: {}.",
                clip(name),
                names.join(", ")
            )
        })
}

fn explain(spec: &Spec, error: &clap::Error) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let arg = context(ContextKind::InvalidArg);
    let value = context(ContextKind::InvalidValue);
    let flag = clip(arg.split([' ', '=']).next().unwrap_or_default());
    let usage = || usage_line(spec);
    match error.kind() {
        ErrorKind::UnknownArgument if arg.starts_with('-') => {
            unknown_flag(spec, &flag, &context(ContextKind::SuggestedArg))
        }
        ErrorKind::UnknownArgument if spec.name == "status" && arg.contains(':') => {
            format!(
                "status takes the address as a flag: agent-mail status --agent {}",
                shell_word(&clip(&arg))
            )
        }
        ErrorKind::UnknownArgument => {
            format!(
                "Unexpected argument: '{}'. Quote a value that has spaces. {}",
                clip(&arg),
                usage()
            )
        }
        ErrorKind::ArgumentConflict => format!("{flag} was given more than once. Give it once."),
        ErrorKind::TooManyValues => {
            format!(
                "{flag} takes no value, got '{}'. Give {flag} alone.",
                clip(&value)
            )
        }
        ErrorKind::InvalidValue if value.is_empty() => format!("{flag} needs a value: {arg}."),
        ErrorKind::InvalidValue => {
            let name = flag.trim_matches(['<', '>']);
            let valid = context(ContextKind::ValidValue);
            format!("Unknown {name}: '{}'. Use one of {valid}.", clip(&value))
        }
        ErrorKind::ValueValidation => {
            let whole = (spec.args)()
                .iter()
                .any(|arg| arg.get_long() == flag.get(2..) && describe::type_of(arg) == "int");
            format!(
                "{flag} must be a {}number, got '{}'.",
                if whole { "whole " } else { "" },
                clip(&value)
            )
        }
        ErrorKind::MissingRequiredArgument => {
            format!(
                "{} needs {}. {}",
                spec.name,
                arg.replace(['<', '>', '.'], ""),
                usage()
            )
        }
        ErrorKind::InvalidUtf8 => {
            "An argument is not valid UTF-8. Convert it, or use --body-file for a body.".into()
        }
        other => format!("{other}: {}. {}", clip(&arg), usage()),
    }
}

fn unknown_flag(spec: &Spec, flag: &str, suggested: &str) -> String {
    let hint = if suggested.is_empty() {
        usage_line(spec)
    } else {
        format!("Did you mean {suggested}?")
    };
    format!("Unknown flag for {}: {flag}. {hint}", spec.name)
}

fn usage_line(spec: &Spec) -> String {
    let words = (spec.args)()
        .into_iter()
        .filter(|arg| !arg.is_hide_set())
        .map(|arg| {
            let value = arg.get_value_names().map(|names| names[0].to_string());
            let flag = arg.get_long().map(|long| format!("--{long}"));
            let flag = flag.or(arg.is_last_set().then(|| "--".into()));
            let word = flag.into_iter().chain(value).collect::<Vec<_>>().join(" ");
            if arg.is_required_set() || spec.needs.contains(&arg.get_id().as_str()) {
                word
            } else {
                format!("[{word}]")
            }
        });
    format!(
        "Usage: agent-mail {} {}",
        spec.name,
        words.collect::<Vec<_>>().join(" ")
    )
}
