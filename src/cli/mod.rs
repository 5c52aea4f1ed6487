//! The command line: parse, call the core, render. It holds no mail rule.

mod body;
mod commands;
mod desktop;
mod dialect;
mod error;
mod fields;
mod markdown;
mod spec;
mod text;
mod usage;

use std::{ffi::OsString, process::ExitCode};

use self::commands::{hook, specs};
use crate::{
    mail::{
        bad_input::BadInput,
        error::{Error, Result},
    },
    mailbox::location,
    process::{output, signals},
};

pub fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::process::heap::prepare();
    signals::end_with_launcher();
    let mut args: Vec<_> = std::env::args_os().skip(1).collect();
    take_mailbox_flag(&mut args);
    if args.first().is_some_and(|name| name == hook::SPEC.name) {
        return hook::never_failing(|| run(args));
    }
    crate::process::find_origin_with(crate::runtimes::identity::shell_origin);
    std::panic::set_hook(Box::new(|panic| {
        output::error(&format!(
            "Internal error in agent-mail {}: {panic}. Please report it.",
            env!("CARGO_PKG_VERSION")
        ));
    }));
    let outcome = std::panic::catch_unwind(|| run(args));
    signals::obey_signal();
    match outcome {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            output::error(&error.to_string());
            exit_code(&error).into()
        }
        Err(_) => ExitCode::FAILURE,
    }
}

/// `--db FILE` or `--db=FILE` before the command sets `AGENT_MAIL_DB`, for this process and those that it starts.
#[allow(unsafe_code, reason = "the environment has no safe setter")]
fn take_mailbox_flag(args: &mut Vec<OsString>) {
    let joined = args
        .first()
        .and_then(|flag| flag.to_str()?.strip_prefix("--db="));
    let (file, words) = match (&args[..], joined) {
        (_, Some(file)) => (file.into(), 1),
        ([flag, file, ..], _) if flag == "--db" => (file.clone(), 2),
        _ => return,
    };
    // SAFETY: No other thread has been started.
    unsafe { std::env::set_var(location::VARIABLE, file) };
    args.drain(..words);
}

fn run(args: Vec<OsString>) -> Result<()> {
    match usage::parse(args)? {
        usage::Request::Run(spec, args) => (spec.run)(&args),
        usage::Request::Print(text) => output::text(&text),
    }
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Missing(_) | Error::Input(BadInput::Incomplete { .. }) => 2,
        Error::Problems(problems) => problems.iter().map(exit_code).max().unwrap_or(1),
        // EX_TEMPFAIL
        _ if error.retryable() => 75,
        _ => 1,
    }
}
