use std::time::{Duration, Instant};

use clap::Arg;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::send;
use crate::{
    cli::spec::{Args, Spec, minutes, number},
    mail::{address::Address, error::Result, message::Message, terms::Shell},
    mailbox::{
        BUSY_TIMEOUT, Mailbox,
        messages::ask::{DEFAULT_TIMEOUT, Ending, Reply},
    },
    process::{
        advice::note_if,
        answer::changing_mailbox,
        keys::{self, OtherKeys, Reworded},
        output, parts,
        waiting::Waiting,
    },
};

pub const SPEC: Spec = Spec {
    name: "ask",
    about: "Send to one agent and wait for its reply. Marks that reply read. With --task it waits for the outcome, a gone notice or an urgent question. With --key, a rerun resumes the wait.",
    mutating: true,
    args: || {
        let mut args: Vec<_> = send::args()
            .into_iter()
            .map(|arg| {
                if arg.get_id() == "to" {
                    arg.help("One address, or with --any several")
                } else {
                    arg
                }
            })
            .collect();
        args.push(timeout_arg());
        args
    },
    needs: send::SPEC.needs,
    output_fields: keys::all::<Answer>,
    notes: None,
    examples: &["ask --from app:lead --to app:worker --subject 'Which branch?' --key branch-1"],
    run,
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    reply: Option<&'a Message>,
    timeout: bool,
    #[serde(flatten)]
    others: OtherKeys<&'a Ending>,
}

impl Reworded for Ending {
    const KEYS: &'static [&'static str] = &["id", "reply"];
}

pub(super) fn timeout_arg() -> Arg {
    number("timeout-minutes", "How long to wait, up to 240").default_value("5")
}

pub(super) fn timeout(args: &Args) -> Result<Duration> {
    Ok(minutes(args, "timeout-minutes", 0.0..=240.0)?.unwrap_or(DEFAULT_TIMEOUT))
}

fn run(args: &Args) -> Result<()> {
    let timeout = timeout(args)?;
    let draft = send::draft(args)?;
    let (mailbox, pending) = changing_mailbox()?;
    let start = Instant::now();
    let lock_wait = timeout.clamp(Duration::from_millis(500), BUSY_TIMEOUT);
    let sent = mailbox.with_busy_timeout(lock_wait, || mailbox.ask(draft))?;
    let warnings: String = sent
        .warnings
        .iter()
        .map(|warning| format!(" {warning}"))
        .collect();
    let verb = if sent.duplicate {
        "Already sent"
    } else {
        "Sent"
    };
    output::warning(&format!(
        "{verb} {}; waiting for the reply.{warnings}",
        sent.id
    ));
    let is_task = sent.headers.task.is_some();
    let reply = Reply::to(sent.id.clone(), Address::parse(&sent.from)?, is_task);
    let answer = wait_for(&mailbox, reply, timeout.saturating_sub(start.elapsed()))
        .map_err(|error| error.noting(format!("The question was sent: {}.", sent.id)))?;
    pending.finish(&answer, || match answer["reply"]["id"].as_str() {
        Some(reply) => format!("sent {}, and marked its reply {reply} read", sent.id),
        None => format!("sent {}", sent.id),
    })
}

/// Waits, and gives the command's answer.
pub(super) fn wait_for(mailbox: &Mailbox, reply: Reply, timeout: Duration) -> Result<Value> {
    let mut waiting = Waiting::start(mailbox, reply);
    let ending = waiting.finish(timeout)?;
    let is_timeout = ending.is_none();
    let ending = ending.unwrap_or_else(|| waiting.wait.condition.unanswered(mailbox));
    let reply = ending.reply.as_ref();
    let answer = Answer {
        id: &ending.id,
        note: note_if(reply.is_some()),
        reply,
        timeout: is_timeout,
        others: OtherKeys(&ending),
    };
    Ok(parts::with_warning(output::snake(answer), reply, &Shell))
}
