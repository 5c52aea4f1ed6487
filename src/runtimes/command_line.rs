//! What several runtimes' command lines have in common.

use std::path::Path;

use super::Runtime;

/// Whether the command line `words` is that of `runtime` itself. A program that only hosts it may have pipes for any reason.
pub fn is_command_of(runtime: &dyn Runtime, words: &[String]) -> bool {
    words.iter().any(|word| {
        Path::new(word)
            .file_stem()
            .is_some_and(|name| name == runtime.name())
    })
}

/// Whether `words` have the flag `--long`, or `-short`, alone or among other letters.
pub fn has_flag(words: &[String], short: char, long: &str) -> bool {
    let mut flags = words.iter().take_while(|word| *word != "--");
    flags.any(|word| {
        let name = word.split('=').next().unwrap_or_default();
        match (name.strip_prefix("--"), name.strip_prefix('-')) {
            (Some(name), _) => name == long,
            (_, Some(letters)) => {
                letters.contains(short) && letters.chars().all(char::is_alphabetic)
            }
            _ => false,
        }
    })
}

/// Whether an editor runs the process with the command line `words`, through the Agent Client Protocol.
pub fn is_run_by_editor(words: &[String]) -> bool {
    words
        .iter()
        .any(|word| word == "--acp" || word == "--experimental-acp")
}
