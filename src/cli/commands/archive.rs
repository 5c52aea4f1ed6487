use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cli::{
        dialect::Ids,
        spec::{Args, Spec, agent, ids},
    },
    mail::{
        address::Address,
        error::{Error, Result},
    },
    mailbox::{Mailbox, messages::shelve::Moved},
    process::{
        answer::{PendingAnswer, changing_mailbox},
        keys::{self, OtherKeys, Reworded},
    },
};

pub const SPEC: Spec = Spec {
    name: "archive",
    about: "Move your mail out of the inbox and its counts.",
    mutating: true,
    args: || vec![agent(), ids("Message ids")],
    needs: &["agent", "message_id"],
    output_fields: keys::all::<Answer>,
    notes: None,
    examples: &["archive app:worker ID"],
    run: |args| by_ids(args, Mailbox::archive),
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    agent: &'a str,
    #[serde(flatten)]
    ids: Ids<'a>,
    #[serde(flatten)]
    others: OtherKeys<&'a Moved>,
}

impl Reworded for Moved {
    const KEYS: &'static [&'static str] = &["ids"];
}

pub(super) fn by_ids(
    args: &Args,
    action: fn(&Mailbox, &Address, Vec<String>) -> Result<Moved>,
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
    moved: &Moved,
) -> Result<()> {
    let answer = Answer {
        agent,
        ids: Ids::new(&moved.ids),
        others: OtherKeys(moved),
    };
    pending.finish(&answer, || {
        format!("{} [{}]", args.command, moved.ids.join(", "))
    })
}
