//! Text as words to search for. Messages and queries go through the same `spaced`, so they agree.

const SNIPPET_LENGTH: usize = 160;
const SNIPPET_LEAD: usize = 40;

/// Scripts in which spaces do not mark words: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c),
        0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3005..=0x9FFF | 0xAC00..=0xD7AF
        | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x3FFFF)
}

/// Letters and digits, with a space for all else and around each character of an unspaced script.
/// A word of any length inside Chinese text is then a phrase of single characters.
/// The index stores the result, so changing it means rebuilding the index.
pub fn spaced(text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // A combining accent belongs to its letter; the tokenizer drops it.
            '\u{300}'..='\u{36F}' => words.push(c),
            _ if !c.is_alphanumeric() => words.push(' '),
            _ if is_unspaced(c) => words.extend([' ', c, ' ']),
            _ => words.push(c),
        }
    }
    words
}

/// A line of `body` around the first word of `query` that it holds.
pub fn snippet(body: &str, query: &str) -> String {
    let fold = |c: char| c.to_lowercase().next().unwrap_or(c);
    let line: Vec<char> = body
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .collect();
    let folded: String = line.iter().copied().map(fold).collect();
    let query: String = query.chars().map(fold).collect();
    let mut words = query
        .split_whitespace()
        .chain(query.split(|c: char| !c.is_alphanumeric()));
    let found = words.find_map(|word| folded.find(word).filter(|_| !word.is_empty()));
    let at = found.map_or(0, |byte| folded[..byte].chars().count());
    let start = at
        .saturating_sub(SNIPPET_LEAD)
        .min(line.len().saturating_sub(SNIPPET_LENGTH));
    let end = line.len().min(start + SNIPPET_LENGTH);
    let cut = |is_cut: bool| is_cut.then_some('…');
    cut(start > 0)
        .into_iter()
        .chain(line[start..end].iter().copied())
        .chain(cut(end < line.len()))
        .collect()
}
