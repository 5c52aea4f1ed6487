//! Whether the primer is still in what Gemini's model reads, and whether the model has had the last word.
//!
//! No hook tells: `AfterAgent` runs after a failed request too, `PreCompress` runs before every request, whether or not anything is then compressed, and under
//! `--acp` no `SessionStart` runs. The transcript records each message, and each time that the history is rewritten.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use serde_json::Value;

use crate::runtimes::primer;

/// How the lines begin that change or drop earlier messages.
const REWRITES: [&str; 2] = ["\n{\"$patch\":", "\n{\"$rewindTo\":"];
const BLOCK_BYTES: u64 = 64 << 10;
/// Each block runs this far into the next, so that what we look for is whole in one of them.
const OVERLAP_BYTES: u64 = 128;
/// A hook holds up its agent, so a primer that is further back than this is given again.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;

/// Whether `transcript` has a primer after its last rewrite.
pub fn has_primer(transcript: &Path) -> io::Result<bool> {
    let mut file = File::open(transcript)?;
    let length = file.metadata()?.len();
    let mut end = length;
    while end > length.saturating_sub(MAX_SEARCHED_BYTES) {
        let start = end.saturating_sub(BLOCK_BYTES);
        let mut block = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        (&file)
            .take(end - start + OVERLAP_BYTES)
            .read_to_end(&mut block)?;
        let block = String::from_utf8_lossy(&block);
        // A rewrite may quote the messages that it changes, so its own line does not count.
        let rewrite = REWRITES.iter().filter_map(|mark| block.rfind(mark)).max();
        let since = rewrite.map_or(&*block, |at| {
            block[at + 1..]
                .split_once('\n')
                .map_or("", |(_, rest)| rest)
        });
        if since.contains(primer::OPENING) {
            return Ok(true);
        }
        if rewrite.is_some() {
            break;
        }
        end = start;
    }
    Ok(false)
}

/// Whether `transcript` ends with something that the model was sent and never answered.
pub fn ends_unanswered(transcript: &Path) -> io::Result<bool> {
    let mut file = File::open(transcript)?;
    let start = file.metadata()?.len().saturating_sub(4 * BLOCK_BYTES);
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(4 * BLOCK_BYTES).read_to_end(&mut tail)?;
    let is_users = |line: &[u8]| {
        let record: Value = serde_json::from_slice(line).ok()?;
        let author = record["type"].as_str()?;
        ["user", "gemini"]
            .contains(&author)
            .then(|| author == "user")
    };
    // Only a tool's result is likely to fill the whole tail.
    let last = tail.rsplit(|byte| *byte == b'\n').find_map(is_users);
    Ok(last.unwrap_or(start > 0))
}
