use serde_json::{Value, json};

use crate::{
    cli::{
        dialect,
        error::CliError,
        spec::{Args, Spec, agent, minutes, number, switch, text},
    },
    mail::error::Result,
    mailbox::{
        messages::watch::{DEFAULT_TIMEOUT, UnreadMail},
        wait::Step,
    },
    process::{output, waiting::Waiting},
};

/// Flags that models guess at, with what to do instead.
const REFUSED: [(&str, &str); 2] = [
    (
        "timeout",
        "Use --timeout-minutes (5 to 240; the default is 55), or --once to check without waiting.",
    ),
    (
        "poll",
        "A watch is woken when mail arrives: leave the flag out, and set --timeout-minutes or --once if needed.",
    ),
];

pub const SPEC: Spec = Spec {
    name: "watch",
    about: "Block until there is unread mail. Marks nothing: follow it with read.",
    mutating: false,
    args: || {
        let flags = [
            agent(),
            number(
                "timeout-minutes",
                "5 to 240. The default wakes inside a one-hour prompt cache",
            )
            .default_value("55"),
            switch("once", "Check without waiting"),
        ];
        flags
            .into_iter()
            .chain(REFUSED.map(|(name, _)| text(name, "N", "").num_args(0..=1).hide(true)))
            .collect()
    },
    needs: &["agent"],
    output_fields: &[
        "agent",
        "messages",
        "count",
        "timeout",
        "reachable",
        "next",
        "note",
    ],
    notes: Some(|| json!({ "message_fields": ["id", "sender", "subject", "type", "created"] })),
    examples: &["watch app:worker", "watch app:worker --once"],
    run,
};

fn run(args: &Args) -> Result<()> {
    if let Some((name, instead)) = REFUSED.iter().find(|(name, _)| args.is_given(name)) {
        return Err(CliError::GuessedWatchFlag {
            flag: name,
            instead,
        }
        .into());
    }
    let agent = args.agent()?;
    args.exclude("once", &["timeout-minutes"], "Choose one.")?;
    let timeout = minutes(args, "timeout-minutes", 5.0..=240.0)?.unwrap_or(DEFAULT_TIMEOUT);
    let mailbox = crate::process::mailbox()?;
    // Kept to the end, so that taking down its bell does not delay the answer.
    let mut waiting =
        (!args.is_given("once")).then(|| Waiting::start(&mailbox, UnreadMail(agent.clone())));
    let unread = match &mut waiting {
        Some(waiting) => {
            // Compiles the queries that follow a wake-up now, while there is time.
            if matches!(waiting.wait.step(&mailbox)?, Step::Sleep(_)) {
                mailbox.next_steps(&agent)?;
            }
            waiting.finish(timeout)?.unwrap_or_default()
        }
        None => mailbox.watch_once(&agent)?,
    };
    let answer = json!({
        "agent": *agent,
        "note": output::note_if(!unread.messages.is_empty()),
        "messages": unread.messages.iter().map(dialect::envelope).collect::<Value>(),
        "count": unread.messages.len(),
        "remaining": unread.remaining,
        "timeout": unread.messages.is_empty(),
    });
    let answer = output::without_empty(answer, &["note", "remaining"]);
    output::answer(&dialect::with_next_steps(
        answer,
        &agent,
        &mailbox.next_steps(&agent)?,
    ))
}
