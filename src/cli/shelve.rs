//! `archive`, `delete` and `retry`: the commands that move a batch of one agent's mail.

use serde_json::json;

use super::{
    output,
    spec::{Args, Spec, agent, ids, switch},
};
use crate::{
    mail::{
        address::Address,
        error::{Error, Result},
    },
    mailbox::Mailbox,
};

pub const ARCHIVE: Spec = Spec {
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

pub const DELETE: Spec = Spec {
    name: "delete",
    about: "Remove your mail for good. A broadcast goes for you alone.",
    examples: &["delete app:worker ID"],
    run: |args| by_ids(args, Mailbox::delete),
    ..ARCHIVE
};

pub const RETRY: Spec = Spec {
    name: "retry",
    about: "Let failed mail be claimed afresh.",
    args: || vec![agent(), ids("Ids from list --folder failed"), switch("all", "All your failed mail")],
    needs: &["agent"],
    examples: &["retry app:worker --all"],
    run: |args| {
        let (agent, selection) = args.agent_and_selection()?;
        let mailbox = super::mailbox()?;
        answer(args, &agent, &mailbox.retry(&agent, &selection)?)
    },
    ..ARCHIVE
};

fn by_ids(args: &Args, action: fn(&Mailbox, &Address, Vec<String>) -> Result<Vec<String>>) -> Result<()> {
    let (agent, ids) = args.agent_and_ids()?;
    if ids.is_empty() {
        return Err(Error::Missing(format!(
            "{0} needs message ids: agent-mail {0} {agent} ID…",
            args.command
        )));
    }
    let mailbox = super::mailbox()?;
    answer(args, &agent, &action(&mailbox, &agent, ids)?)
}

fn answer(args: &Args, agent: &str, ids: &[String]) -> Result<()> {
    let answer = json!({ "agent": agent, "count": ids.len(), "message_ids": ids });
    output::receipt(&answer, || format!("{} [{}]", args.command, ids.join(", ")))
}
