//! What a thread's transcript says that no event does.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    mail::conversation::TurnEvent,
    runtimes::limit::{from_seconds, transcript_tail},
};

/// The first line holds the model's instructions too.
const MAX_HEADER_BYTES: u64 = 1 << 20;

fn header(transcript: &Path) -> Option<Value> {
    let mut lines = BufReader::new(File::open(transcript).ok()?.take(MAX_HEADER_BYTES)).lines();
    let mut line: Value = serde_json::from_str(&lines.next()?.ok()?).ok()?;
    line.get_mut("payload").map(Value::take)
}

/// The thread from which a window's `/fork`, or `codex fork`, has copied this one.
pub fn forked_from(transcript: &Path) -> Option<String> {
    let thread = header(transcript)?;
    let is_in_window = thread["originator"] == "codex-tui" && thread["thread_source"] == "user";
    let former = thread["forked_from_id"].as_str();
    former.filter(|_| is_in_window).map(Into::into)
}

/// Whether `/side` has opened the thread.
pub fn is_side_chat(transcript: &Path) -> bool {
    header(transcript).is_some_and(|thread| thread["thread_source"] == "tui_side_chat")
}

/// How the turn with the id `turn` has ended, if it has.
pub fn end_of_turn(transcript: &Path, turn: &str) -> Option<TurnEvent> {
    let tail = transcript_tail(transcript)?;
    let ends = tail
        .lines()
        .rev()
        .filter(|line| line.contains("task_complete") || line.contains("turn_aborted"));
    ends.filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|line| {
            let event = Some(&line["payload"]).filter(|event| event["turn_id"] == turn)?;
            match event["type"].as_str()? {
                "turn_aborted" => Some(TurnEvent::Interrupted),
                "task_complete" if event["error"].is_null() => Some(TurnEvent::Stop),
                "task_complete" if event["error"]["codex_error_info"] == "usage_limit_exceeded" => {
                    Some(TurnEvent::Limited(reset_of_allowance(&tail)))
                }
                "task_complete" if is_rate_limit(&event["error"]) => Some(TurnEvent::Limited(None)),
                "task_complete" => Some(TurnEvent::Failed),
                _ => None,
            }
        })
}

/// When the last of the allowances that are used up resets, by the latest count in `tail`.
fn reset_of_allowance(tail: &str) -> Option<i64> {
    let count = tail
        .lines()
        .rev()
        .filter(|line| line.contains("token_count"))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find(|line| line["payload"]["type"] == "token_count")?;
    ["primary", "secondary"]
        .into_iter()
        .map(|window| &count["payload"]["rate_limits"][window])
        .filter(|window| window["used_percent"].as_f64() >= Some(100.0))
        .filter_map(|window| window["resets_at"].as_f64().map(from_seconds))
        .max()
}

/// Whether the error with which a turn has ended is a rate limit, or a request refused with the status 429.
fn is_rate_limit(error: &Value) -> bool {
    let kind = &error["codex_error_info"];
    let mut details = kind.as_object().into_iter().flat_map(|kind| kind.values());
    kind == "rate_limit_exceeded" || details.any(|detail| detail["http_status_code"] == 429)
}

/// The entries of `folder`, the last by name first.
fn last_first(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = BTreeSet::from_iter(entries.map(|entry| entry.path()));
    paths.into_iter().rev()
}

/// Whether `codex exec` began the thread `id`, on one of the last two days for which `sessions` has a folder.
pub fn is_from_exec(sessions: PathBuf, id: &str) -> bool {
    let days = last_first(sessions)
        .flat_map(last_first)
        .flat_map(last_first);
    let ending = format!("{id}.jsonl");
    days.take(2)
        .flat_map(last_first)
        .find(|file| file.to_string_lossy().ends_with(&ending))
        .and_then(|transcript| header(&transcript))
        .is_some_and(|thread| thread["source"] == "exec")
}
