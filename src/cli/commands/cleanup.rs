use crate::{
    cli::{
        dialect::BriefRow,
        spec::{Args, Spec, integer, switch},
    },
    mail::error::Result,
    mailbox::upkeep::cleanup::{CleanupRequest, CleanupResult},
    process::{advice::Noted, answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "cleanup",
    about: "Delete everyone's old mail. Unread mail stays, unless --unread.",
    mutating: true,
    args: || {
        vec![
            integer("older-than", "Age in days, at least 1"),
            switch("dry-run", "Only show what would go"),
            switch("unread", "Delete unread mail too"),
        ]
    },
    needs: &["older-than"],
    output_fields: keys::all::<CleanupResult>,
    notes: None,
    examples: &["cleanup --older-than 30 --dry-run"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let options = CleanupRequest {
        older_than_days: args.get("older-than"),
        dry_run: args.is_given("dry-run"),
        unread: args.is_given("unread"),
    };
    let (mailbox, pending) = changing_mailbox()?;
    let cleaned = mailbox.cleanup(&options)?;
    let preview = cleaned.preview(BriefRow::new);
    let answer = match options.dry_run {
        false => output::snake(cleaned.result()),
        true if cleaned.examples.is_empty() => output::snake(preview),
        true => output::snake(Noted::new(preview)),
    };
    pending.finish(&answer, || format!("deleted {} messages", cleaned.count))
}
