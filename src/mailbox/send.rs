//! Sending: checking a draft against the mailbox, storing a copy per recipient, and ringing.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Mailbox, ack::check_free, presence::WatchState};
use crate::{
    mail::{
        address::{Address, Audience, EVERYONE},
        draft::{Checked, Draft, check_recipient_count, gather, inherited_subject},
        error::{Error, Result, check_id},
        message::Envelope,
        text::{clip, nearest},
        time::stamp,
    },
    store::{Tx, agents::Scope, copies::Stamps, messages::NewMessage},
};

/// Looking for a near name compares with every known one, under the lock.
const MAX_NAME_HINTS: usize = 10;

/// Stored as JSON under a send's key, so the field names are part of the file format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub date: String,
    pub duplicate: bool,
    pub warnings: Vec<String>,
    /// The id of the original, if this reply acknowledged it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acked: Option<String>,
}

/// A draft with all that can be known before taking the lock.
struct Prepared {
    draft: Draft,
    checked: Checked,
    refs: Option<String>,
    problems: Vec<Error>,
    /// Kept apart, because a keyed retry is forgiven them.
    ref_problems: Vec<Error>,
}

impl Prepared {
    fn new(mut draft: Draft) -> Self {
        let (mut problems, mut ref_problems) = (Vec::new(), Vec::new());
        let checked = draft.check(&mut problems);
        problems.append(&mut draft.given.problems);
        let refs = draft.resolve_refs(&mut ref_problems);
        Self { draft, checked, refs, problems, ref_problems }
    }

    fn is_hopeless(&self) -> bool {
        !self.problems.is_empty() || (self.draft.key.is_none() && !self.ref_problems.is_empty())
    }

    /// Finds what is wrong given the mailbox, and otherwise the original and the recipients.
    fn resolve(&mut self, tx: &Tx) -> Result<(Option<Envelope>, Vec<String>)> {
        let mut original = None;
        if let Some(id) = self.draft.reply_to.as_deref().filter(|id| check_id(id).is_ok()) {
            original = gather(&mut self.problems, tx.find(id)?.ok_or_else(|| Error::no_message(id)));
        }
        let from = self.checked.from.as_deref().unwrap_or_default();
        let mut recipients = Vec::new();
        for audience in &self.checked.to {
            match audience {
                Audience::Agent(agent) => recipients.push(agent.to_string()),
                Audience::Everyone => recipients.push(EVERYONE.into()),
                Audience::Project(project) => {
                    let mut members = tx.known_agents(Scope::Project(project))?;
                    members.retain(|member| member != from);
                    if members.is_empty() {
                        self.problems.push(Error::Invalid(format!(
                            "No other agent of the project '{}' has ever sent, read, claimed or watched. Name \
                             the recipient in full, or look for it with `agent-mail status`.",
                            clip(project)
                        )));
                    }
                    recipients.append(&mut members);
                }
            }
        }
        if let (Some(original), None) = (&original, &self.draft.to) {
            recipients.push(if original.from == from { &original.to } else { &original.from }.clone());
        }
        let mut seen = HashSet::new();
        recipients.retain(|recipient| seen.insert(recipient.clone()));
        gather(&mut self.problems, check_recipient_count(recipients.len()));
        Ok((original, recipients))
    }

    fn verdict(&mut self) -> Result<()> {
        Error::all(self.problems.drain(..).chain(self.ref_problems.drain(..)).collect())
    }

    /// The first answer, if this is a retry.
    fn repeated(&self, tx: &Tx, from: &str) -> Result<Option<Vec<Receipt>>> {
        let Some(key) = &self.draft.key else { return Ok(None) };
        let Some((digest, receipts)) = tx.keyed_send(from, key)? else { return Ok(None) };
        if digest != self.draft.digest() {
            return Err(Error::Replay { sender: from.into(), key: clip(key).into() });
        }
        duplicates(&receipts).map(Some)
    }

