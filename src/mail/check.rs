//! A task's check: a command that is written as for a POSIX shell, and run with none.

use super::{
    draft::check_characters,
    error::Result,
    message::Envelope,
    task_error::{TaskError, finish_call},
    terms::{Shell, Terms},
    text::shell_word,
};

pub const MAX_CHECK: usize = 200;
/// These mean something only to a shell, so no program has their names.
const BUILT_INS: [&str; 9] = [
    "!", ".", "cd", "eval", "exec", "exit", "export", "set", "source",
];

/// Refuses a check that would not do without a shell what it does in one.
pub fn validate(check: &str) -> Result<()> {
    let length = check.chars().count();
    if length > MAX_CHECK {
        return Err(TaskError::CheckTooLong { length }.into());
    }
    check_characters("Check", check)?;
    let needs_shell = |syntax: String| TaskError::CheckNeedsShell {
        check: check.into(),
        syntax,
    };
    if let Some(character) = first_shell_character(check.trim()) {
        return Err(needs_shell(character.into()).into());
    }
    let words = shlex::split(check).ok_or_else(|| TaskError::CheckUnclosed {
        check: check.into(),
    })?;
    match words.into_iter().next().filter(|word| !word.is_empty()) {
        None => Err(TaskError::CheckEmpty.into()),
        Some(program) if BUILT_INS.contains(&&*program) || is_assignment(&program) => {
            Err(needs_shell(program).into())
        }
        Some(_) => Ok(()),
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The first character on which a shell would act, other than to split or to quote.
fn first_shell_character(check: &str) -> Option<char> {
    let mut quote = None;
    let mut starts_word = true;
    let mut rest = check.chars();
    while let Some(c) = rest.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(rest.next()),
            (_, '$' | '`') => return Some(c),
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '#' | '~') if starts_word => return Some(c),
            (None, _) if "|&;<>()*?[{\r\n".contains(c) => return Some(c),
            (None, _) => {}
        }
        starts_word = quote.is_none() && matches!(c, ' ' | '\t');
    }
    None
}

/// The program and its arguments. An import may have stored a check that cannot be split, which is then one word.
pub fn words_of(check: &str) -> Vec<String> {
    shlex::split(check)
        .filter(|words| !words.is_empty())
        .unwrap_or_else(|| vec![check.into()])
}

/// The command line with which the recipient of `task` finishes it as done. `id` may be the start of the task's.
pub fn finish_command(task: &Envelope, id: &str, body: &str) -> String {
    let finish = Shell.call(&finish_call(&task.to, id).option("body", body));
    let Some(check) = task.check() else {
        return finish;
    };
    let words = words_of(check);
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    format!("{finish} -- {}", words.join(" "))
}

/// Refuses to let `task` become done without its check, if it is open and has one.
pub fn refuse_unchecked(task: &Envelope) -> Result<()> {
    if task.check().is_none() || !task.is_open_task() {
        return Ok(());
    }
    let command = finish_command(task, &task.id, "RESULT");
    Err(TaskError::Unchecked { command }.into())
}
