use serde_json::json;

use crate::{
    cli::{
        dialect::{self, Fields},
        spec::{Args, Spec, agent, for_people, integer, switch, text},
    },
    mail::{
        error::{Error, Result},
        terms::Shell,
    },
    mailbox::messages::read::ReadRequest,
    process::{output, render},
};

pub const SPEC: Spec = Spec {
    name: "read",
    about: "Show unread mail, urgent then oldest first, and mark it read.",
    mutating: false,
    args: || {
        vec![
            agent(),
            switch("all", "Include mail already read"),
            switch("unacked", "All unacknowledged mail: use after a restart"),
            text("from", "AGENT", "Only from this sender"),
            integer(
                "limit",
                "Most messages; if omitted, also stops before 24000 bytes",
            )
            .default_value("20"),
            text(
                "thread",
                "ID",
                "The whole conversation of this id; marks nothing",
            ),
            switch("no-mark-read", "Leave the mail unread"),
            switch("ack", "Also acknowledge what is shown"),
            text("fields", "LIST", "Only these output_fields, with commas"),
            for_people(),
        ]
    },
    needs: &["agent"],
    output_fields: dialect::MESSAGE_FIELDS,
    notes: Some(
        || json!({ "returns": "{agent, note?, messages, count, remaining?, open_tasks?, reachable, next}" }),
    ),
    examples: &["read app:worker", "read app:worker --unacked"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let fields = Fields::parse(args, dialect::MESSAGE_FIELDS, dialect::OCCASIONAL_FIELDS)?;
    let request: ReadRequest = args.request(&["agent", "fields", "thread"])?;
    let printer = args.printer()?;
    output::wait_until_writable()?;
    let mailbox = crate::process::unopened_mailbox()?;
    let thread = args.text("thread");
    let reading = match &thread {
        Some(id) => mailbox.peek_thread(&agent, id, &request)?,
        None => mailbox.peek(&agent, &request)?,
    };
    let rows: Vec<_> = reading
        .messages()
        .map(|message| fields.apply(dialect::message(message)))
        .collect();
    // With --fields, the rows may hold nothing that a sender wrote.
    let has_text = rows.iter().any(|row| {
        ["subject", "body", "refs"]
            .iter()
            .any(|key| row.get(key).is_some())
    });
    let render = |shown: usize| {
        let answer = json!({
            "agent": *agent, "note": output::note_if(has_text), "messages": rows[..shown], "count": shown,
            "remaining": reading.remaining(shown),
        });
        let answer = output::without_empty(answer, &["note", "remaining"]);
        let answer = render::with_open_tasks(answer, &agent, reading.open_tasks(), &Shell);
        output::render(&dialect::with_next_steps(
            answer,
            &agent,
            &reading.next_steps(shown),
        ))
    };
    let (shown, answer) = match printer {
        Some(printer) => reading.fit(false, |shown| printer.reading(&agent, &reading, shown)),
        None => reading.fit(thread.is_none() && !args.is_given("limit"), render),
    };
    if let Some(id) = thread.filter(|_| rows.is_empty()) {
        output::warning(&Error::no_message(&id).to_string());
    }
    output::text(&answer).map_err(|error| error.noting("No mail was marked; read it again."))?;
    mailbox
        .mark(&reading, shown)
        .map_err(|error| error.noting("The mail above was not marked, and will be shown again."))
}
