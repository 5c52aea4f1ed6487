use serde_json::json;

use crate::{
    cli::{
        dialect::Fields,
        spec::{Args, Spec, for_people, text},
    },
    mail::error::Result,
    mailbox::team::status::StatusRequest,
    process::output,
};

pub const SPEC: Spec = Spec {
    name: "status",
    about: "Show each agent's counts, and whether it is watching.",
    mutating: false,
    args: || {
        vec![
            text("agent", "AGENT", "Only this agent"),
            text("project", "PROJECT", "Only this project"),
            text("fields", "LIST", "Only these output_fields, with commas"),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: &[
        "agent",
        "unread",
        "unacked",
        "watching",
        "last_seen",
        "watch_state",
        "released_at",
        "in_progress",
        "failed",
    ],
    notes: Some(|| {
        json!({ "field_notes": {
            "watching": "Watched in the last 60 s",
            "watch_state": "armed (waiting now), released, stale (killed) or never",
        }})
    }),
    examples: &["status --project app"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let fields = Fields::parse(args, SPEC.output_fields, &["home"])?;
    let mailbox = crate::process::mailbox()?;
    let rows = mailbox.status(&args.request::<StatusRequest>(&["fields"])?)?;
    args.answer(
        || {
            rows.iter()
                .map(|row| fields.apply(output::snake(row)))
                .collect()
        },
        |printer| printer.status(&rows),
    )
}
