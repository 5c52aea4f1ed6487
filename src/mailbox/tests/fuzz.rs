//! Whatever we parse ourselves neither panics nor accepts what it should not.

use proptest::prelude::*;

use super::*;
use crate::{
    mail::{cursor::Cursor, refs, token},
    mailbox::messages::search::SearchRequest,
    platform::{local_time::parse_since, refs::resolve_ref},
};

/// Any text, or text made of the pieces that the parsers care about.
fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        any::<String>(),
        "[a-z0-9-]{0,70}:[a-z0-9-]{0,70}",
        r#"[a-bA0-9:*._/# "'()^+\-\\\x00\x{301}é中ht]{0,20}"#,
        "t?-?[0-9]{0,22}[.-]?[0-9a-f]{0,13}[smhdw]?",
        "(NEAR|AND|OR|NOT|subject:|[ \"*(){}^,+-]|x){0,12}",
    ]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn an_address_is_canonical_and_so_is_its_correction(text in text()) {
        let is_part = |part: &str| part.starts_with(|c: char| c != '-') && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        let parsed = Address::parse(&text);
        prop_assert_eq!(parsed.is_ok(), text.len() <= 128 && text.split_once(':').is_some_and(|(a, b)| is_part(a) && is_part(b)));
        if let Some((_, fixed)) = parsed.err().map(|error| error.to_string()).as_ref().and_then(|error| error.rsplit_once("characters. Use ")) {
            prop_assert!(fixed == "a shorter one." || Address::parse(fixed.trim_end_matches('.')).is_ok());
        }
    }

    #[test]
    fn cursors_tokens_ages_and_refs_parse_or_are_refused(text in text(), seq in 0..i64::MAX) {
        if let Ok(cursor) = Cursor::parse(&text) {
            prop_assert_eq!(Cursor::parse(&cursor.to_string()).unwrap().after, cursor.after);
        }
        prop_assert!(!token::parse(&text).is_ok_and(|seq| seq < 0));
        prop_assert_eq!(token::parse(&token::issue(seq)).unwrap(), seq);
        let errors = [parse_since(&text, Timestamp::UNIX_EPOCH).err(), resolve_ref(&text, None, "--ref").err()];
        prop_assert!(errors.iter().flatten().all(|error| error.code() == "invalid_input"));
        prop_assert_eq!(refs::decode(Some(&refs::encode(std::slice::from_ref(&text)))).0, [text]);
    }

    #[cfg(feature = "cli")]
    #[test]
    fn a_body_decodes_alike_from_each_encoding(text in "[^\r\x00\u{FEFF}]{1,40}", noise in any::<Vec<u8>>(), mark in 0..4usize) {
        use crate::process::text::decode;
        let saved = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = |unit: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            prop_assert_eq!(decode(&bytes), Ok(text.clone()));
        }
        let marks: [&[u8]; 4] = [b"", b"\xFF\xFE", b"\xFE\xFF", b"\xEF\xBB\xBF"];
        prop_assert!(!decode(&[marks[mark], &noise].concat()).is_ok_and(|text| text.starts_with('\u{FEFF}')), "a mark is left");
    }

    #[cfg(feature = "cli")]
    #[test]
    fn hook_input_is_read_or_refused(text in text(), cut in 0..200usize, noise in any::<Vec<u8>>()) {
        use crate::runtimes::input::Input;
        let event = serde_json::json!({ "hook_event_name": text, "session_id": text, "tool_response": { &text: [text] } }).to_string();
        prop_assert!(Input::read(event.as_bytes()).is_ok());
        let start = &event.as_bytes()[..cut.min(event.len() - 1)];
        prop_assert!(Input::read(start).is_err());
        prop_assert!(Input::read(&[start, &noise].concat()[..]).err().is_none_or(|error| error.code() == "invalid_input"));
    }
}

#[test]
fn any_text_is_a_valid_search_that_finds_a_message_holding_it() {
    let f = Fixture::new();
    proptest!(seeded(1000), |(text in text())| {
        let id = token::random();
        let sql = "INSERT INTO messages (id, sender, recipient, subject, body, created) VALUES (?, 'a:a', 'a:b', '', ?, '')";
        f.outsider.execute(sql, [&id, &text]).unwrap();
        let found = f.mail.search(&SearchRequest { text: Some(text), limit: Some(1), ..SearchRequest::default() }).unwrap();
        prop_assert_eq!(found.first().map(|hit| &hit.envelope.id), Some(&id));
    });
}
