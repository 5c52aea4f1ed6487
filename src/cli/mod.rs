//! The command line: parse, call the core, render. It holds no mail rule.

mod ack;
mod ask;
mod body;
mod claim;
mod cleanup;
mod consume;
mod delivery;
mod describe;
mod dialect;
mod invocation;
mod list;
mod listen;
mod output;
mod read;
mod search;
mod send;
mod shelve;
mod show;
mod spec;
mod status;
mod usage;
mod waiting;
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
const MORE: [&Spec; 13] = [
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
];

fn specs() -> impl Iterator<Item = &'static Spec> {
    ORIGINAL.into_iter().chain(MORE)
}

pub fn main() -> ExitCode {
    waiting::end_with_launcher();
    std::panic::set_hook(Box::new(|panic| {
        output::error(&format!(
            "Internal error in agent-mail {}: {panic}. Please report it.",
            env!("CARGO_PKG_VERSION")
        ));
    }));
    let outcome = std::panic::catch_unwind(|| run(std::env::args_os().skip(1).collect()));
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

fn unopened_mailbox() -> Result<Mailbox> {
    Ok(Mailbox::new(Location::usual(std::env::var_os(location::VARIABLE))?, Durability::Power, PATIENCE))
}

/// The mailbox, once there is somewhere to answer. No change commits until the answer's first byte
/// is out, so a command that cannot answer changes nothing.
fn mailbox() -> Result<Mailbox> {
    output::wait_until_writable()?;
    let mut mailbox = unopened_mailbox()?;
    mailbox.before_commit(output::begin_object);
    Ok(mailbox)
}
