use clap::{Arg, ArgAction, ValueHint};

use crate::{
    cli::spec::{Args, Spec, agent, number, positional},
    mail::{address::Address, error::Result},
    mailbox::team::reservations::{ReserveRequest, Reserved},
    process::{answer::changing_mailbox, default_agent, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "reserve",
    about: "Warn others off editing files or folders. All or nothing; reserving again \
            renews. It covers the same paths in every worktree.",
    mutating: true,
    args: || {
        vec![
            agent(),
            paths(),
            number("minutes", "How long, up to 1440").default_value("60"),
        ]
    },
    needs: &["agent", "paths"],
    output_fields: keys::all::<Reserved>,
    notes: None,
    examples: &["reserve app:worker src/parser README.md"],
    run,
};

pub fn paths() -> Arg {
    positional("paths", "PATH", "Files or folders; they need not exist")
        .num_args(1..)
        .action(ArgAction::Append)
        .value_hint(ValueHint::AnyPath)
}

/// Parses `AGENT PATH…`. A caller that has a default address may leave AGENT out.
pub fn agent_and_paths(args: &Args) -> Result<(Address, Vec<String>)> {
    let mut first = args.text("agent");
    let mut paths = args.texts("paths").unwrap_or_default();
    if let Some(path) = first.take_if(|word| default_agent().is_some() && !word.contains(':')) {
        paths.insert(0, path);
    }
    Ok((args.agent_or_default(first)?, paths))
}

fn run(args: &Args) -> Result<()> {
    let (agent, paths) = agent_and_paths(args)?;
    let (mailbox, pending) = changing_mailbox()?;
    // `args.request` goes through JSON, in which NaN and infinity would become null, and so the default.
    let reserved = mailbox.reserve(
        &agent,
        &ReserveRequest {
            paths,
            minutes: args.get("minutes"),
            cwd: None,
        },
    )?;
    pending.finish(&output::snake(reserved), || "the paths are reserved".into())
}
