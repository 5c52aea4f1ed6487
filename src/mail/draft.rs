//! A message to be sent, and the rules that need no mailbox to check.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    address::{Address, Audience, EVERYONE, MAX_RECIPIENTS},
    bad_input::BadInput,
    check,
    error::{Error, Result},
    plan::MAX_PREREQUISITES,
    task::{Priority, TaskState},
    task_error::{TaskError, finish_call},
    terms::Call,
    time::check_due,
    token,
};

pub const MAX_BODY: usize = 2000;
pub const MAX_SUBJECT: usize = 200;
pub const MAX_KEY: usize = 1000;
/// An error that shows how to send again leaves out a longer list of paths.
const MAX_REPEATED_PATH_BYTES: usize = 1000;

/// The request of `send` and `ask`. MCP shows the first paragraph of each field's comment.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("required" = ["from"]))]
pub struct Draft {
    /// An address: `project:name`.
    #[schemars(extend("mcp" = false))]
    pub from: Option<String>,
    /// project:name (commas for several), project:* or *
    ///
    /// An address, or `*` for everyone else. Needed unless `replyTo` supplies it.
    #[schemars(with = "Option<String>", extend("format" = "addresses"))]
    pub to: Option<To>,
    /// At most 200 characters
    ///
    /// At most 200 code points. Needed unless `replyTo` supplies it.
    pub subject: Option<String>,
    /// At most 2000 characters
    ///
    /// At most 2000 code points. Put anything longer in a file, and its path in `refs`.
    pub body: Option<String>,
    /// Existing files or folders
    ///
    /// Paths of existing files or folders. They are stored as real absolute paths. A `machine:/path` is passed on.
    pub refs: Option<Vec<String>>,
    /// Files whose present content travels with the message: at most 20, and 25 MiB in all. They become its last `refs`.
    // MCP must not have this, since it runs outside the agent's sandbox.
    #[schemars(extend("mcp" = false))]
    pub attach: Vec<String>,
    /// An id to answer and acknowledge; supplies to and subject
    ///
    /// The id of the message that this answers.
    pub reply_to: Option<String>,
    /// Whether a reply acknowledges the original; by default it does.
    #[schemars(extend("mcp" = false))]
    pub ack: Option<bool>,
    /// A retry with it sends once
    ///
    /// Makes a retry safe: the same sender and key give the first receipt again.
    pub key: Option<String>,
    /// Where relative refs start
    ///
    /// Where relative paths in `refs` and `attach` start. Default: the working directory.
    pub cwd: Option<PathBuf>,
    /// Stays open until finished; you hear if it stalls
    ///
    /// It stays open until its recipient finishes it, and its sender is told if it stalls.
    pub task: bool,
    /// For a task: 30m, 2h or an instant
    #[schemars(extend("tsType" = "string | Date"))]
    pub due: Option<String>,
    /// For a task: ids of tasks to be done first; it then gets their commits
    ///
    /// For a task: the ids of up to 50 tasks. It waits until all are done, and its recipient then gets their results.
    pub after: Vec<String>,
    /// For a task: a command (no shell) that must pass for it to be done
    ///
    /// For a task: a command that must pass for it to be done. It has at most 200 code points, and is run with no shell.
    pub check: Option<String>,
    /// urgent, or fyi (wakes nobody)
    ///
    /// `urgent` comes first; `fyi` wakes nobody.
    #[schemars(extend("tsType" = "Priority"))]
    pub priority: Option<String>,
    /// To just one, whoever is free
    ///
    /// With `project:*` or a list in `to`: goes to one of them, whoever is free.
    pub any: bool,
    /// Reply to its other recipients too
    ///
    /// With `replyTo`: goes to the original's sender and its other recipients. It needs `sendMany`.
    pub reply_all: bool,
    /// The draft is the reply that gives the task `reply_to` this outcome.
    #[serde(skip)]
    pub outcome: Option<TaskState>,
    /// The token of the delivery that this replies to and completes. It supplies `from` and `reply_to`.
    #[serde(skip)]
    pub complete: Option<String>,
    /// A `consume` handler wrote the draft, so the guard against loops of handlers applies.
    #[serde(skip)]
    pub from_handler: bool,
    #[serde(skip)]
    pub given: Given,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an address or an array of addresses")]
pub enum To {
    One(String),
    Many(Vec<String>),
}

/// How the caller spelled the draft, so that errors can answer in the same terms.
#[derive(Debug, Default)]
pub struct Given {
    pub refs_as_json: bool,
    pub body_file: Option<String>,
    /// The caller will wait for a reply, so a draft that would be withheld is refused instead.
    pub must_be_sent: bool,
    /// What the front end found wrong, to be reported together with the rest.
    pub problems: Vec<Error>,
}

/// The parts of a draft that passed the checks. They are complete only if no problem was reported.
pub struct Checked {
    pub from: Option<Address>,
    pub to: Vec<Audience>,
    pub priority: Priority,
}

/// Keeps the error of `result` among `problems`, so that all can be reported at once.
pub fn gather<T>(problems: &mut Vec<Error>, result: Result<T>) -> Option<T> {
    result.map_err(|problem| problems.push(problem)).ok()
}

impl Draft {
    pub fn recipients(&self) -> Vec<&str> {
        let given = match &self.to {
            None => &[],
            Some(To::One(one)) => std::slice::from_ref(one),
            Some(To::Many(many)) => many.as_slice(),
        };
        given
            .iter()
            .flat_map(|entry| entry.split(','))
            .map(str::trim)
            .collect()
    }

