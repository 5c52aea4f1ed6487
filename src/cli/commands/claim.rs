use std::time::Instant;

use clap::Arg;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::spec::{Args, Spec, agent, minutes, number, switch, text},
    mail::{check::finish_command, error::Result, terms::Shell, text::shell_word},
    mailbox::{
        Mailbox,
        delivery::claim::{Claim, ClaimRequest, Claimant, Delivery, Failure},
        messages::watch::DEFAULT_TIMEOUT,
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
    name: "claim",
    about: "Take one message under a lease; it comes back until you complete it. After 5 presentations or 24 hours it \
            goes to the failed folder.",
    mutating: true,
    args: || {
        vec![
            agent(),
            text(
                "consumer",
                "NAME",
                "To get back the message that this name holds, as after a restart; at most 128 characters",
            ),
            lease_arg(),
            switch("wait", "Block up to 55 minutes for a message"),
        ]
    },
    needs: &["agent"],
    output_fields: keys::all::<Answer>,
    notes: Some(|| json!({ "delivery_fields": keys::all::<Delivery>() })),
    examples: &["claim app:worker", "claim app:worker --consumer w2 --wait"],
    run,
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    delivery: Option<&'a Delivery>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<OtherKeys<&'a Failure>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(flatten)]
    others: OtherKeys<&'a Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    hint: Option<String>,
    next: Vec<String>,
}

impl Reworded for Claim {
    const KEYS: &'static [&'static str] = &["delivery", "failed", "warning"];
}

impl Reworded for Failure {
    const KEYS: &'static [&'static str] = &["agent", "notice"];
}

pub fn lease_arg() -> Arg {
    number(
        "lease-minutes",
        "How long no other consumer may take the message",
    )
    .default_value("30")
}

pub fn lease_ms(args: &Args) -> Result<Option<u32>> {
    Ok(minutes(args, "lease-minutes", 0.0001..=70_000.0)?.map(|lease| lease.as_millis() as u32))
}

pub fn log(failed: &[Failure]) {
    failed
        .iter()
        .for_each(|failure| output::warning(&failure.notice));
}

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let consumer = args.text("consumer");
    let claimant = Claimant::once(
        agent.clone(),
        ClaimRequest {
            consumer: consumer.clone(),
            lease_ms: lease_ms(args)?,
        },
    )?;
    let (mailbox, pending) = changing_mailbox()?;
    let claim = match args.is_given("wait") {
        true => wait(&mailbox, claimant)?,
        false => mailbox.claim(&claimant)?,
    };
    let consumer = consumer
        .map(|name| format!(" --consumer {}", shell_word(&name)))
        .unwrap_or_default();
    let next = match &claim.delivery {
        // Completing a task marks it done, so `next` must not suggest that before the work is.
        Some(delivery) if delivery.message.is_open_task() => None,
        Some(delivery) => Some(format!("agent-mail complete {}", delivery.token)),
        None => Some(format!("agent-mail claim {agent}{consumer} --wait")),
    };
    let hint = claim
        .delivery
        .as_ref()
        .filter(|_| next.is_none())
        .map(|delivery| {
            let finish = finish_command(&delivery.message, &delivery.message.id, "RESULT");
            format!("Do the task, and then: {finish} (with --fail if it cannot be done).")
        });
    let answer = Answer {
        agent: &agent,
        note: note_if(claim.delivery.is_some() || !claim.failed.is_empty()),
        delivery: claim.delivery.as_ref(),
        failed: claim.failed.iter().map(OtherKeys).collect(),
        warnings: Vec::from_iter(claim.warning.clone()),
        others: OtherKeys(&claim),
        hint,
        next: Vec::from_iter(next),
    };
    let message = claim.delivery.as_ref().map(|delivery| &delivery.message);
    let answer = parts::with_warning(output::snake(answer), message, &Shell);
    let answered = pending.finish(&answer, || match &claim.delivery {
        Some(delivery) => format!(
            "claimed {} with token {}",
            delivery.message.id, delivery.token
        ),
        None => "there was nothing to claim".into(),
    });
    if !args.is_given("wait") {
        log(&claim.failed);
    }
    answered
}

/// A message that fails is logged at once, and the wait goes on.
fn wait(mailbox: &Mailbox, claimant: Claimant) -> Result<Claim> {
    let start = Instant::now();
    let mut failed = Vec::new();
    let mut waiting = Waiting::start(mailbox, claimant);
    while let Some(mut claim) = waiting.next(DEFAULT_TIMEOUT.saturating_sub(start.elapsed()))? {
        log(&claim.failed);
        failed.append(&mut claim.failed);
        if claim.delivery.is_some() {
            waiting.end("delivered");
            return Ok(Claim { failed, ..claim });
        }
    }
    waiting.end("timeout");
    Ok(Claim {
        failed,
        ..Claim::default()
    })
}
