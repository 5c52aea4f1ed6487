use crate::{
    cli::spec::{Args, Spec, for_people, switch, text},
    mail::error::Result,
    mailbox::team::who::WhoRow,
    process::{self, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "who",
    about: "List your teammates and their states. A row also has the agent's role and branch.",
    mutating: false,
    args: || {
        vec![
            text("project", "PROJECT", "Only this project"),
            text("agent", "AGENT", "Only this agent"),
            switch("all", "Also retired agents, and those not seen for a day"),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: keys::all::<WhoRow>,
    notes: Some(|| {
        serde_json::json!({ "states": {
            "working": "In a turn, or holding a lease",
            "idle": "Mail will wake it",
            "away": "Open, but mail will not wake it",
            "blocked": "Waits for a person, or its turn failed: see reason",
            "gone": "Ended or died",
            "unknown": "No evidence",
            "retired": "Takes no mail",
        }})
    }),
    examples: &["who --project app"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let rows = process::mailbox()?.who(&args.request(&[])?)?;
    args.answer(|| output::snake(&rows), |printer| printer.who(&rows))
}
