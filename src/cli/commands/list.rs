use crate::{
    cli::spec::{Args, Spec, agent, for_people, integer, text},
    mail::error::Result,
    mailbox::messages::list::{ListRequest, Row},
    process::{keys, output},
};

pub const SPEC: Spec = Spec {
    name: "list",
    about: "List a folder, newest first, without bodies. Marks nothing. In sent, delivery_status replaces read. To filter, use search.",
    mutating: false,
    args: || {
        vec![
            agent(),
            text("folder", "FOLDER", "inbox, sent, archive or failed").default_value("inbox"),
            integer("limit", "Most rows, up to 200").default_value("50"),
            integer("offset", "Rows to skip").default_value("0"),
            text(
                "before",
                "ID",
                "The last id of the previous page; stable while mail arrives",
            ),
            for_people(),
        ]
    },
    needs: &["agent"],
    output_fields: keys::required::<Row>,
    notes: None,
    examples: &["list app:worker", "list app:lead --folder sent --before ID"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let request: ListRequest = args.request(&["agent"])?;
    let mailbox = crate::process::mailbox()?;
    let rows = mailbox.list(&agent, &request)?;
    let ids = rows.iter().map(|row| &row.envelope.id);
    args.answer(
        || output::snake(&rows),
        |printer| printer.list(&rows) + &printer.next_page(ids, args.get("limit")),
    )
}
