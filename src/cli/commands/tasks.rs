use crate::{
    cli::spec::{Args, Spec, for_people, integer, switch, text},
    mail::error::Result,
    mailbox::tasks::list::ListedTask,
    process::{self, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "tasks",
    about: "List open tasks, newest first. agent_state is the recipient's, as in who.",
    mutating: false,
    args: || {
        vec![
            text("to", "AGENT", "Only this recipient's"),
            text("from", "AGENT", "Only this sender's"),
            text("project", "PROJECT", "Only those to or from this project"),
            switch("all", "Also those that are done, failed or cancelled"),
            integer("limit", "Most rows, up to 200").default_value("50"),
            text("before", "ID", "The last id of the previous page"),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: keys::all::<ListedTask>,
    notes: None,
    examples: &["tasks --from app:lead", "tasks --to app:worker --all"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let rows = process::mailbox()?.tasks(&args.request(&[])?)?;
    let ids = rows.iter().map(|row| &row.id);
    args.answer(
        || output::snake(&rows),
        |printer| {
            printer.tasks(&rows, args.is_given("all")) + &printer.next_page(ids, args.get("limit"))
        },
    )
}
