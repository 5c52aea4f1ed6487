//! The patches that begin `*** Begin Patch`, which several runtimes take from their models.

const FILE_HEADERS: [&str; 4] = [
    "*** Add File:",
    "*** Update File:",
    "*** Delete File:",
    "*** Move to:",
];

/// The files that `patch` changes. A line of a file's content begins with a space or a sign, so it is no header.
pub fn files(patch: &str) -> Vec<String> {
    let named = patch.lines().filter_map(|line| {
        FILE_HEADERS
            .iter()
            .find_map(|header| line.strip_prefix(header))
    });
    named.map(|file| file.trim().into()).collect()
}
