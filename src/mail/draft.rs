//! A message to be sent, and the rules that need no mailbox to check.

use std::path::PathBuf;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{
    address::{Address, Audience, MAX_RECIPIENTS},
    error::{Error, Result, check_id},
    refs,
    text::shell_word,
    token,
    voice::{self, flag},
};

pub const MAX_BODY: usize = 2000;
pub const MAX_SUBJECT: usize = 200;
pub const MAX_KEY: usize = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Draft {
    pub from: Option<String>,
    pub to: Option<To>,
    pub subject: Option<String>,
    pub body: Option<String>,
    pub refs: Option<Vec<String>>,
    pub reply_to: Option<String>,
    /// Whether a reply acknowledges the original; by default it does.
    pub ack: Option<bool>,
    pub key: Option<String>,
    pub cwd: Option<PathBuf>,
    /// The token of the delivery that this replies to and completes. It supplies `from` and `reply_to`.
    #[serde(skip)]
    pub complete: Option<String>,
    /// A `consume` handler wrote it, so no handler may answer it.
    #[serde(skip)]
    pub from_handler: bool,
    #[serde(skip)]
    pub given: Given,
}

#[derive(Debug, Deserialize)]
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
    /// What the front end found wrong, to be reported together with the rest.
    pub problems: Vec<Error>,
}

