use clap::ArgAction;

use crate::{
    cli::{
        dialect::ReceiptRow,
        spec::{Args, Spec, agent, id, switch, text},
    },
    mail::{draft::To, error::Result, terms::Shell},
    mailbox::tasks::reassign::ReassignRequest,
    process::{answer::changing_mailbox, keys, render::SendAnswer},
};

pub const SPEC: Spec = Spec {
    name: "reassign",
    about: "Give a task that you sent to another agent. It is cancelled if still open, and sent again in its thread. \
            Tasks that waited for it wait for the new one.",
    mutating: true,
    args: || {
        vec![
            agent(),
            id("The task's id"),
            text(
                "to",
                "AGENT",
                "An address; with --any, a list or 'project:*'",
            )
            .action(ArgAction::Append),
            switch("any", "Pick whoever is free"),
            text(
                "note",
                "TEXT",
                "For the new recipient; at most 500 characters",
            ),
            text("due", "WHEN", "A new deadline"),
        ]
    },
    needs: &["agent", "message_id", "to"],
    output_fields: || [keys::required::<ReceiptRow>(), vec!["task".into()]].concat(),
    notes: None,
    examples: &["reassign app:lead TASK --to app:worker-2"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let (agent, id) = args.agent_and_id()?;
    let request = ReassignRequest {
        to: args.texts("to").map(To::Many),
        any: args.is_given("any"),
        note: args.text("note"),
        due: args.text("due"),
        by: None,
    };
    let (mailbox, pending) = changing_mailbox()?;
    let receipt = mailbox.reassign(&agent, &id, request)?;
    let stands = format!("sent {}", receipt.id);
    let sent = receipt.into();
    let answer = SendAnswer::new(&mailbox, &sent, ReceiptRow::new, &Shell);
    pending.finish(&answer, || stands)
}
