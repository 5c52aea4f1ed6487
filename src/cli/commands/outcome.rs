use super::ask;
use crate::{
    cli::spec::{Args, Spec, id},
    mail::error::Result,
    process::answer::changing_mailbox,
    runtimes::variable::command_default,
};

pub const SPEC: Spec = Spec {
    name: "outcome",
    about: "Wait for a task's outcome. It follows reassignments, and answers as ask --task does.",
    mutating: true,
    args: || vec![id("The task's id").required(true), ask::timeout_arg()],
    needs: &[],
    output_fields: ask::SPEC.output_fields,
    notes: None,
    examples: &["outcome TASK --timeout-minutes 0"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let timeout = ask::timeout(args)?;
    let id = args.text("message_id").unwrap_or_default();
    let (mailbox, pending) = changing_mailbox()?;
    let caller = command_default().ok().flatten();
    let outcome = mailbox.outcome(&id, caller.as_deref())?;
    let answer = ask::wait_for(&mailbox, outcome, timeout)?;
    pending.finish(&answer, || format!("waited for task {id}"))
}
