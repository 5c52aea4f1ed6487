//! What JSON text from outside needs before it is parsed.

use std::borrow::Cow;

/// The most values in a request or an event. A parsed value takes about 50 times the bytes of `0,`, so a
/// limit on bytes does not bound the memory.
pub const MAX_VALUES: usize = 200_000;

/// Whether the arrays and objects of `json` hold more than `limit` values in all.
pub fn has_more_values_than(limit: usize, json: &str) -> bool {
    let mut in_string = false;
    let mut is_escaped = false;
    let mut starts = json.bytes().filter(|&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = !is_escaped && byte == b'\\';
        !in_string && matches!(byte, b',' | b'[' | b'{')
    });
    json.len() > limit && starts.nth(limit).is_some()
}

/// JSON text in which each escaped half of a surrogate pair that lacks its other half stands for U+FFFD.
/// JavaScript writes such halves when it cuts an emoji, and `serde_json` refuses them. No offset changes.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut resume = 0;
    for (at, _) in json.match_indices('\\') {
        if at < resume {
            continue;
        }
        resume = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => resume = at + 12,
            (Some(0xd800..=0xdfff), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

/// For `skip_serializing_if`, on a count that an answer leaves out while it is zero.
pub fn is_zero(count: &i64) -> bool {
    *count == 0
}

#[test]
fn values_are_counted_outside_strings_only() {
    let json = r#"{"a,[\",":[0,"\\",{"b":"{,"}]}"#;
    assert_eq!(
        [4, 5].map(|limit| has_more_values_than(limit, json)),
        [true, false]
    );
}
