use crate::{
    cli::spec::{Args, Spec, agent, id, text},
    mail::error::Result,
    mailbox::tasks::cancel::Cancelled,
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "cancel",
    about: "Withdraw a task or a message that you sent. A recipient that has seen it is told.",
    mutating: true,
    args: || {
        vec![
            agent(),
            id("What you sent"),
            text(
                "reason",
                "TEXT",
                "For the recipient; at most 500 characters",
            ),
        ]
    },
    needs: &["agent", "message_id"],
    output_fields: keys::all::<Cancelled>,
    notes: None,
    examples: &["cancel app:lead TASK --reason 'The plan has changed'"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let (agent, id) = args.agent_and_id()?;
    let request = args.request(&["agent", "message_id"])?;
    let (mailbox, pending) = changing_mailbox()?;
    let cancelled = mailbox.cancel(&agent, &id, &request)?;
    pending.finish(&output::snake(&cancelled), || {
        format!("cancelled {}", cancelled.id)
    })
}