/// The parts of a draft that passed. They are whole only if no problem was reported.
pub struct Checked {
    pub from: Option<Address>,
    pub to: Vec<Audience>,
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
        given.iter().flat_map(|entry| entry.split(',')).map(str::trim).collect()
    }

    /// Whether the draft names a list or a project, however few agents that turns out to be.
    pub fn is_for_many(&self) -> bool {
        !matches!(self.recipients()[..], [] | [_]) || self.recipients().iter().any(|to| to.ends_with(":*"))
    }

    /// Checks everything but the refs, which a keyed retry must not need.
    pub fn check(&self, problems: &mut Vec<Error>) -> Checked {
        let from = self.from.as_deref().and_then(|from| gather(problems, Address::parse(from)));
        let to = self.check_recipients(problems);
        problems.extend(self.missing());
        for (name, text, limit) in [("Subject", &self.subject, MAX_SUBJECT), ("Body", &self.body, MAX_BODY)] {
            let text = text.as_deref().unwrap_or_default();
            let length = text.chars().count();
            if length > limit {
                problems.push(self.too_long(name, length, limit));
            }
            gather(problems, check_characters(name, text));
        }
        if let Some(id) = &self.reply_to {
            gather(problems, check_id(id));
        }
        if let Some(complete) = &self.complete {
            gather(problems, token::parse(complete));
            if self.ack == Some(false) {
                let both = "Cannot use both --complete and --no-ack: completing acknowledges. Choose one.";
                problems.push(Error::Invalid(both.into()));
            }
        }
        if let Some(length) = self.key.as_ref().map(|key| key.chars().count())
            && !(1..=MAX_KEY).contains(&length)
        {
            problems.push(Error::Invalid(format!(
                "The key is {length} characters; it must be 1 to {MAX_KEY}. Use a short name for this one \
                 message, such as task-42."
            )));
        }
        Checked { from, to }
    }

    fn missing(&self) -> Option<Error> {
        let inherits = self.reply_to.is_some() || self.complete.is_some();
        let absent = [
            (self.from.is_none() && self.complete.is_none(), format!("{} (your address)", flag("from"))),
            (
                self.recipients().is_empty() && (!inherits || self.to.is_some()),
                format!("{} (an address, or '*')", flag("to")),
            ),
            (self.subject.is_none() && !inherits, flag("subject")),
        ];
        let names: Vec<_> = absent.into_iter().filter(|(absent, _)| *absent).map(|(_, name)| name).collect();
        (!names.is_empty()).then(|| Error::Missing(format!("A message needs {}.", names.join(" and "))))
    }

    fn check_recipients(&self, problems: &mut Vec<Error>) -> Vec<Audience> {
        let entries = self.recipients();
        if gather(problems, check_recipient_count(entries.len())).is_none() {
            return Vec::new();
        }
        let to: Vec<_> = entries.iter().filter_map(|to| gather(problems, Audience::parse(to))).collect();
        if to.len() > 1 && to.contains(&Audience::Everyone) {
            problems.push(Error::Invalid(
                "'*' already reaches every other agent, so it cannot be in a list. Send to '*' alone.".into(),
            ));
        }
        to
    }

    /// The text for the `refs` column.
    pub fn resolve_refs(&self, problems: &mut Vec<Error>) -> Option<String> {
        let flag = &flag(if self.given.refs_as_json { "refs" } else { "ref" });
        let resolve = |entry: &String| gather(problems, refs::resolve(entry, self.cwd.as_deref(), flag));
        Some(refs::encode(&self.refs.as_ref()?.iter().filter_map(resolve).collect::<Vec<_>>()))
    }

    fn too_long(&self, name: &str, length: usize, limit: usize) -> Error {
        if voice::is_tools() {
            return Error::Invalid(format!(
                "{name} is {length} characters; the limit is {limit}. Put the text in a file, and call mail_send \
                 again with a short {} and \"refs\": [\"FILE\"]. Splitting it over several messages, or moving \
                 it to another argument, is no way out.",
                name.to_lowercase()
            ));
        }
        let mut command = String::from("agent-mail send");
        let to = Some(self.recipients().join(",")).filter(|to| !to.is_empty());
        let subject = match &self.subject {
            Some(subject) if subject.chars().count() > MAX_SUBJECT => Some("SHORT SUBJECT".into()),
            subject => subject.clone(),
        };
        let flags = [
            ("from", &self.from),
            ("to", &to),
            ("subject", &subject),
            ("reply-to", &self.reply_to),
            ("complete", &self.complete),
        ];
        for (flag, value) in flags {
            if let Some(value) = value {
                let value = if value.len() <= 4 * MAX_SUBJECT { shell_word(value) } else { "…".into() };
                command += &format!(" --{flag} {value}");
            }
        }
        if let Some(key) = self.key.as_ref().filter(|key| key.len() <= MAX_KEY) {
            command += &format!(" --key {}", shell_word(key));
        }
        if self.ack == Some(false) {
            command += " --no-ack";
        }
        for entry in self.refs.iter().flatten() {
            command += &format!(" --ref {}", shell_word(entry));
        }
        let file = self.given.body_file.as_deref().filter(|_| name == "Body").unwrap_or("FILE");
        let elsewhere = if name == "Body" { "--body-file or the subject" } else { "--body-file" };
        Error::Invalid(format!(
            "{name} is {length} characters; the limit is {limit}. Put the text in a file and send its path: \
             {command} --body 'SHORT SUMMARY' --ref {} (repeat --ref for more files, or give --refs a JSON \
             array). Splitting it over several messages, or moving it to {elsewhere}, is no way out.",
            shell_word(file)
        ))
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
        Sha256::digest(serde_json::json!([to, self.subject, body, refs, reply_to]).to_string()).to_vec()
    }
}

pub fn check_recipient_count(count: usize) -> Result<()> {
    if count <= MAX_RECIPIENTS {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "This send has {count} recipients; the limit is {MAX_RECIPIENTS}. Send to '*' to reach everyone, or \
         to fewer at a time."
    )))
}

fn is_forbidden(c: char) -> bool {
    c < ' ' && !matches!(c, '\t' | '\r' | '\n')
}

fn check_characters(name: &str, text: &str) -> Result<()> {
    match text.chars().zip(1..).find(|&(c, _)| is_forbidden(c)) {
        None => Ok(()),
        Some((c, position)) => Err(Error::Invalid(format!(
            "{name} has the control character U+{:04X} at position {position}; only tab, CR and LF are \
             allowed. Remove it (U+001B starts a terminal colour code), or send the text as a file with {}.",
            u32::from(c),
            flag("ref")
        ))),
    }
}

/// The subject that a reply takes over. Stored mail may break the limits; the reply may not.
pub fn inherited_subject(original: &str) -> String {
    let clean = original.chars().map(|c| if is_forbidden(c) { ' ' } else { c });
    if original.chars().count() <= MAX_SUBJECT {
        clean.collect()
    } else {
        clean.take(MAX_SUBJECT - 1).chain(['…']).collect()
    }
}
