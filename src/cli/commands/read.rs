use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{
        dialect::MessageRow,
        fields::Fields,
        spec::{Args, Spec, agent, for_people, integer, switch, text},
    },
    mail::{
        error::{Error, Result},
        message::Stamped,
        terms::Shell,
    },
    mailbox::messages::read::{ReadRequest, Reading},
    process::{keys, output, render::ReadAnswer},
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
    output_fields: keys::required::<MessageRow>,
    notes: Some(|| json!({ "returns": outline() })),
    examples: &["read app:worker", "read app:worker --unacked"],
    run,
};

/// The keys around the messages, as `{agent, note?, …}`.
fn outline() -> String {
    let keys = keys::of::<ReadAnswer<MessageRow>>().into_iter();
    let names: Vec<_> = keys
        .map(|key| key.name + if key.is_optional { "?" } else { "" })
        .collect();
    format!("{{{}}}", names.join(", "))
}

/// How many of `rows` are shown, and the JSON that shows them.
fn fit_json(
    agent: &str,
    reading: &Reading,
    rows: &[impl Serialize],
    has_text: bool,
    is_bounded: bool,
) -> (usize, String) {
    reading.fit(is_bounded, |shown| {
        output::render(&ReadAnswer::new(
            agent,
            reading,
            &rows[..shown],
            has_text && shown > 0,
            &Shell,
        ))
    })
}

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let fields = Fields::parse(args, Some(MessageRow::new(&Stamped::default())))?;
    let request: ReadRequest = args.request(&["agent", "fields", "thread"])?;
    let printer = args.printer()?;
    output::wait_until_writable()?;
    let mailbox = crate::process::unopened_mailbox()?;
    let thread = args.text("thread");
    let reading = match &thread {
        Some(id) => mailbox.peek_thread(&agent, id, &request)?,
        None => mailbox.peek(&agent, &request)?,
    };
    let rows: Vec<_> = reading.messages().map(MessageRow::new).collect();
    let is_bounded = thread.is_none() && !args.is_given("limit");
    let (shown, answer) = match (printer, fields) {
        (Some(printer), _) => reading.fit(false, |shown| printer.reading(&agent, &reading, shown)),
        (None, None) => fit_json(&agent, &reading, &rows, true, is_bounded),
        (None, Some(fields)) => {
            let rows: Vec<_> = rows
                .iter()
                .map(|row| fields.apply(&output::to_value(row)))
                .collect();
            // With --fields, the rows may hold nothing that a sender wrote.
            let has_text = ["subject", "body", "refs"]
                .iter()
                .any(|key| fields.has(key));
            fit_json(&agent, &reading, &rows, has_text, is_bounded)
        }
    };
    if let Some(id) = thread.filter(|_| rows.is_empty()) {
        output::warning(&Error::no_message(&id).to_string());
    }
    output::text(&answer).map_err(|error| error.noting("No mail was marked; read it again."))?;
    mailbox
        .mark(&reading, shown)
        .map_err(|error| error.noting("The mail above was not marked, and will be shown again."))
}
