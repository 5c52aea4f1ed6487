//! When a subscription's limit resets, which Claude Code gives only in its transcript.

use std::{thread, time::Duration};

use serde_json::Value;

use crate::runtimes::{
    input::Input,
    limit::{from_seconds, transcript_tail},
};

/// The transcript is written about a tenth of a second after the hook has started.
const LOOK_EVERY: Duration = Duration::from_millis(25);
const MAX_LOOKS: usize = 80;

/// Waits for the record of the failure that `input` reports, and gives its reset time in Unix milliseconds.
pub fn await_reset(input: &Input) -> Option<i64> {
    let transcript = input.transcript_path.as_ref()?;
    for _ in 0..MAX_LOOKS {
        let tail = transcript_tail(transcript).unwrap_or_default();
        if let Some(failure) = failure_of_turn(&tail, input.prompt_id.as_deref()) {
            let quota = &failure["quotaLimits"];
            let reset = quota["resetsAt"].as_f64().map(from_seconds);
            return reset.filter(|_| quota["status"] == "rejected");
        }
        thread::sleep(LOOK_EVERY);
    }
    None
}

/// The failure with which `tail` ends, unless it is that of a turn before `turn`.
fn failure_of_turn(tail: &str, turn: Option<&str>) -> Option<Value> {
    let mut messages = tail
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|record| record["type"] == "assistant" || record["type"] == "user");
    let failure = messages
        .next()
        .filter(|last| last["isApiErrorMessage"] == true)?;
    let prompt = messages.find(|record| record["promptId"].is_string());
    prompt
        .is_none_or(|prompt| prompt["promptId"].as_str() == turn)
        .then_some(failure)
}
