use crate::{
    cli::spec::{Args, Spec, for_people, integer, positional},
    mail::{bad_input::BadInput, error::Result, terms::Shell},
    mailbox::messages::show::Shown,
    process::{advice::Noted, keys, parts},
};

pub const SPEC: Spec = Spec {
    name: "show",
    about: "Show one message and who has read it. Marks nothing.",
    mutating: false,
    args: || {
        vec![
            positional("message_id", "ID", "A message id").required(true),
            integer("part", "For a message that reached you cut; from 1"),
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
    let part = args.get("part");
    if part.is_some() && args.printer()?.is_some() {
        let fix = "The second gives a piece of JSON; choose one.";
        return Err(BadInput::conflict("text", "part", fix).into());
    }
    let mailbox = crate::process::mailbox()?;
    let shown = mailbox.show(&args.text("message_id").unwrap_or_default())?;
    let answer = parts::show(&shown, part, &Shell)?;
    args.answer(|| answer, |printer| printer.shown(&shown))
}
