use std::time::Duration;

use crate::{
    cli::{
        spec::{Args, Spec, for_people, integer, switch, text},
        text::Printer,
    },
    mail::error::Result,
    mailbox::team::log::Entry,
    process::{self, output, signals},
};

/// A wake-up goes only to a message's recipient, so --follow polls the mailbox at this interval.
const TICK: Duration = Duration::from_millis(200);

pub const SPEC: Spec = Spec {
    name: "log",
    about: "Print everyone's messages and task outcomes as text, oldest first. Marks nothing.",
    mutating: false,
    args: || {
        vec![
            text("project", "PROJECT", "Only mail to or from this project"),
            text(
                "since",
                "WHEN",
                "A date, an instant, or an age such as 2h or 3d",
            ),
            integer("limit", "How many of the latest messages, up to 10000").default_value("50"),
            switch("follow", "Go on printing as mail arrives"),
            for_people().hide(true),
        ]
    },
    needs: &[],
    output_fields: Vec::new,
    notes: None,
    examples: &["log", "log --project app --since 2h"],
    run,
};

fn print(entries: &[Entry]) -> Result<()> {
    let printer = Printer::for_stdout();
    output::text(
        &entries
            .iter()
            .map(|entry| printer.log_entry(entry))
            .collect::<String>(),
    )
}

fn run(args: &Args) -> Result<()> {
    let mailbox = process::mailbox()?;
    let (entries, mut cursor) = mailbox.log(&args.request(&["follow"])?)?;
    print(&entries)?;
    if !args.is_given("follow") {
        return Ok(());
    }
    signals::catch_signals(|| ());
    while !signals::is_stopping() {
        output::check_open()?;
        match mailbox.log_after(&mut cursor) {
            Ok(Some(entries)) => print(&entries)?,
            Err(error) if !error.retryable() => return Err(error),
            _ => std::thread::sleep(TICK),
        }
    }
    Ok(())
}
