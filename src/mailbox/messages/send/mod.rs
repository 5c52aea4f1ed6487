//! Sending: checking a draft against the mailbox, storing a copy per recipient, and ringing.

mod free_agents;
mod plan;
mod prepared;
mod reach;
mod recipients;
mod unrelayed;
mod warnings;

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(in crate::mailbox) use self::{free_agents::FreeAgents, prepared::Prepared};
use crate::{
    mail::{
        address::Audience,
        bad_input::BadInput,
        draft::Draft,
        error::{Error, Result},
        message::{Envelope, Headers},
        terms::Terms,
    },
    mailbox::Mailbox,
    platform::snapshot::SnapshotReader,
    store::Tx,
};

/// Hints are limited because finding a similar name compares it with every known name, under the lock.
const MAX_NAME_HINTS: usize = 10;

/// Stored as JSON under a send's key, so the field names are part of the file format.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub date: String,
    /// This was a retry, and nothing new was sent.
    pub duplicate: bool,
    pub warnings: Vec<String>,
    /// The id of the original, if this reply acknowledged it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acked: Option<String>,
    #[serde(flatten)]
    pub headers: Headers,
}

impl Receipt {
    pub(in crate::mailbox) fn of(
        Envelope {
            id,
            from,
            to,
            subject,
            date,
            headers,
            ..
        }: Envelope,
    ) -> Self {
        // The sender knows its list, and a receipt for each recipient would repeat it.
        let headers = Headers {
            also_to: Vec::new(),
            also_to_more: None,
            ..headers
        };
        Self {
            id,
            from,
            to,
            subject,
            date,
            duplicate: false,
            warnings: Vec::new(),
            acked: None,
            headers,
        }
    }
}

/// The answer of `send`.
pub struct Sent {
    /// One for each recipient, in order.
    pub receipts: Vec<Receipt>,
    /// The draft names a list or a project, however few agents that turns out to be.
    pub is_for_many: bool,
    pub inherits_subject: bool,
    /// Why a handler's reply was not sent, though its delivery is completed.
    pub withheld: Option<String>,
}

impl From<Receipt> for Sent {
    fn from(receipt: Receipt) -> Self {
        Self {
            receipts: vec![receipt],
            is_for_many: false,
            inherits_subject: false,
            withheld: None,
        }
    }
}

impl Sent {
    /// Returns the warnings of the send, cutting a long list short.
    pub fn warnings(&self, terms: &dyn Terms) -> Vec<String> {
        let withheld = self
            .withheld
            .iter()
            .map(|why| format!("The message is completed, but no reply was sent: {why}"));
        let mut warnings: Vec<_> = withheld
            .chain(
                self.receipts
                    .iter()
                    .flat_map(|receipt| receipt.warnings.clone()),
            )
            .collect();
        if warnings.len() > MAX_NAME_HINTS + 1 {
            let more = warnings.drain(MAX_NAME_HINTS..).count();
            warnings.push(format!(
                "{more} more recipients have warnings too; see {}.",
                terms.operation("who")
            ));
        }
        warnings
    }
}

impl Mailbox {
    /// Sends every draft or none.
    pub fn send(&self, drafts: Vec<Draft>) -> Result<Sent> {
        let is_for_many = drafts.iter().any(Draft::is_for_many);
        let inherits_subject = drafts.iter().any(|draft| draft.subject.is_none());
        let has_files = drafts.iter().any(Draft::has_files);
        let mut files = SnapshotReader::new(self.path());
        let mut drafts: Vec<_> = drafts
            .into_iter()
            .map(|draft| Prepared::new(draft, &mut files))
            .collect();
        let several = drafts.len() > 1;
        let blame = |index: usize, error: Error| match several {
            true => error.noting(format!("(This is about drafts[{index}]; none was sent.)")),
            false => error,
        };
        if let Some((index, invalid)) = drafts
            .iter_mut()
            .enumerate()
            .find(|(_, draft)| draft.is_invalid())
        {
            self.refuse(invalid).map_err(|error| blame(index, error))?;
        }
        let store = |tx: &Tx| {
            let mut receipts = Vec::new();
            for (index, draft) in drafts.iter_mut().enumerate() {
                match draft.commit(tx) {
                    Ok(stored) if stored.is_empty() && draft.draft.given.must_be_sent => {
                        return Err(BadInput::AskWithheld {
                            why: draft.withheld.take().unwrap_or_default(),
                        }
                        .into());
                    }
                    Ok(mut stored) => receipts.append(&mut stored),
                    Err(error @ Error::Sqlite(_)) => return Err(error),
                    Err(error) => return Err(blame(index, error)),
                }
            }
            Ok(receipts)
        };
        let mut receipts = self.change(store)?;
        self.warn_of_unwritten_files(&mut receipts);
        if has_files {
            let sent = receipts.iter_mut();
            self.warn_of_closed_refs(sent.map(|receipt| (&*receipt.id, &mut receipt.warnings)));
        }
        Ok(Sent {
            receipts,
            is_for_many,
            inherits_subject,
            withheld: drafts.into_iter().find_map(|draft| draft.withheld),
        })
    }

    /// Files are written after the commit, so a receipt cannot know of a failure. Each file is reported once.
    fn warn_of_unwritten_files(&self, receipts: &mut [Receipt]) {
        let mut seen = HashSet::new();
        for receipt in receipts {
            let mut files = receipt.headers.attachments.clone();
            files.retain(|file| seen.insert(file.file_name()));
            // It comes first, since a long list of warnings is cut short.
            receipt.warnings.splice(..0, self.write_files(&files));
        }
    }

    /// Reports all the problems of a draft that has some, opening the mailbox only if it may add more.
    fn refuse(&self, draft: &mut Prepared) -> Result<()> {
        let is_project = |audience: &Audience| matches!(audience, Audience::Project(_));
        let names_mail = draft.draft.reply_to.is_some() || !draft.draft.after.is_empty();
        if names_mail || draft.checked.to.iter().any(is_project) {
            // This takes no lock and migrates nothing. If the mailbox cannot be asked, what we know will do.
            let _ = self.inspect_if_upgraded(|tx| draft.resolve(tx));
        }
        draft.verdict()
    }
}
