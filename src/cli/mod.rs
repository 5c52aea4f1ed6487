//! The command line: parse, call the core, render. It holds no mail rule.

mod ack;
mod ask;
mod backup;
pub mod body;
mod claim;
mod cleanup;
mod completions;
mod consume;
mod delivery;
mod describe;
mod dialect;
mod doctor;
mod export;
mod import;
pub mod invocation;
mod list;
mod listen;
mod markdown;
pub mod output;
mod progress;
mod read;
mod relay;
mod runtime;
mod search;
mod send;
mod shelve;
mod show;
pub mod spec;
mod status;
mod usage;
mod view;
pub mod waiting;
mod watch;

use std::{ffi::OsString, process::ExitCode};

use self::spec::Spec;
use crate::{
    mail::error::{Error, Result},
    mailbox::{
        Durability, Mailbox, PATIENCE,
        location::{self, Location},
    },
};

/// The Python tool's seven, which `describe` gives in full.
const ORIGINAL: [&Spec; 7] =
    [&describe::SPEC, &send::SPEC, &read::SPEC, &watch::SPEC, &ack::SPEC, &status::SPEC, &cleanup::SPEC];

/// The other commands meant for agents.
const MORE: [&Spec; 14] = [
    &list::SPEC,
    &show::SPEC,
    &search::SPEC,
    &shelve::ARCHIVE,
    &shelve::DELETE,
    &ask::SPEC,
    &listen::SPEC,
    &claim::SPEC,
    &delivery::COMPLETE,
    &delivery::RELEASE,
    &delivery::EXTEND,
    &shelve::RETRY,
    &consume::SPEC,
    &runtime::JOIN,
];

/// Those for people and runtimes, which `describe` leaves out.
const UNLISTED: [&Spec; 10] = [
    &view::SPEC,
    &doctor::SPEC,
    &backup::SPEC,
    &export::SPEC,
    &import::SPEC,
    &completions::SPEC,
    &relay::SPEC,
    &runtime::SETUP,
    &runtime::MCP,
    &runtime::HOOK,
];

fn specs() -> impl Iterator<Item = &'static Spec> {
    ORIGINAL.into_iter().chain(MORE).chain(UNLISTED)
}

pub fn main() -> ExitCode {
    waiting::end_with_launcher();
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if args.first().is_some_and(|name| name == runtime::HOOK.name) {
        return runtime::never_failing(|| run(args));
    }
    std::panic::set_hook(Box::new(|panic| {
        output::error(&format!(
            "Internal error in agent-mail {}: {panic}. Please report it.",
            env!("CARGO_PKG_VERSION")
        ));
    }));
    let outcome = std::panic::catch_unwind(|| run(args));
    waiting::obey_signal();
    match outcome {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            output::error(&error.to_string());
            exit_code(&error).into()
        }
        Err(_) => ExitCode::FAILURE,
    }
}

fn run(args: Vec<OsString>) -> Result<()> {
    match usage::parse(args)? {
        usage::Request::Run(spec, args) => (spec.run)(&args),
        usage::Request::Print(text) => output::text(&text),
    }
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Missing(_) => 2,
        Error::Problems(problems) => problems.iter().map(exit_code).max().unwrap_or(1),
        // EX_TEMPFAIL
        _ if error.retryable() => 75,
        _ => 1,
    }
}

pub fn unopened_mailbox() -> Result<Mailbox> {
    Location::usual(std::env::var_os(location::VARIABLE)).map(unopened_mailbox_at)
}

pub fn unopened_mailbox_at(location: Location) -> Mailbox {
    let mut mailbox = Mailbox::new(location, Durability::Power, PATIENCE);
    mailbox.observe(progress::observer());
    mailbox
}

fn mailbox() -> Result<Mailbox> {
    answerable(unopened_mailbox()?)
}

/// The mailbox, once there is somewhere to answer. No change commits until the answer's first byte
/// is out, so a command that cannot answer changes nothing.
fn answerable(mut mailbox: Mailbox) -> Result<Mailbox> {
    output::wait_until_writable()?;
    mailbox.before_commit(output::begin_object);
    Ok(mailbox)
}
