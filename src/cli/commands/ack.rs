use serde_json::json;

use crate::{
    cli::{
        dialect,
        spec::{Args, Spec, agent, ids, switch},
    },
    mail::{error::Result, terms::Shell},
    process::{answer::changing_mailbox, output, render},
};

pub const SPEC: Spec = Spec {
    name: "ack",
    about: "Record that you have acted on your mail.",
    mutating: true,
    args: || {
        vec![
            agent(),
            ids("Message ids"),
            switch("all", "All the mail that you have read"),
        ]
    },
    needs: &["agent"],
    output_fields: &[
        "agent",
        "acked_at",
        "count",
        "message_ids",
        "reachable",
        "next",
    ],
    notes: None,
    examples: &["ack app:worker ID", "ack app:worker --all"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let (agent, selection) = args.agent_and_selection()?;
    let (mailbox, pending) = changing_mailbox()?;
    let acked = mailbox.ack(&agent, &selection)?;
    let answer = json!({
        "agent": *agent, "acked_at": acked.acked_at, "count": acked.ids.len(), "message_ids": acked.ids,
        "skipped_unread": acked.skipped_unread, "skipped_busy": acked.skipped_busy,
    });
    let answer = output::without_empty(answer, &["skipped_unread", "skipped_busy"]);
    let answer = render::with_open_tasks(answer, &agent, acked.open_tasks.unwrap_or(0), &Shell);
    pending.finish(
        &dialect::with_next_steps(answer, &agent, &acked.next_steps),
        || format!("acknowledged [{}]", acked.ids.join(", ")),
    )
}
