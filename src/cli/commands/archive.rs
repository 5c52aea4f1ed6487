use serde_json::json;

use crate::{
    cli::spec::{Args, Spec, agent, ids},
    mail::{
        address::Address,
        error::{Error, Result},
    },
    mailbox::Mailbox,
    process::answer::{PendingAnswer, changing_mailbox},
};

pub const SPEC: Spec = Spec {
    name: "archive",
    about: "Move your mail out of the inbox and its counts.",
    mutating: true,
    args: || vec![agent(), ids("Message ids")],
    needs: &["agent", "message_id"],
    output_fields: &["agent", "count", "message_ids"],
    notes: None,
    examples: &["archive app:worker ID"],
    run: |args| by_ids(args, Mailbox::archive),
};

pub(super) fn by_ids(
    args: &Args,
    action: fn(&Mailbox, &Address, Vec<String>) -> Result<Vec<String>>,
) -> Result<()> {
    let (agent, ids) = args.agent_and_ids()?;
    if ids.is_empty() {
        return Err(Error::Missing(format!(
            "{0} needs message ids: agent-mail {0} {agent} ID…",
            args.command
        )));
    }
    let (mailbox, pending) = changing_mailbox()?;
    answer(pending, args, &agent, &action(&mailbox, &agent, ids)?)
}

pub(super) fn answer(
    pending: PendingAnswer,
    args: &Args,
    agent: &str,
    ids: &[String],
) -> Result<()> {
    let answer = json!({ "agent": agent, "count": ids.len(), "message_ids": ids });
    pending.finish(&answer, || format!("{} [{}]", args.command, ids.join(", ")))
}
