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
        page,
        terms::Shell,
    },
    mailbox::messages::read::{ReadRequest, Reading},
    process::{keys, output, parts, render::ReadAnswer},
    runtimes::identity::is_models_shell,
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
                "Most messages; if omitted, also stops before 10000 bytes",
            )
            .default_value("20"),
            integer(
                "offset",
                "Messages to skip, for what remains of --thread, --all or --unacked",
            ),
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
    is_paged: bool,
) -> (usize, String) {
    page::fit(is_paged, rows.len(), |shown| {
        let answer = ReadAnswer::new(
            agent,
            reading,
            &rows[..shown],
            has_text && shown > 0,
            &Shell,
        );
        answer.text(reading, &Shell, false)
    })
}

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let fields = Fields::parse(args, Some(MessageRow::new(&Stamped::default())))?;
    let request = ReadRequest {
        offset: args.get("offset"),
        ..args.request(&["agent", "fields", "offset", "thread"])?
    };
    let printer = args.printer()?;
    output::wait_until_writable()?;
    let mailbox = crate::process::unopened_mailbox()?;
    let thread = args.text("thread");
    let reading = match &thread {
        Some(id) => mailbox.peek_thread(&agent, id, &request)?,
        None => mailbox.peek(&agent, &request)?,
    };
    let reading = match &fields {
        Some(fields) if !fields.has("body") => reading.without_bodies(),
        _ => reading,
    };
    let rows: Vec<_> = reading.messages().map(MessageRow::new).collect();
    // What a runtime cut from its model's output would be marked read unseen. Showing a thread marks nothing.
    let may_be_cut = is_models_shell() && thread.is_none();
    let is_paged = may_be_cut || (thread.is_none() && !args.is_given("limit"));
    let (shown, answer) = match (printer, fields) {
        (Some(printer), _) => page::fit(may_be_cut, rows.len(), |shown| {
            let text = printer.reading(&agent, &reading, shown);
            let message = reading.sole_message(shown).filter(|_| may_be_cut);
            match message.and_then(|message| parts::warning(text.len(), message, &Shell)) {
                Some(warning) => printer.remark(&warning) + &text,
                None => text,
            }
        }),
        (None, None) => fit_json(&agent, &reading, &rows, true, is_paged),
        (None, Some(fields)) => {
            let rows: Vec<_> = rows
                .iter()
                .map(|row| fields.apply(&output::to_value(row)))
                .collect();
            // With --fields, the rows may hold nothing that a sender wrote.
            let has_text = ["subject", "body", "refs"]
                .iter()
                .any(|key| fields.has(key));
            fit_json(&agent, &reading, &rows, has_text, is_paged)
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
