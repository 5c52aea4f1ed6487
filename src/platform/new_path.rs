//! Telling the name of a file that is yet to be made from text that was meant as something else: a pattern, a list, or
//! a path in another notation. A reservation of such text would guard nothing.
//!
//! Whatever exists is a name. So only the part of a path that does not exist is judged.

use std::path::{Path, is_separator};

use percent_encoding::percent_decode_str;

use super::paths::locate;
use crate::mail::{path_fault::PathFault, refs::without_line};

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// What may stand between two paths.
const JOINERS: [char; 5] = [' ', ',', ';', '|', ':'];
/// These are common in names, and so count only after the whole name of a file.
const ADDITIONS: [char; 4] = ['#', '+', '(', '/'];
/// Each takes a few system calls to judge.
const MAX_JOINERS: usize = 20;

/// Why `entry`, which starts at `cwd` if it is relative, is not taken for a name.
pub fn fault(entry: &str, cwd: Option<&Path>) -> Option<PathFault> {
    let disk = Disk { cwd };
    let plain = disk.plain(entry);
    if plain.is_empty() {
        return Some(PathFault::Empty);
    }
    disk.fault_of_plain(&plain)
        .or_else(|| (plain != entry).then_some(PathFault::Notation { plain }))
}

struct Disk<'a> {
    cwd: Option<&'a Path>,
}

impl Disk<'_> {
    fn has(&self, entry: &str) -> bool {
        locate(entry, self.cwd).symlink_metadata().is_ok()
    }

    /// The longest start of `entry` that exists, and the names after it.
    fn split<'a>(&self, entry: &'a str) -> (&'a str, &'a str) {
        let folder_ends = entry.rmatch_indices(is_separator).map(|(at, _)| at + 1);
        let mut ends = std::iter::once(entry.len()).chain(folder_ends);
        entry.split_at(ends.find(|end| self.has(&entry[..*end])).unwrap_or(0))
    }

    /// `entry` without what a chat, a shell, a compiler or another system puts around a path or into it.
    fn plain(&self, entry: &str) -> String {
        let (old, mut new) = self.split(entry);
        new = new.trim_end().trim_end_matches([',', ';']);
        if old.is_empty() {
            new = unwrapped(new.trim_start());
        }
        new = without_line(new).unwrap_or(new);
        let new = match new.strip_prefix("file:").filter(|_| old.is_empty()) {
            Some(rest) => path_of_url(rest),
            None if cfg!(windows) => new.into(),
            None => without_backslashes(new),
        };
        format!("{old}{new}")
    }

    fn fault_of_plain(&self, entry: &str) -> Option<PathFault> {
        let (old, new) = self.split(entry);
        if let Some(at) = pattern_start(new) {
            let above = &entry[..old.len() + at];
            let folder = above
                .rfind(is_separator)
                .map_or(".", |end| &above[..end.max(1)]);
            return Some(PathFault::Pattern {
                folder: folder.into(),
            });
        }
        for (at, joiner) in new.match_indices(JOINERS).take(MAX_JOINERS) {
            let (left, rest) = entry.split_at(old.len() + at);
            let first = left.trim_end_matches(QUOTES);
            let second = rest.split(JOINERS).find(|word| !word.is_empty());
            let is_after_path = || at > 0 && joiner != " " && self.has(first);
            let is_list =
                |second: &str| is_after_path() || self.are_two(first, second.trim_matches(QUOTES));
            if !first.is_empty() && second.is_some_and(is_list) {
                return Some(PathFault::Several {
                    first: first.into(),
                });
            }
        }
        for (at, addition) in new.match_indices(ADDITIONS).take(MAX_JOINERS) {
            let file = entry[..old.len() + at].to_owned();
            if locate(&file, self.cwd).is_file() {
                return Some(match addition {
                    "+" => PathFault::Several { first: file },
                    _ => PathFault::Notation { plain: file },
                });
            }
        }
        let first = new
            .chars()
            .next()
            .filter(|_| old.is_empty() && new.len() > 1);
        if let Some(sign) = first.filter(|sign| "$%~!".contains(*sign)) {
            return Some(PathFault::Unexpanded(sign));
        }
        new.chars()
            .find(|c| "\"<>|:".contains(*c))
            .map(PathFault::Character)
    }

    /// Whether these are two paths rather than the halves of a name such as `docs/Node.js notes.md`.
    fn are_two(&self, first: &str, second: &str) -> bool {
        let has_folder = |word: &str| word.contains(is_separator);
        let has_ending = |word: &str| {
            let ending = Path::new(word).extension().unwrap_or_default();
            ending
                .as_encoded_bytes()
                .first()
                .is_some_and(u8::is_ascii_alphabetic)
        };
        let is_first_whole = self.has(first) || has_ending(first);
        let is_second_rooted = !self.split(second).0.is_empty();
        let are_alike = has_folder(first) == has_folder(second);
        locate(first, self.cwd).is_file()
            || is_second_rooted && (is_first_whole || has_folder(first) && are_alike)
            || has_ending(first) && has_ending(second) && (are_alike || has_folder(second))
    }
}

/// `text` without the quotes around it, the brackets of a JSON list, or the `@` of a mention.
fn unwrapped(text: &str) -> &str {
    let listed = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let text = listed
        .filter(|list| list.starts_with(QUOTES))
        .unwrap_or(text);
    let text = if text.starts_with(QUOTES) {
        text.trim_matches(QUOTES)
    } else {
        text
    };
    // `@/src` starts at the project, and not at the root.
    text.strip_prefix("@/")
        .or(text.strip_prefix('@'))
        .unwrap_or(text)
}

/// `rest` is what follows `file:`.
fn path_of_url(rest: &str) -> String {
    let path = rest
        .strip_prefix("//localhost")
        .or(rest.strip_prefix("//"))
        .unwrap_or(rest);
    let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
    let path = path.strip_prefix('/').filter(|_| has_drive).unwrap_or(path);
    percent_decode_str(path).decode_utf8_lossy().into()
}

/// Backslashes are Windows's separators if one of them comes before a plain name. Otherwise they are a
/// shell's escapes.
fn without_backslashes(text: &str) -> String {
    let is_name = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "._".contains(c));
    let parts: Vec<_> = text.split('\\').filter(|part| !part.is_empty()).collect();
    let are_separators = parts.iter().skip(1).any(|part| is_name(part));
    parts.join(if are_separators { "/" } else { "" })
}

/// Where the first wildcard is. `[id]` and `{slug}` are common names, so only braces with a choice in them count.
fn pattern_start(text: &str) -> Option<usize> {
    let is_choice = |at: &usize| {
        let inside = text[*at..].split_once('}').map(|(inside, _)| inside);
        inside.is_some_and(|inside| inside.contains(',') || inside.contains(".."))
    };
    let choice = text.match_indices('{').map(|(at, _)| at).find(is_choice);
    let go_packages = text.strip_suffix("...").map(str::len);
    [text.find(['*', '?']), choice, go_packages]
        .into_iter()
        .flatten()
        .min()
}
