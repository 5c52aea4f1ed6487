//! The parts of answers that the command line and the MCP server have in common.

use serde_json::{Value, json};

use super::output::{note_if, without_empty};
use crate::{
    mail::{
        task_error::finish_call,
        terms::{Call, Terms},
    },
    mailbox::{
        Mailbox,
        messages::{
            next::NextSteps,
            send::{Receipt, Sent},
        },
    },
};

/// Adds the count of the agent's open tasks, if it has any, and how to end one. That is no part of `next`, whose
/// calls can be made without doing any work.
pub fn with_open_tasks(mut answer: Value, agent: &str, count: i64, terms: &dyn Terms) -> Value {
    if count > 0 {
        let finish = terms.call(&finish_call(agent, "ID").option("body", "RESULT"));
        let list = terms.call(&Call::new("tasks").option("to", agent));
        answer["open_tasks"] = count.into();
        answer["hint"] = format!(
            "A task stays open until: {finish} (with {} if it cannot be done). To list yours: {list}",
            terms.option("fail")
        )
        .into();
    }
    answer
}

/// Ends `answer` with `reachable` and `next`.
pub fn with_next_steps(
    mut answer: Value,
    agent: &str,
    steps: &NextSteps,
    terms: &dyn Terms,
) -> Value {
    answer["reachable"] = steps.reachable.into();
    answer["next"] = steps
        .next
        .iter()
        .map(|step| terms.call(&step.call(agent)))
        .collect();
    answer
}

/// The answer to a send. `row` gives each receipt the front end's key names.
pub fn sent(
    mailbox: &Mailbox,
    sent: &Sent,
    row: impl Fn(&Receipt) -> Value,
    terms: &dyn Terms,
) -> Value {
    let mut answer = match &sent.receipts[..] {
        [one] if !sent.is_for_many => row(one),
        many => json!({ "messages": many.iter().map(row).collect::<Value>(), "count": many.len() }),
    };
    answer["note"] = note_if(sent.inherits_subject && !sent.receipts.is_empty()).into();
    answer["warnings"] = sent.warnings(terms).into();
    let answer = without_empty(answer, &["note", "warnings"]);
    match sent.receipts.first() {
        Some(receipt) => with_steps_if_lapsed(answer, mailbox, &receipt.from, terms),
        None => answer,
    }
}

/// Tells an agent that has just sent mail to watch again, if its watch has lapsed.
pub fn with_steps_if_lapsed(
    answer: Value,
    mailbox: &Mailbox,
    agent: &str,
    terms: &dyn Terms,
) -> Value {
    // The mail is stored, so a failure to add advice must not look like a failure to send.
    match mailbox.steps_if_lapsed(agent) {
        Ok(Some(steps)) => with_next_steps(answer, agent, &steps, terms),
        _ => answer,
    }
}
