use super::{claim, complete::token};
use crate::{
    cli::spec::{Args, Spec},
    mail::error::Result,
    mailbox::delivery::lease::{ExtendRequest, Extended},
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "extend",
    about: "Renew the lease on a claimed message, from now.",
    args: || vec![token(), claim::lease_arg()],
    output_fields: keys::all::<Extended>,
    examples: &["extend TOKEN --lease-minutes 60"],
    run,
    ..super::complete::SPEC
};

fn run(args: &Args) -> Result<()> {
    let request = ExtendRequest {
        lease_ms: claim::lease_ms(args)?,
    };
    let (mailbox, pending) = changing_mailbox()?;
    let extended = mailbox.extend(&args.text("token").unwrap_or_default(), &request)?;
    pending.finish(&output::snake(&extended), || {
        format!("{} is {}", extended.id, extended.status)
    })
}
