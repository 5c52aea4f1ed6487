use super::complete::{token, with_token};
use crate::{
    cli::spec::{Args, Spec, number, switch, text},
    mail::{bad_input::BadInput, error::Result},
    mailbox::delivery::lease::ReleaseRequest,
};

const MAX_DELAY_SECONDS: f64 = 4_200_000.0;

pub const SPEC: Spec = Spec {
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
            text(
                "reason",
                "TEXT",
                "Shown in the failed folder; the first 300 characters are kept",
            ),
        ]
    },
    examples: &[
        "release TOKEN --delay-seconds 60",
        "release TOKEN --fail --reason 'No such branch'",
    ],
    run,
    ..super::complete::SPEC
};

fn run(args: &Args) -> Result<()> {
    let delay = args.get::<f64>("delay-seconds");
    BadInput::check_range("delay_ms", delay.unwrap_or(0.0), 0.0..=MAX_DELAY_SECONDS)?;
    let delay_ms = delay.map(|seconds| (seconds * 1000.0) as u32);
    let options = ReleaseRequest {
        delay_ms,
        fail: args.is_given("fail"),
        reason: args.text("reason"),
        back_off: false,
    };
    with_token(args, |mailbox, token| mailbox.release(token, &options))
}
