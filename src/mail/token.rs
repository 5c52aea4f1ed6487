//! A token names one presentation of one message: the message's number, then a random part.

use super::{bad_input::BadInput, error::Result, message::Seq};

const RANDOM_DIGITS: usize = 12;

/// Returns a token's random part. It uses the first digits of a UUID v4, which are all random.
pub fn random() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..RANDOM_DIGITS].into()
}

pub fn issue(seq: Seq) -> String {
    format!("t{seq}-{}", random())
}

/// The message that `token` is for.
pub fn parse(token: &str) -> Result<Seq> {
    let is_random =
        |part: &str| part.len() == RANDOM_DIGITS && part.bytes().all(|b| b.is_ascii_hexdigit());
    let parts = token
        .strip_prefix('t')
        .and_then(|rest| rest.split_once('-'));
    parts
        .filter(|(_, random)| is_random(random))
        .and_then(|(seq, _)| seq.parse().ok())
        .ok_or_else(|| {
            BadInput::Token {
                given: token.into(),
            }
            .into()
        })
}
