use crate::{
    cli::spec::{Args, Spec, positional},
    mail::error::Result,
    mailbox::team::membership::Retired,
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "retire",
    about: "Take an agent off the team. It leaves who and project:*, and mail to it is refused; what it has is kept. Joining, \
            reading, claiming or watching as it brings it back.",
    mutating: true,
    args: || vec![positional("agent", "AGENT", "The agent to retire").required(true)],
    needs: &[],
    output_fields: keys::all::<Retired>,
    notes: None,
    examples: &["retire app:worker"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let (mailbox, pending) = changing_mailbox()?;
    pending.finish(&output::snake(mailbox.retire(&agent)?), || {
        format!("{agent} is retired")
    })
}
