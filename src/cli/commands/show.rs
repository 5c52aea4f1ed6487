use crate::{
    cli::spec::{Args, Spec, for_people, positional},
    mail::error::Result,
    process::output,
};

pub const SPEC: Spec = Spec {
    name: "show",
    about: "Show one message and who has read it. Marks nothing.",
    mutating: false,
    args: || {
        vec![
            positional("message_id", "ID", "A message id").required(true),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: &[
        "id", "from", "to", "subject", "body", "refs", "reply_to", "date", "receipts", "note",
    ],
    notes: None,
    examples: &["show ID"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let mailbox = crate::process::mailbox()?;
    let shown = mailbox.show(&args.text("message_id").unwrap_or_default())?;
    let mut answer = output::snake(&shown);
    answer["note"] = output::NOTE.into();
    args.answer(|| answer, |printer| printer.shown(&shown))
}
