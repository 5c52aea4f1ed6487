use serde_json::json;

use crate::{
    cli::{
        fields::Fields,
        spec::{Args, Spec, for_people, text},
    },
    mail::error::Result,
    mailbox::team::status::{AgentStatus, StatusRequest},
    process::{keys, output},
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
    output_fields: keys::required::<AgentStatus>,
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
    let fields = Fields::parse::<AgentStatus>(args, None)?;
    let mailbox = crate::process::mailbox()?;
    let rows = mailbox.status(&args.request::<StatusRequest>(&["fields"])?)?;
    args.answer(
        || match &fields {
            Some(fields) => rows
                .iter()
                .map(|row| fields.apply(&output::snake(row)))
                .collect(),
            None => output::snake(&rows),
        },
        |printer| printer.status(&rows),
    )
}
