use crate::{
    cli::spec::{Args, Spec, for_people, integer, positional, text},
    mail::error::Result,
    mailbox::messages::search::{Hit, SearchRequest},
    process::{keys, output},
};

pub const SPEC: Spec = Spec {
    name: "search",
    about: "Find mail by words, sender, recipient or age. Newest first; marks nothing.",
    mutating: false,
    args: || {
        vec![
            positional(
                "text",
                "TEXT",
                "Plain words, all of which must be in the subject or body; at most 2000 characters",
            )
            .allow_hyphen_values(true),
            text("from", "AGENT", "Only from this sender"),
            text(
                "to",
                "AGENT",
                "Only to this recipient, or '*' for broadcasts",
            ),
            text(
                "since",
                "WHEN",
                "A date, an instant, or an age such as 2h or 3d",
            ),
            integer("limit", "Most rows, up to 200").default_value("50"),
            text("before", "ID", "The last id of the previous page"),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: keys::required::<Hit>,
    notes: None,
    examples: &[
        "search 'review schema'",
        "search --from app:lead --since 2h",
    ],
    run,
};

fn run(args: &Args) -> Result<()> {
    let query: SearchRequest = args.request(&[])?;
    let mailbox = crate::process::mailbox()?;
    let hits = mailbox.search(&query)?;
    let ids = hits.iter().map(|hit| &hit.envelope.id);
    args.answer(
        || output::snake(&hits),
        |printer| printer.hits(&hits) + &printer.next_page(ids, args.get("limit")),
    )
}
