//! A message with its state, as it travels between mailboxes. The field names are a public format.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use super::{
    address::EVERYONE,
    attachment::{self, Hash, Ticket},
    copy::{Folder, Stamps, parse_place},
    message::{Envelope, Headers, Message, usual_kind},
    notice_id::is_derived,
    refs,
    task::{Notice, TaskState},
    text::clip,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub body: String,
    pub refs: Option<Vec<String>>,
    /// The stored text of the `refs` column, if it cannot be rebuilt from `refs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refs_raw: Option<String>,
    pub reply_to: Option<String>,
    pub date: String,
    /// The `type` column, where it does not follow from `to`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_handler: bool,
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    pub headers: Headers,
    #[serde(default)]
    pub copies: Vec<CopyRecord>,
    /// For a task, whether `reassign` made it from the task that it replies to. Formats 1 and 2 did not record that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reassigned: Option<bool>,
    /// Only an export has this. A relay's messages arrive new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRecord>,
    /// Only an export has this: in base64, the content of each attachment that no earlier line has had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub contents: BTreeMap<Hash, String>,
    /// Only a relay's change has this: how to fetch the content of each attachment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tickets: Vec<Ticket>,
}

/// What has become of a task, and what has been said of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    pub state: TaskState,
    /// What its sender has been told, whether by a notice or by a reply.
    pub told: Vec<Notice>,
    /// Its recipient has been reminded of it.
    pub reminded: bool,
    /// The id of the reply that finished it.
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<String>,
}

/// One recipient's copy of the message. It omits the token, which is valid in one mailbox only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CopyRecord {
    pub agent: String,
    pub place: String,
    pub read_at: Option<String>,
    pub acked_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presentations: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_presented_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The record has no copies yet.
impl From<Message> for Record {
    fn from(
        Message {
            envelope,
            body,
            refs: column,
            reply_to,
            from_handler,
        }: Message,
    ) -> Self {
        let Envelope {
            seq: _,
            id,
            from,
            to,
            subject,
            date,
            origin,
            kind,
            headers,
        } = envelope;
        let refs = column.as_ref().map(|column| refs::decode(Some(column)).0);
        let refs_raw =
            column.filter(|column| Some(column) != refs.as_deref().map(refs::encode).as_ref());
        let kind = Some(kind).filter(|kind| kind != usual_kind(&to));
        Self {
            id,
            from,
            to,
            subject,
            body,
            refs,
            refs_raw,
            reply_to,
            date,
            kind,
            origin,
            from_handler,
            headers,
            copies: Vec::new(),
            reassigned: None,
            task: None,
            contents: BTreeMap::new(),
            tickets: Vec::new(),
        }
    }
}

impl Record {
    /// The message, which has no `seq` until it is stored.
    pub fn message(&self) -> Message {
        let Self {
            id,
            from,
            to,
            subject,
            body,
            refs,
            refs_raw,
            reply_to,
            date,
            kind,
            origin,
            from_handler,
            headers,
            copies: _,
            reassigned: _,
            task: _,
            contents: _,
            tickets: _,
        } = self.clone();
        let kind = kind.unwrap_or_else(|| usual_kind(&to).into());
        let refs = refs_raw.or_else(|| refs.as_deref().map(refs::encode));
        Message {
            envelope: Envelope {
                seq: 0,
                id,
                from,
                to,
                subject,
                date,
                origin,
                kind,
                headers,
            },
            body,
            refs,
            reply_to,
            from_handler,
        }
    }

    /// The message as it stands on the machine `here`, given how it stands on another, `there`.
    pub fn carried(self, there: &str, here: &str) -> Self {
        // In mail that came to `there` from elsewhere, any other ref has its machine's name already.
        let is_path =
            |entry: &str| refs::is_absolute_anywhere(entry) || refs::remote(entry).is_some();
        let respell = |entry: String| {
            if self.origin.is_none() || is_path(&entry) {
                refs::respell(&entry, there, here)
            } else {
                entry
            }
        };
        let refs = self
            .refs
            .map(|refs| refs.into_iter().map(respell).collect());
        // Raw refs are not marked with their machine, so they are kept only if they are not a list of paths.
        let refs_raw = self
            .refs_raw
            .filter(|raw| serde_json::from_str::<Vec<String>>(raw).is_err());
        Self {
            refs,
            refs_raw,
            origin: self.origin.or(Some(there.into())),
            ..self
        }
    }

    /// The message as the machine that sent it has published it, given how it stands on the machine `here`.
    pub fn into_published(self, here: &str) -> Self {
        let Some(origin) = &self.origin else {
            return self;
        };
        let respell = |entry: String| match entry.strip_prefix(&format!("{origin}:")) {
            Some(plain) => plain.into(),
            None => refs::respell(&entry, here, origin),
        };
        Self {
            refs: self
                .refs
                .map(|refs| refs.into_iter().map(respell).collect()),
            origin: None,
            ..self
        }
    }

