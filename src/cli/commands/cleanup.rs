use crate::{
    cli::{
        dialect,
        spec::{Args, Spec, integer, switch},
    },
    mail::error::Result,
    mailbox::upkeep::cleanup::CleanupRequest,
    process::{answer::changing_mailbox, output},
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
    output_fields: &[
        "deleted_count",
        "oldest_deleted",
        "newest_deleted",
        "unread_deleted",
        "skipped_unread",
    ],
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
    let mut answer = output::snake(cleaned.answer(options.dry_run, dialect::example));
    if options.dry_run && !cleaned.examples.is_empty() {
        answer["note"] = output::NOTE.into();
    }
    pending.finish(&answer, || format!("deleted {} messages", cleaned.count))
}
