use std::time::Duration;

use crate::{
    cli::spec::{Args, Spec, agent, text},
    mail::error::Result,
    process::{output, waiting::Waiting},
};

pub const SPEC: Spec = Spec {
    name: "listen",
    about: "Print a JSON line for each unread or arriving message. Runs until stopped; marks nothing.",
    mutating: false,
    args: || {
        vec![
            agent(),
            text(
                "since",
                "CURSOR",
                "Resume after this cursor, or 'now' to skip what is unread",
            ),
        ]
    },
    needs: &["agent"],
    output_fields: &["cursor", "id", "from", "to", "subject", "date", "note"],
    notes: None,
    examples: &["listen app:worker"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let mailbox = crate::process::mailbox()?;
    let mut waiting = Waiting::start(
        &mailbox,
        mailbox.arrivals(agent, args.text("since").as_deref())?,
    );
    mailbox.cache_little();
    while let Some(arrivals) = waiting.next(Duration::MAX)? {
        // A write for each line, so that a kill never leaves half of one.
        for arrival in arrivals {
            let mut line = output::snake(arrival);
            line["note"] = output::NOTE.into();
            output::text(&output::render_line(&line))?;
        }
    }
    Ok(())
}
