//! Keeping the relay's secrets out of errors, which quote an argument that was put in the wrong place.

pub const INVITATION_PREFIX: &str = "agent-mail-invite-";

/// `text` without any invitation, and without the password or token of any NATS address.
pub fn hide_secrets(text: &str) -> String {
    let hide = |word: &str| {
        let bare = word.trim_end_matches(|c: char| c.is_whitespace() || "'\"`,.)".contains(c));
        let after = |start: &str| Some(bare.find(start)? + start.len());
        let secret = match after(INVITATION_PREFIX) {
            Some(start) => bare[start..]
                .starts_with(|c: char| c.is_ascii_digit())
                .then_some(start..bare.len()),
            // An error may have cut the address short before its @.
            None => after("nats://").or(after("tls://")).and_then(|start| {
                Some(
                    start
                        ..bare
                            .rfind('@')
                            .filter(|end| *end > start)
                            .or(bare.contains('…').then_some(bare.len()))?,
                )
            }),
        };
        secret.map_or_else(
            || word.into(),
            |secret| format!("{}…{}", &word[..secret.start], &word[secret.end..]),
        )
    };
    text.split_inclusive(char::is_whitespace)
        .map(hide)
        .collect()
}
