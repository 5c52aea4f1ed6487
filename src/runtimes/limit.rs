//! When a usage limit resets, from what the runtimes record. Times are Unix milliseconds.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde_json::Value;

/// How much of a transcript's end is searched for the lines that end a turn.
const TAIL_BYTES: u64 = 64 << 10;

pub fn transcript_tail(transcript: &Path) -> Option<String> {
    let mut file = File::open(transcript).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
    Some(String::from_utf8_lossy(&tail).into())
}

pub fn from_seconds(seconds: f64) -> i64 {
    (seconds * 1000.0) as i64
}

/// The reset that the `headers` of a refusal give. Their names are in lower case.
pub fn reset_in_headers(headers: &Value, now: Timestamp) -> Option<i64> {
    let text = |name: &str| headers[name].as_str();
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let after = |milliseconds: i64| now.as_millisecond().saturating_add(milliseconds);
    let by_anthropic = number("anthropic-ratelimit-unified-reset")
        .filter(|_| text("anthropic-ratelimit-unified-status") == Some("rejected"));
    let by_codex = ["primary", "secondary"]
        .into_iter()
        .filter(|window| number(&format!("x-codex-{window}-used-percent")) >= Some(100.0))
        .filter_map(|window| number(&format!("x-codex-{window}-reset-at")));
    let of_allowance = by_codex.chain(by_anthropic).map(from_seconds).max();
    of_allowance
        .or_else(|| number("retry-after-ms").map(|wait| after(wait as i64)))
        .or_else(|| number("retry-after").map(|wait| after(from_seconds(wait))))
        .or_else(|| {
            let date = DateTimeParser::new().parse_timestamp(text("retry-after")?);
            date.ok().map(Timestamp::as_millisecond)
        })
}
