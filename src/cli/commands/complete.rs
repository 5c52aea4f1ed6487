use clap::Arg;

use super::claim;
use crate::{
    cli::spec::{Args, Spec, positional},
    mail::error::Result,
    mailbox::{Mailbox, delivery::lease::Outcome},
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "complete",
    about: "Finish a claimed message. To reply as well, use send --complete instead.",
    mutating: true,
    args: || vec![token()],
    needs: &[],
    output_fields: keys::all::<Outcome>,
    notes: None,
    examples: &["complete TOKEN"],
    run: |args| with_token(args, Mailbox::complete),
};

pub(super) fn token() -> Arg {
    positional("token", "TOKEN", "From claim").required(true)
}

pub(super) fn with_token(
    args: &Args,
    action: impl FnOnce(&Mailbox, &str) -> Result<Outcome>,
) -> Result<()> {
    let (mailbox, pending) = changing_mailbox()?;
    let outcome = action(&mailbox, &args.text("token").unwrap_or_default())?;
    let answered = pending.finish(&output::snake(&outcome), || {
        format!("{} is {}", outcome.id, outcome.status)
    });
    claim::log(outcome.failure.as_slice());
    answered
}
