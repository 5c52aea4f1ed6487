//! Giving a file back byte for byte, without keeping a copy of it: settings hold secrets, and can be large.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// How to turn the text that setup left into the text that it found. Its replacements hold only white
/// space and the words that setup overwrote.
#[derive(Serialize, Deserialize)]
pub struct Undo {
    /// The digest of the text that setup left.
    sha256: String,
    /// The start and end of some bytes of that text, and what stood in their place.
    replacements: Vec<(usize, usize, String)>,
}

fn digest(text: &str) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(text))
}

/// Words and punctuation marks, and the offset at which the white space before each begins. The last
/// token is empty, so that the white space at the end also stands before one.
fn tokens(text: &str) -> (Vec<&str>, Vec<usize>) {
    let mut tokens = Vec::new();
    let mut offsets = vec![0];
    let mut rest = text;
    loop {
        rest = rest.trim_ascii_start();
        let word = rest
            .bytes()
            .position(|byte| byte.is_ascii_whitespace() || byte.is_ascii_punctuation());
        let (token, after) = rest.split_at(word.map_or(rest.len(), |length| length.max(1)));
        rest = after;
        tokens.push(token);
        offsets.push(text.len() - rest.len());
        if token.is_empty() {
            return (tokens, offsets);
        }
    }
}

impl Undo {
    pub fn new(written: &str, original: &str) -> Self {
        let (written_tokens, written_offsets) = tokens(written);
        let (original_tokens, original_offsets) = tokens(original);
        let mut replacements = Vec::new();
        let mut replace = |here: Range<usize>, there: Range<usize>| {
            if written[here.clone()] != original[there.clone()] {
                replacements.push((here.start, here.end, original[there].to_owned()));
            }
        };
        // The comparison ignores white space, so that a file that was laid out anew still matches word for word.
        let mut at_written = 0;
        let mut at_original = 0;
        for step in capture_diff_slices(Algorithm::Myers, &written_tokens, &original_tokens) {
            let (DiffTag::Equal, here, there) = step.as_tag_tuple() else {
                continue;
            };
            for (here, there) in here.zip(there) {
                let written_end = written_offsets[here + 1];
                let original_end = original_offsets[there + 1];
                let length = written_tokens[here].len();
                replace(
                    at_written..written_end - length,
                    at_original..original_end - length,
                );
                at_written = written_end;
                at_original = original_end;
            }
        }
        replace(at_written..written.len(), at_original..original.len());
        Self {
            sha256: digest(written),
            replacements,
        }
    }

    /// The text that setup found, unless `text` has been edited since setup left it.
    pub fn original(&self, text: &str) -> Option<String> {
        if digest(text) != self.sha256 {
            return None;
        }
        let mut original = String::new();
        let mut at = 0;
        for (start, end, former) in &self.replacements {
            original.extend([text.get(at..*start)?, former]);
            at = *end;
        }
        Some(original + text.get(at..)?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::Undo;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_comes_back(written in "[ab é{},\"\r\n]{0,30}", original in "[ab é{},\"\r\n]{0,30}") {
            let undo = Undo::new(&written, &original);
            prop_assert_eq!(undo.original(&written), Some(original));
            prop_assert_eq!(undo.original(&format!("{written} ")), None);
        }
    }
}
