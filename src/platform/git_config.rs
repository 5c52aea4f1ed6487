//! Reading git's configuration files, for a repository's remote, the aliases of its URL, and its submodules.
//!
//! The parser is our own, because gix-config 0.63 brings 25 more crates for those few keys and takes nearly three times
//! as long. Its file reader also waits for ever on a pipe, which a sandboxed agent can put in the place of the file.

use std::{
    iter::Peekable,
    path::{Path, PathBuf},
    str::Chars,
};

use super::{git_file, paths::locate};

/// How many files are read for one configuration, which also ends a circle of includes.
const MAX_FILES: usize = 16;
/// `.gitmodules` is read for each edited file of a submodule.
const MAX_SUBMODULES_BYTES: u64 = 256 << 10;

/// Each setting in order, named as `git config --list` names it: `remote.origin.url`.
pub fn read(file: &Path) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    read_into(&mut settings, file, &mut (0..MAX_FILES));
    settings
}

/// The paths of the submodules of the working tree at `top`. As in git, that list can include no other file.
pub fn submodules(top: &Path) -> Vec<PathBuf> {
    let list = git_file::start(&top.join(".gitmodules"), MAX_SUBMODULES_BYTES).unwrap_or_default();
    parse(&encoding_rs::UTF_8.decode(&list).0)
        .into_iter()
        .filter(|(name, _)| name.starts_with("submodule.") && name.ends_with(".path"))
        .map(|(_, path)| path.into())
        .collect()
}

fn read_into(
    settings: &mut Vec<(String, String)>,
    file: &Path,
    allowance: &mut std::ops::Range<usize>,
) {
    let Some(text) = allowance.next().and_then(|_| git_file::text(file)) else {
        return;
    };
    for (name, value) in parse(&text.replace("\r\n", "\n")) {
        match name.as_str() {
            "include.path" => read_into(settings, &locate(&value, file.parent()), allowance),
            _ => settings.push((name, value)),
        }
    }
}

fn parse(text: &str) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let mut section = String::new();
    let mut rest = text.chars().peekable();
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        match first {
            '#' | ';' => drop(rest.find(|c| *c == '\n')),
            '[' => {
                section = word(&mut rest);
                let subsection = value(&mut rest, ']');
                if !subsection.is_empty() {
                    section = format!("{section}.{subsection}");
                }
            }
            _ => {
                let name = format!(
                    "{section}.{}{}",
                    first.to_ascii_lowercase(),
                    word(&mut rest)
                );
                while rest.next_if(|c| " \t".contains(*c)).is_some() {}
                rest.next_if_eq(&'=');
                settings.push((name, value(&mut rest, '\n')));
            }
        }
    }
    settings
}

/// The name of a section or a key, in which git ignores case.
fn word(rest: &mut Peekable<Chars>) -> String {
    std::iter::from_fn(|| rest.next_if(|c| c.is_alphanumeric() || "-.".contains(*c)))
        .collect::<String>()
        .to_lowercase()
}

/// The text up to `end` or the end of the line, without its quotes, escapes and comment.
fn value(rest: &mut Peekable<Chars>, end: char) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    while let Some(c) = rest.next_if(|c| *c != '\n' && (is_quoted || !"#;".contains(*c))) {
        match c {
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(rest.next().filter(|escaped| *escaped != '\n')),
            _ if c == end && !is_quoted => break,
            _ => value.push(c),
        }
    }
    value.trim().into()
}
