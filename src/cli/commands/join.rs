use crate::{
    cli::spec::{Args, Spec, positional, text},
    mail::error::Result,
    mailbox::team::membership::Joined,
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "join",
    about: "Take an address and a role. With --session, the hooks and mail tools of that conversation keep the address.",
    mutating: true,
    args: || {
        vec![
            positional("agent", "AGENT", "The address to take").required(true),
            text(
                "session",
                "SESSION",
                "The conversation's id, as given when it began",
            ),
            text(
                "role",
                "TEXT",
                "What you are for or are doing now; one line of at most 120 characters",
            ),
        ]
    },
    needs: &[],
    output_fields: keys::all::<Joined>,
    notes: None,
    examples: &[
        "join app:reviewer --session 7f3a",
        "join app:reviewer --role 'Reviews the schema'",
    ],
    run,
};

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let request = args.request(&["agent"])?;
    let (mailbox, pending) = changing_mailbox()?;
    let joined = mailbox.join(&agent, &request)?;
    pending.finish(&output::snake(&joined), || format!("joined as {agent}"))
}