    fn store(&mut self, tx: &Tx, now: Timestamp) -> Result<Vec<Receipt>> {
        let from = self.checked.from.as_deref().unwrap_or_default().to_owned();
        if let Some(receipts) = self.repeated(tx, &from)? {
            return Ok(receipts);
        }
        let (original, recipients) = self.resolve(tx)?;
        self.verdict()?;

        let Self { draft, refs, .. } = &*self;
        let date = stamp(now);
        let inherited = || original.as_ref().map(|original| inherited_subject(&original.subject));
        let subject = draft.subject.clone().or_else(inherited).unwrap_or_default();
        let (mut acked, mut unacked) = (None, None);
        if let Some(original) = original.as_ref().filter(|it| it.is_for(&from) && draft.ack != Some(false)) {
            match check_free(&original.id, &tx.copy(original.seq, &from)?, now) {
                Ok(()) => {
                    tx.stamp(original, &from, Stamps::BOTH, &date)?;
                    acked = Some(original.id.clone());
                }
                Err(_) => {
                    unacked = Some(format!(
                        "The reply was sent, but {} was not acknowledged, because a consumer holds it. If that \
                         is you, finish with `agent-mail complete TOKEN`.",
                        original.id
                    ));
                }
            }
        }

        let (mut receipts, mut hints) = (Vec::new(), 0);
        for to in recipients {
            let id = uuid::Uuid::new_v4().to_string();
            let warnings = unacked.take().into_iter().chain(warning(tx, &from, &to, &mut hints)?).collect();
            tx.insert(&NewMessage {
                id: &id,
                from: &from,
                to: &to,
                subject: &subject,
                body: draft.body.as_deref().unwrap_or_default(),
                refs: refs.as_deref(),
                reply_to: original.as_ref().map(|original| original.id.as_str()),
                date: &date,
            })?;
            let (from, subject, date, acked) = (from.clone(), subject.clone(), date.clone(), acked.clone());
            receipts.push(Receipt { id, from, to, subject, date, duplicate: false, warnings, acked });
        }
        if let Some(key) = &draft.key {
            tx.keep_send(&from, key, &draft.digest(), &serde_json::json!(receipts).to_string(), now)?;
        }
        Ok(receipts)
    }
}

fn duplicates(stored: &str) -> Result<Vec<Receipt>> {
    let damaged =
        |error| rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, Box::new(error));
    let receipts: Vec<Receipt> = serde_json::from_str(stored).map_err(damaged)?;
    Ok(receipts.into_iter().map(|receipt| Receipt { duplicate: true, ..receipt }).collect())
}

/// Why mail to `to` may never be seen.
fn warning(tx: &Tx, from: &str, to: &str, hints: &mut usize) -> Result<Option<String>> {
    if to == from {
        return Ok(Some(format!("{to} is the sender, and an inbox does not show its own mail.")));
    }
    if to == EVERYONE || tx.is_known(to)? {
        return Ok(None);
    }
    *hints += 1;
    let known = if *hints <= MAX_NAME_HINTS { tx.known_agents(Scope::All)? } else { Vec::new() };
    let hint = nearest(to, known.iter().map(String::as_str).filter(|name| *name != from));
    let hint = hint.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
    Ok(Some(format!("{to} has never sent, read or watched; the message waits for it.{hint}")))
}

impl Mailbox {
    /// Sends every draft or none. The receipts are in order, one for each recipient.
    pub fn send(&self, drafts: Vec<Draft>) -> Result<Vec<Receipt>> {
        let mut drafts: Vec<_> = drafts.into_iter().map(Prepared::new).collect();
        let several = drafts.len() > 1;
        let blame = |index: usize, error: Error| match several {
            true => error.noting(format!("(This is about drafts[{index}]; none was sent.)")),
            false => error,
        };
        if let Some((index, hopeless)) = drafts.iter_mut().enumerate().find(|(_, draft)| draft.is_hopeless())
        {
            self.refuse(hopeless).map_err(|error| blame(index, error))?;
        }
        let receipts = self.change(|tx, now| {
            let mut receipts = Vec::new();
            for (index, draft) in drafts.iter_mut().enumerate() {
                match draft.store(tx, now) {
                    Ok(mut stored) => receipts.append(&mut stored),
                    Err(error @ Error::Sqlite(_)) => return Err(error),
                    Err(error) => return Err(blame(index, error)),
                }
            }
            Ok(receipts)
        })?;
        let fresh = receipts.iter().filter(|receipt| !receipt.duplicate);
        for recipient in fresh.map(|receipt| &receipt.to).collect::<HashSet<_>>() {
            self.ring(recipient);
        }
        Ok(receipts)
    }

    /// Reports all the problems of a draft that has some, opening the mailbox only if it may add more.
    fn refuse(&self, draft: &mut Prepared) -> Result<()> {
        let is_project = |audience: &Audience| matches!(audience, Audience::Project(_));
        if (draft.draft.reply_to.is_some() || draft.checked.to.iter().any(is_project))
            && self.store.path().exists()
        {
            // Failing rolls back any migration. If the mailbox cannot be asked, what we know will do.
            let _ = self.store.write(|tx| draft.resolve(tx).and(Err::<(), _>(Error::Invalid(String::new()))));
        }
        draft.verdict()
    }

    /// Whether `agent` has watched before and has no watch armed now.
    pub fn has_lapsed(&self, agent: &Address) -> Result<bool> {
        let state = self.store.read(|tx| self.liveness(tx, agent))?.watch_state;
        Ok(matches!(state, WatchState::Released | WatchState::Stale))
    }
}
