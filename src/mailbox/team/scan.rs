//! The dashboard's search.

use super::overview::{Listed, MAX_LINES, listed};
use crate::{
    mail::{
        error::Result,
        message::{Envelope, Seq},
    },
    mailbox::Mailbox,
};

const SEARCH_SLICE: i64 = 5000;

/// A search through all text, newest first, a slice at a time. It needs no index, which it could not write.
pub struct Scan {
    words: Vec<String>,
    before: Seq,
    pub hits: Vec<Listed>,
    pub is_done: bool,
}

impl Scan {
    pub fn new(text: &str) -> Self {
        let words: Vec<_> = text.split_whitespace().map(str::to_lowercase).collect();
        Self {
            is_done: words.is_empty(),
            words,
            before: Seq::MAX,
            hits: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.hits.len() >= MAX_LINES
    }
}

impl Mailbox {
    pub fn scan_on(&self, scan: &mut Scan) -> Result<()> {
        let goes_on = self.inspect(|tx| {
            let slice = tx.traffic().texts_before(scan.before, SEARCH_SLICE)?;
            let is_last = (slice.len() as i64) < SEARCH_SLICE;
            for (message, body) in slice {
                scan.before = message.seq;
                let Envelope {
                    id,
                    from,
                    to,
                    subject,
                    ..
                } = &message;
                let text = [from, to, subject, &body].map(|part| part.to_lowercase());
                // A short word would be found in too many ids by chance.
                let has = |word: &String| {
                    text.iter().any(|part| part.contains(word))
                        || (word.len() >= 8 && id.starts_with(word))
                };
                if !scan.is_full() && scan.words.iter().all(has) {
                    scan.hits.push(listed(tx, message, None, self.now())?);
                }
            }
            Ok(!is_last && !scan.is_full())
        });
        scan.is_done = !matches!(goes_on, Ok(Some(true)));
        goes_on.map(drop)
    }
}
