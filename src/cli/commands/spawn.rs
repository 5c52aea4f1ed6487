use clap::Arg;

use crate::{
    cli::spec::{Args, Spec, positional, text},
    mail::error::Result,
    mailbox::workers::Spawned,
    process::{keys, mailbox, output},
    workers::{self, Caller},
};

pub const SPEC: Spec = Spec {
    name: "spawn",
    about: "Start or resume a worker. It runs in tmux, in a worktree of its own on the branch agent/NAME. With another runtime's \
            profile, that one takes over an ended worker's address, worktree and tasks. This is for the person: an agent uses mail_spawn.",
    mutating: true,
    args: || {
        vec![
            worker(),
            text(
                "profile",
                "PROFILE",
                "claude, codex, gemini, opencode or one of workers.toml (default: its last, or the only runtime that is set up)",
            ),
            text("base", "REF", "Where a new branch starts (default: HEAD)"),
            text(
                "role",
                "TEXT",
                "What it is for; one line of at most 120 characters",
            ),
        ]
    },
    needs: &[],
    output_fields: keys::all::<Spawned>,
    notes: None,
    examples: &["spawn app:api --profile codex --role 'Builds the API'"],
    run,
};

pub(super) fn worker() -> Arg {
    positional("agent", "AGENT", "The worker's address").required(true)
}

fn run(args: &Args) -> Result<()> {
    let order = (&args.agent()?, &args.request(&["agent"])?);
    let spawned = workers::spawn(&mailbox()?, order, (&Caller::Person, ".".as_ref()), &|| {
        false
    })?;
    output::answer(&output::snake(spawned))
}