    /// The ids in `after`, unless there are too many to look up. Like addresses, they may be joined by commas.
    pub fn prerequisites(&self) -> Vec<&str> {
        let ids = Some(self.all_prerequisites());
        ids.filter(|ids| ids.len() <= MAX_PREREQUISITES)
            .unwrap_or_default()
    }

    fn all_prerequisites(&self) -> Vec<&str> {
        let entries = self.after.iter().flat_map(|entry| entry.split(','));
        entries.map(str::trim).collect()
    }

    /// Whether the draft is for all of a list or a project, however few agents that turns out to be.
    pub fn is_for_many(&self) -> bool {
        let to = self.recipients();
        !self.any && (self.reply_all || to.len() > 1 || to.iter().any(|to| to.ends_with(":*")))
    }

    pub fn has_files(&self) -> bool {
        self.refs.is_some() || !self.attach.is_empty()
    }

    /// Checks everything but the refs, which a keyed retry must not need.
    pub fn check(&self, problems: &mut Vec<Error>) -> Checked {
        let from = self
            .from
            .as_deref()
            .and_then(|from| gather(problems, Address::parse(from)));
        let to = self.check_recipients(problems);
        problems.extend(self.missing());
        for (name, text, limit) in [
            ("Subject", &self.subject, MAX_SUBJECT),
            ("Body", &self.body, MAX_BODY),
        ] {
            let text = text.as_deref().unwrap_or_default();
            let length = text.chars().count();
            if length > limit {
                problems.push(self.too_long(name, length, limit));
            }
            gather(problems, check_characters(name, text));
        }
        if let Some(complete) = &self.complete {
            gather(problems, token::parse(complete));
            if self.ack == Some(false) {
                problems.push(
                    BadInput::conflict("complete", "ack", "Completing acknowledges; choose one.")
                        .into(),
                );
            }
        }
        if let Some(length) = self.key.as_ref().map(|key| key.chars().count())
            && !(1..=MAX_KEY).contains(&length)
        {
            problems.push(
                BadInput::KeyLength {
                    length,
                    limit: MAX_KEY,
                }
                .into(),
            );
        }
        Checked {
            from,
            priority: self.check_task_options(problems),
            to,
        }
    }

