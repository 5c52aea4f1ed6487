use std::time::Duration;

use crate::{
    cli::spec::{Args, Spec, agent, text},
    mail::error::Result,
    mailbox::messages::listen::Arrival,
    process::{advice::Noted, keys, output, waiting::Waiting},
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
    output_fields: keys::required::<Noted<Arrival>>,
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
        // Each line has a write of its own, so that a kill never leaves half of one.
        for arrival in arrivals {
            let line = output::snake(Noted::new(arrival));
            output::text(&output::render_line(&line))?;
        }
    }
    Ok(())
}
