//! The patches that begin `*** Begin Patch`, which several runtimes take from their models.

use super::tool_path;

const FILE_HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];

/// The files that `patch` changes. Codex accepts an indented header, except within an update, where a line that
/// begins with a space is the file's content.
pub fn files(patch: &str) -> Vec<String> {
    let mut is_in_update = false;
    let named = patch.lines().filter_map(|line| {
        let line = if is_in_update {
            line
        } else {
            line.trim_start()
        };
        let (header, file) = FILE_HEADERS
            .iter()
            .find_map(|header| Some((*header, line.strip_prefix(header)?)))?;
        is_in_update = matches!(header, "*** Update File:" | "*** Move to:");
        Some(tool_path::normalised(file.trim()))
    });
    named.collect()
}
