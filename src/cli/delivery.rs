//! `complete`, `release` and `extend`: the commands that take a delivery's token.

use clap::Arg;

use super::{
    claim, output,
    spec::{Args, Spec, number, positional, switch, text},
};
use crate::{
    mail::error::{Error, Result},
    mailbox::{
        Mailbox,
        delivery::{ExtendOptions, Outcome, ReleaseOptions},
    },
};

const MAX_DELAY_SECONDS: f64 = 4_200_000.0;

pub const COMPLETE: Spec = Spec {
    name: "complete",
    about: "Finish a claimed message. To reply as well, use send --complete instead.",
    mutating: true,
    args: || vec![token()],
    needs: &[],
    output_fields: &["id", "status"],
    notes: None,
    examples: &["complete TOKEN"],
    run: |args| with_token(args, Mailbox::complete),
};

pub const RELEASE: Spec = Spec {
    name: "release",
    about: "Give a claimed message back, or fail it.",
    args: || {
        vec![
            token(),
            number(
                "delay-seconds",
                "How long before it can be claimed again; it fails 24 hours after its first claim",
            )
            .default_value("0"),
            switch("fail", "Move it to the failed folder"),
            text("reason", "TEXT", "Shown in the failed folder; the first 300 characters are kept"),
        ]
    },
    examples: &["release TOKEN --delay-seconds 60", "release TOKEN --fail --reason 'No such branch'"],
    run: release,
    ..COMPLETE
};

pub const EXTEND: Spec = Spec {
    name: "extend",
    about: "Renew the lease on a claimed message, from now.",
    args: || vec![token(), claim::lease_arg()],
    output_fields: &["id", "status", "lease_expires_at"],
    examples: &["extend TOKEN --lease-minutes 60"],
    run: |args| {
        let options = ExtendOptions { lease_ms: claim::lease_ms(args)? };
        with_token(args, |mailbox, token| mailbox.extend(token, &options))
    },
    ..COMPLETE
};

fn token() -> Arg {
    positional("token", "TOKEN", "From claim").required(true)
}

fn release(args: &Args) -> Result<()> {
    let delay = args.get::<f64>("delay-seconds");
    if let Some(delay) = delay.filter(|delay| !(0.0..=MAX_DELAY_SECONDS).contains(delay)) {
        return Err(Error::Invalid(format!(
            "--delay-seconds must be between 0 and {MAX_DELAY_SECONDS}, got {delay}."
        )));
    }
    let delay_ms = delay.map(|seconds| (seconds * 1000.0) as u32);
    let options = ReleaseOptions {
        delay_ms,
        fail: args.is_given("fail"),
        reason: args.text("reason"),
        back_off: false,
    };
    with_token(args, |mailbox, token| mailbox.release(token, &options))
}

fn with_token(args: &Args, action: impl FnOnce(&Mailbox, &str) -> Result<Outcome>) -> Result<()> {
    let mailbox = super::mailbox()?;
    let outcome = action(&mailbox, &args.text("token").unwrap_or_default())?;
    let answered =
        output::receipt(&output::snake(&outcome), || format!("{} is {}", outcome.id, outcome.status));
    claim::log(outcome.failure.as_slice());
    answered
}
