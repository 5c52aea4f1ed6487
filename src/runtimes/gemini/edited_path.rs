//! The file that Gemini CLI's edit tools take a path to mean. They put it right after the hook has seen it.

use std::{collections::VecDeque, path::Path};

use percent_encoding::percent_decode_str;

use crate::{
    mail::refs::MAX_PATH_BYTES,
    runtimes::{input::Input, tool_path},
};

/// Gemini searches 50 folders that git does not ignore. We read no ignore files, and so search more.
const MAX_FOLDERS: usize = 200;
const MAX_ENTRIES: usize = 20_000;

/// There are several if a search finds several, of which Gemini may see only one.
pub fn files(input: &Input, given: &str) -> Vec<String> {
    if given.len() > MAX_PATH_BYTES {
        return Vec::new();
    }
    let cwd = input.cwd.as_deref().unwrap_or(Path::new("."));
    let given = given.replace('\0', "");
    let given = without_mention(&given, cwd);
    let file = tool_path::normalised(&decoded(given));
    let is_searched_for = input.has_tool(&["replace"])
        && Path::new(given).is_relative()
        && !cwd.join(&file).exists()
        && input.tool_text(&["old_string"]).as_deref() != Some("");
    is_searched_for
        .then(|| ending_in(given, cwd))
        .filter(|found| !found.is_empty())
        .unwrap_or(vec![file])
}

/// `@src/a.ts` and `@/src/a.ts` are `src/a.ts`, unless the `@` belongs to a name that is there.
fn without_mention<'a>(given: &'a str, cwd: &Path) -> &'a str {
    let first = given.split(['/', '\\']).next().unwrap_or_default();
    let name = if first == "@" { given } else { first };
    match given.strip_prefix('@') {
        Some(rest) if !cwd.join(name).exists() => rest.trim_start_matches(['/', '\\']),
        _ => given,
    }
}

/// Percent codes are read only if all of them are well formed.
fn decoded(given: &str) -> String {
    let is_code = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(given).decode_utf8() {
        Ok(text) if given.split('%').skip(1).all(is_code) => text.into(),
        _ => given.into(),
    }
}

/// The files near the top of `cwd` whose paths end in `ending`.
fn ending_in(ending: &str, cwd: &Path) -> Vec<String> {
    let name = Path::new(ending).file_name().unwrap_or_default();
    let ending = ending.replace('\\', "/");
    let mut found = Vec::new();
    let mut folders = VecDeque::from([cwd.to_path_buf()]);
    let mut allowance = 0..MAX_ENTRIES;
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else {
            break;
        };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for (entry, _) in entries.zip(&mut allowance) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if entry.file_name() != ".git" && entry.file_name() != "node_modules" {
                    folders.push_back(entry.path());
                }
            } else if entry.file_name() == name {
                found.push(entry.path().to_string_lossy().into_owned());
            }
        }
    }
    found.retain(|file| file.replace('\\', "/").ends_with(&ending));
    found
}
