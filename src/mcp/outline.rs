//! Finding the messages of a line, and their ids, without parsing it.
//!
//! A refusal needs the request's id, which JavaScript clients write last. A parser never gets that far
//! in a line that is malformed or too long to keep, so this scanner follows only strings and brackets.

use std::{mem, ops::Range};

use serde::de::IgnoredAny;

pub const MAX_ID_BYTES: usize = 1000;
/// The messages of a line beyond this count are not outlined, which bounds the memory for any line.
const MAX_HEADS: usize = 10_000;

/// What the top level of one message shows.
#[derive(Default)]
pub struct Head {
    /// Where the message is in its line.
    pub span: Range<usize>,
    /// The id as the client spelt it, if it is a string or a number that can be sent back.
    pub id: Option<String>,
    has_id: bool,
    has_method: bool,
    has_outcome: bool,
}

impl Head {
    pub fn is_notification(&self) -> bool {
        self.has_method && !self.has_id
    }

    pub fn is_response(&self) -> bool {
        self.has_outcome && !self.has_method
    }
}

#[derive(Default)]
pub struct Outline {
    pub is_batch: bool,
    pub heads: Vec<Head>,
    /// How many bytes the line has had so far.
    pub length: usize,
    current: Option<Head>,
    /// How many brackets of the current message are open.
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// The start of the top-level key or value that is being read.
    token: Vec<u8>,
    is_at_id: bool,
}

impl Outline {
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.length += 1;
            if self.in_string {
                self.in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
                self.keep(byte);
            } else if !byte.is_ascii_whitespace() {
                self.in_string = byte == b'"';
                if self.depth == 0 {
                    self.between_messages(byte)
                } else {
                    self.within_message(byte)
                }
            }
        }
    }

    /// Ends the current message, if there is one. The line may have broken off in the middle of it.
    pub fn end_message(&mut self) {
        self.end_value();
        if let Some(mut head) = self.current.take().filter(|_| self.heads.len() < MAX_HEADS) {
            head.span.end = self.length;
            self.heads.push(head);
        }
    }

    fn between_messages(&mut self, byte: u8) {
        match byte {
            b'[' if !self.is_batch && self.heads.is_empty() => self.is_batch = true,
            b',' | b']' => self.end_message(),
            // Anything in a batch counts as a message, since it is owed a refusal.
            _ if byte == b'{' || self.is_batch => {
                let start = self.length - 1;
                self.current.get_or_insert_with(|| Head {
                    span: start..start,
                    ..Head::default()
                });
                self.depth = usize::from(matches!(byte, b'{' | b'['));
                self.token.clear();
            }
            _ => {}
        }
    }

    fn within_message(&mut self, byte: u8) {
        match byte {
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        match (byte, self.depth) {
            (_, 0) => self.end_message(),
            (b':', 1) => self.end_key(),
            (b',', 1) => self.end_value(),
            _ => self.keep(byte),
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.token.len() <= MAX_ID_BYTES {
            self.token.push(byte);
        }
    }

    fn end_key(&mut self) {
        let key: String = serde_json::from_slice(&mem::take(&mut self.token)).unwrap_or_default();
        self.is_at_id = key == "id";
        if let Some(head) = &mut self.current {
            head.has_id |= self.is_at_id;
            head.has_method |= key == "method";
            head.has_outcome |= key == "result" || key == "error";
        }
    }

    fn end_value(&mut self) {
        let token = mem::take(&mut self.token);
        if mem::take(&mut self.is_at_id)
            && let Some(head) = &mut self.current
        {
            head.id = String::from_utf8(token).ok().filter(|id| {
                id.len() <= MAX_ID_BYTES
                    && id.starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9'))
                    && serde_json::from_str::<IgnoredAny>(id).is_ok()
            });
        }
    }
}