    /// Checks the options of tasks, priorities and groups, and gives the priority.
    fn check_task_options(&self, problems: &mut Vec<Error>) -> Priority {
        let parse = |given: &str| {
            Priority::parse(given).ok_or(
                TaskError::Priority {
                    given: given.into(),
                }
                .into(),
            )
        };
        let priority = self
            .priority
            .as_deref()
            .and_then(|given| gather(problems, parse(given)))
            .unwrap_or_default();
        if let Some(due) = &self.due {
            gather(problems, check_due(due));
        }
        if let Some(check) = &self.check {
            gather(problems, check::validate(check));
        }
        let is_reply = self.reply_to.is_some() || self.complete.is_some();
        let lacking = [
            (self.due.is_some() && !self.task, "due", "task"),
            (!self.after.is_empty() && !self.task, "after", "task"),
            (self.check.is_some() && !self.task, "check", "task"),
            (self.reply_all && !is_reply, "reply_all", "reply_to"),
        ];
        for (_, option, needs) in lacking.into_iter().filter(|(lacks, ..)| *lacks) {
            problems.push(TaskError::Needs { option, needs }.into());
        }
        let count = self.all_prerequisites().len();
        if count > MAX_PREREQUISITES {
            problems.push(TaskError::TooManyPrerequisites { count }.into());
        }
        if self.task && priority == Priority::Fyi {
            problems.push(TaskError::FyiTask.into());
        }
        if self.reply_all && self.to.is_some() {
            problems.push(
                BadInput::conflict("reply_all", "to", "The first supplies the recipients.").into(),
            );
        }
        if self.recipients().contains(&EVERYONE) {
            problems.extend(self.refusal_for_everyone());
        }
        priority
    }

    /// Why the draft cannot go to `*`, if it cannot.
    pub fn refusal_for_everyone(&self) -> Option<Error> {
        let option = [(self.task, "task"), (self.any, "any")]
            .into_iter()
            .find(|(is_set, _)| *is_set)?
            .1;
        Some(TaskError::ForEveryone { option }.into())
    }

    fn missing(&self) -> Option<Error> {
        let inherits = self.reply_to.is_some() || self.complete.is_some();
        let absent = [
            (
                self.from.is_none() && self.complete.is_none(),
                ("from", " (your address)"),
            ),
            (
                self.recipients().is_empty() && (!inherits || self.to.is_some()),
                ("to", " (an address, or '*')"),
            ),
            (self.subject.is_none() && !inherits, ("subject", "")),
        ];
        let options: Vec<_> = absent
            .into_iter()
            .filter(|(absent, _)| *absent)
            .map(|(_, option)| option)
            .collect();
        (!options.is_empty()).then(|| BadInput::Incomplete { options }.into())
    }

    fn check_recipients(&self, problems: &mut Vec<Error>) -> Vec<Audience> {
        let entries = self.recipients();
        if gather(problems, check_recipient_count(entries.len())).is_none() {
            return Vec::new();
        }
        let to: Vec<_> = entries
            .iter()
            .filter_map(|to| gather(problems, Audience::parse(to)))
            .collect();
        if to.len() > 1 && to.contains(&Audience::Everyone) {
            problems.push(BadInput::EveryoneInList.into());
        }
        to
    }

