//! The hooks before and after an edit. As in `primer`, what they say holds nothing that another agent wrote.

use std::path::PathBuf;

use super::{
    hook::{HookCall, Reply},
    launch,
    primer::PREFIX,
};
use crate::{
    mail::{
        address::is_address,
        error::Result,
        text::{clip, visible_line},
    },
    mailbox::team::edits::{MAX_FILES, Obstacle, Overlap},
    platform::paths,
    process::output,
};

/// One reply names no more files than this for one agent, and makes no more statements than this.
const MAX_LISTED: usize = 5;
/// An agent chooses its own address, and a longer one has room for a sentence.
const MAX_PRINTED_ADDRESS: usize = 48;

impl HookCall<'_> {
    fn edited_files(&self) -> Vec<PathBuf> {
        self.all_edited_files().take(MAX_FILES).collect()
    }

    fn all_edited_files(&self) -> impl Iterator<Item = PathBuf> {
        let runtime = self.hook.runtime;
        let input = self.input;
        let cwd = input
            .cwd
            .clone()
            .filter(|cwd| cwd.is_absolute())
            .or_else(|| runtime.folder(input));
        let files = runtime
            .edited_files(input)
            .into_iter()
            .filter(|file| !file.is_empty());
        files.map(move |file| paths::locate(&file, cwd.as_deref()))
    }

    /// Refuses a worker's edit outside its worktree, and an edit of another agent's path, once. Otherwise it gives no
    /// verdict, so that the runtime's own rules decide whether the edit is allowed.
    pub(super) fn before_edit(&self) -> Result<Reply> {
        if let Some(text) = launch::refusal_of_edit(self.all_edited_files()) {
            let refusal = self
                .hook
                .runtime
                .edit_refusal(self.input, format!("{PREFIX}{text}"));
            return Ok(Reply::Json(refusal));
        }
        let agent = self.address()?;
        let obstacles = self.mailbox.before_edit(&agent, &self.edited_files())?;
        let Some(first) = obstacles.first() else {
            return Ok(Reply::Nothing);
        };
        let facts = statements(obstacles.iter().map(
            |Obstacle {
                 path,
                 holder,
                 minutes_left,
             }| {
                (
                    format!(
                        "is reserved by {} for {minutes_left} more min",
                        name_of(holder)
                    ),
                    path,
                )
            },
        ));
        let text = format!(
            "{PREFIX}this edit was not made. {facts} {} If it cannot wait, the same edit goes through when tried again.",
            self.how_to_write(&agent, &first.holder)
        );
        Ok(Reply::Json(
            self.hook.runtime.edit_refusal(self.input, text),
        ))
    }

    /// Records the edit, and says who else has made one there. A failure must not cost the agent its notice of mail.
    pub(super) fn after_edit(&self, agent: &str) -> Option<String> {
        let recorded = self.mailbox.after_edit(agent, &self.edited_files());
        let overlaps = recorded
            .inspect_err(|error| output::warning(&error.to_string()))
            .ok()?;
        let advice = self.how_to_write(agent, &overlaps.first()?.other);
        let facts = statements(overlaps.iter().map(
            |Overlap {
                 path,
                 other,
                 is_same_file,
             }| {
                let place = if *is_same_file {
                    "the same file"
                } else {
                    "the same path in another worktree"
                };
                (
                    format!(
                        "was also edited by {} in the last ten minutes ({place})",
                        name_of(other)
                    ),
                    path,
                )
            },
        ));
        Some(format!("{PREFIX}{facts} {advice}"))
    }

    fn how_to_write(&self, agent: &str, other: &str) -> String {
        let command = self.command();
        if is_printable(other) {
            format!(
                "To agree on it: `{command} send --from {agent} --to {other} --subject TEXT` (or mail_send)."
            )
        } else {
            format!("To find that agent: `{command} who` (or mail_who).")
        }
    }
}

fn is_printable(other: &str) -> bool {
    other.len() <= MAX_PRINTED_ADDRESS && is_address(other)
}

fn name_of(other: &str) -> &str {
    if is_printable(other) {
        other
    } else {
        "another agent"
    }
}

/// A sentence for each fact, whose subject is the paths of which it holds.
fn statements<'a>(facts: impl Iterator<Item = (String, &'a String)>) -> String {
    let mut groups: Vec<(String, Vec<&String>)> = Vec::new();
    for (fact, path) in facts {
        match groups.iter_mut().find(|(known, _)| *known == fact) {
            Some((_, paths)) if paths.contains(&path) => {}
            Some((_, paths)) => paths.push(path),
            None => groups.push((fact, vec![path])),
        }
    }
    let sentence = |(fact, paths): &(String, Vec<&String>)| {
        let listed = paths
            .iter()
            .take(MAX_LISTED)
            .map(|path| visible_line(&clip(path)));
        let rest = (paths.len() > MAX_LISTED).then(|| format!("{} more", paths.len() - MAX_LISTED));
        let each = if paths.len() > 1 { "Each of " } else { "" };
        format!(
            "{each}{} {fact}.",
            listed.chain(rest).collect::<Vec<_>>().join(", ")
        )
    };
    let rest = (groups.len() > MAX_LISTED)
        .then(|| format!("There are {} more like these.", groups.len() - MAX_LISTED));
    groups
        .iter()
        .take(MAX_LISTED)
        .map(sentence)
        .chain(rest)
        .collect::<Vec<_>>()
        .join(" ")
}