    /// The message with none of its sender's words or files.
    pub fn blank(mut self) -> Self {
        self.subject.clear();
        self.body.clear();
        self.headers.attachments.clear();
        self.headers.reassigned_from = None;
        self.tickets.clear();
        Self {
            refs: None,
            refs_raw: None,
            ..self
        }
    }

    /// Whether both are the same mail, whatever has been done with it since.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let words = |record: &Self| {
            [
                &record.from,
                &record.to,
                &record.subject,
                &record.body,
                &record.date,
            ]
            .map(String::clone)
        };
        // Each machine that raises a notice words and dates it for itself.
        if self.headers.notice.is_some() && is_derived(&self.id) {
            return self.headers.notice == other.headers.notice;
        }
        // A relay marks refs with their machine.
        let has_same_refs = self.origin != other.origin || self.plain_refs() == other.plain_refs();
        words(self) == words(other) && self.reply_to == other.reply_to && has_same_refs
    }

    /// Whether this is a later record of the task `earlier`, which has been released since.
    pub fn releases_task_of(&self, earlier: &Self) -> bool {
        let is_released = |record: &Self| {
            let task = record.headers.task.as_ref();
            task.is_some_and(|task| task.released.is_some())
        };
        is_released(self) && !is_released(earlier) && self.has_words_of(earlier)
    }

    /// Either party may have taken another address since.
    fn has_words_of(&self, earlier: &Self) -> bool {
        (&self.subject, &self.body, &self.date) == (&earlier.subject, &earlier.body, &earlier.date)
    }

    /// Whether this is a later record of the task `earlier`, which has ended since, or is done after having failed.
    pub fn ends_task_of(&self, earlier: &Self) -> bool {
        let (Some(now), Some(then)) = (&self.task, &earlier.task) else {
            return false;
        };
        let is_later = (then.state.is_open() && !now.state.is_open())
            || (then.state, now.state) == (TaskState::Failed, TaskState::Done);
        is_later && self.has_words_of(earlier)
    }

    /// The refs, with each attachment's hash in place of its path, which differs between mailboxes.
    fn plain_refs(&self) -> Option<Vec<&str>> {
        let refs = self.refs.as_ref()?;
        let attachments = &self.headers.attachments;
        let paths = refs[..refs.len().saturating_sub(attachments.len())]
            .iter()
            .map(String::as_str);
        Some(
            paths
                .chain(attachments.iter().map(|attachment| &*attachment.sha256))
                .collect(),
        )
    }

    pub fn check_attachments(&self) -> Result<(), String> {
        let refs = self.refs.as_ref().filter(|_| self.refs_raw.is_none());
        attachment::check(&self.headers.attachments, refs.map_or(0, Vec::len))
    }

    /// The bytes of `contents`, each checked against its attachment.
    pub fn decoded_contents<'a>(&'a self) -> Result<Vec<(&'a Hash, Vec<u8>)>, String> {
        let decode = |(sha256, text): (&'a Hash, &String)| {
            let is_attached = |content: &Vec<u8>| {
                let mut attachments = self.headers.attachments.iter();
                attachments.any(|attachment| {
                    attachment.sha256 == *sha256 && attachment.size as usize == content.len()
                }) && Hash::of(content) == *sha256
            };
            match BASE64.decode(text.as_bytes()).ok().filter(is_attached) {
                Some(content) => Ok((sha256, content)),
                None => Err(format!(
                    "its content {sha256} is not the base64 of an attachment with that hash"
                )),
            }
        };
        self.contents.iter().map(decode).collect()
    }

    /// Reports anything that would keep the record from being stored faithfully. Its text is not judged.
    pub fn check(&self) -> Result<(), String> {
        self.check_attachments()?;
        self.decoded_contents()?;
        let is_waiting = self
            .task
            .as_ref()
            .is_some_and(|task| task.state == TaskState::Waiting);
        if is_waiting && (!self.copies.is_empty() || !self.message().is_unreleased()) {
            return Err("a waiting task has `after`, and has neither `released` nor a copy".into());
        }
        self.copies.iter().try_for_each(|copy| copy.check(&self.to))
    }
}

impl CopyRecord {
    pub fn stamps(&self) -> Stamps {
        Stamps {
            read: self.read_at.is_some(),
            acked: self.acked_at.is_some(),
        }
    }

    pub fn check(&self, to: &str) -> Result<(), String> {
        match parse_place(&self.place) {
            _ if self.agent == EVERYONE || (to != EVERYONE && self.agent != to) => Err(format!(
                "it has a copy for {}, but is addressed to {}",
                clip(&self.agent),
                clip(to)
            )),
            // A message that was cancelled unseen has this place, and both stamps.
            Some((Folder::Deleted, _)) if to != EVERYONE && self.acked_at.is_none() => Err(
                "only a broadcast's copy, or a cancelled message's, can have the place 'deleted'"
                    .into(),
            ),
            None => Err(format!(
                "'{}' is not a place that a copy can have",
                clip(&self.place)
            )),
            _ if [self.first_presented_ms, self.due_ms]
                .iter()
                .flatten()
                .any(|ms| *ms < 0) =>
            {
                Err("a time in milliseconds is negative".into())
            }
            _ => Ok(()),
        }
    }
}