    fn too_long(&self, name: &'static str, length: usize, limit: usize) -> Error {
        let short = |value: &Option<String>, limit: usize| {
            value
                .as_deref()
                .map(|value| if value.len() <= limit { value } else { "…" }.to_owned())
        };
        let to = Some(self.recipients().join(",")).filter(|to| !to.is_empty());
        let subject = match &self.subject {
            Some(subject) if subject.chars().count() > MAX_SUBJECT => Some("SHORT SUBJECT".into()),
            subject => subject.clone(),
        };
        let file = self
            .given
            .body_file
            .as_deref()
            .filter(|_| name == "Body")
            .unwrap_or("FILE");
        let paths = |given: &[String]| match given.iter().map(|path| path.len() + 1).sum() {
            0..=MAX_REPEATED_PATH_BYTES => given.to_vec(),
            _ => vec!["…".into()],
        };
        let refs = [
            paths(self.refs.as_deref().unwrap_or_default()),
            vec![file.into()],
        ]
        .concat();
        let finish = self.outcome.map(|outcome| {
            finish_call(
                self.from.as_deref().unwrap_or_default(),
                &short(&self.reply_to, MAX_SUBJECT).unwrap_or_default(),
            )
            .option("fail", (outcome == TaskState::Failed).then_some(true))
        });
        let send = Call::new("send")
            .option("from", short(&self.from, 4 * MAX_SUBJECT))
            .option("to", short(&to, 4 * MAX_SUBJECT))
            .option("subject", subject)
            .option("reply_to", short(&self.reply_to, 4 * MAX_SUBJECT))
            .option("complete", short(&self.complete, 4 * MAX_SUBJECT))
            .option("key", self.key.clone().filter(|key| key.len() <= MAX_KEY))
            .option("ack", self.ack.filter(|ack| !ack))
            .option("task", self.task.then_some(true))
            .option("due", short(&self.due, MAX_SUBJECT))
            .option(
                "after",
                Some(paths(&self.after)).filter(|ids| !ids.is_empty()),
            )
            .option("check", short(&self.check, 4 * check::MAX_CHECK))
            .option("priority", short(&self.priority, MAX_SUBJECT))
            .option("any", self.any.then_some(true))
            .option("reply_all", self.reply_all.then_some(true));
        let resend = finish
            .unwrap_or(send)
            .option("body", "SHORT SUMMARY")
            .option("refs", refs)
            .option(
                "attach",
                Some(paths(&self.attach)).filter(|paths| !paths.is_empty()),
            );
        BadInput::TooLong {
            field: name,
            length,
            limit,
            resend: resend.into(),
        }
        .into()
    }

    /// Identifies the content as given, to tell a retry from a different message under the same key.
    /// Digests are stored, so what goes into one is part of the file format.
    pub fn digest(&self) -> Vec<u8> {
        let mut to = self.recipients();
        to.sort_unstable();
        to.dedup();
        let reply_to = self.reply_to.as_deref().map(str::to_lowercase);
        let body = self.body.as_deref().unwrap_or_default();
        let refs = self.refs.as_deref().unwrap_or_default();
        let mut parts = vec![
            json!(to),
            json!(self.subject),
            json!(body),
            json!(refs),
            json!(reply_to),
        ];
        // Format 1 had none of the options below, and its digests must still match.
        let priority = self
            .priority
            .as_deref()
            .and_then(Priority::parse)
            .unwrap_or_default();
        if self.task || self.any || self.reply_all || !priority.is_normal() {
            parts.push(json!([
                self.task,
                self.due,
                priority,
                self.any,
                self.reply_all
            ]));
        }
        if !self.attach.is_empty() {
            parts.push(json!({ "attach": self.attach }));
        }
        if !self.after.is_empty() {
            parts.push(json!({ "after": self.after }));
        }
        if let Some(check) = &self.check {
            parts.push(json!({ "check": check }));
        }
        Sha256::digest(json!(parts).to_string()).to_vec()
    }
}

pub fn check_recipient_count(count: usize) -> Result<()> {
    if count <= MAX_RECIPIENTS {
        return Ok(());
    }
    Err(BadInput::TooManyRecipients { count }.into())
}

fn is_forbidden(c: char) -> bool {
    c < ' ' && !matches!(c, '\t' | '\r' | '\n')
}

pub fn check_characters(name: &'static str, text: &str) -> Result<()> {
    match text.chars().zip(1..).find(|&(c, _)| is_forbidden(c)) {
        None => Ok(()),
        Some((character, position)) => Err(BadInput::ControlCharacter {
            field: name,
            character,
            position,
        }
        .into()),
    }
}

/// The subject that a reply takes over. Stored mail may break the limits; the reply may not.
pub fn inherited_subject(original: &str) -> String {
    let clean = original
        .chars()
        .map(|c| if is_forbidden(c) { ' ' } else { c });
    if original.chars().count() <= MAX_SUBJECT {
        clean.collect()
    } else {
        clean.take(MAX_SUBJECT - 1).chain(['…']).collect()
    }
}
