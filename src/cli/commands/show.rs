use crate::{
    cli::spec::{Args, Spec, for_people, positional},
    mail::error::Result,
    mailbox::messages::show::Shown,
    process::{advice::Noted, keys, output},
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
    output_fields: keys::required::<Noted<Shown>>,
    notes: None,
    examples: &["show ID"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let mailbox = crate::process::mailbox()?;
    let shown = mailbox.show(&args.text("message_id").unwrap_or_default())?;
    args.answer(
        || output::snake(Noted::new(&shown)),
        |printer| printer.shown(&shown),
    )
}
