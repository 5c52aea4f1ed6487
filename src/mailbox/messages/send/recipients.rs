//! Who gets a draft.

use std::collections::HashSet;

use super::{FreeAgents, MAX_NAME_HINTS, Prepared};
use crate::{
    mail::{
        address::{Audience, EVERYONE, MAX_RECIPIENTS, is_person, project_of},
        bad_input::BadInput,
        draft::{check_recipient_count, gather},
        error::{Error, Result},
        message::Envelope,
        task::POSTMASTER,
        task_error::TaskError,
    },
    mailbox::{sync::machines::is_retired, team::who::live_agents},
    store::{Tx, agents::Scope},
};

/// Later in a chain, a handler's reply may have only one recipient.
const MAX_SPREADING_HOPS: u32 = 2;

impl Prepared {
    /// Checks the draft against the mailbox. If it passes, this finds the original and the recipients.
    pub(super) fn resolve(&mut self, tx: &Tx) -> Result<Vec<String>> {
        if let Some(id) = self.draft.reply_to.as_deref() {
            self.original = match tx.get(id) {
                Err(error @ Error::Sqlite(_)) => return Err(error),
                found => gather(&mut self.problems, found),
            };
        }
        if let Some(original) = &self.original
            && original.is_unreleased()
            && (self.draft.to.is_none()
                || original.is_for(self.sender()) && self.former_recipient.is_none())
        {
            let id = original.id.clone();
            self.problems.push(TaskError::Unreleased { id }.into());
        }
        self.resolve_prerequisites(tx)?;
        let recipients = self.candidates(tx)?;
        if !self.draft.any {
            gather(&mut self.problems, check_recipient_count(recipients.len()));
        } else if self.problems.is_empty() && !recipients.is_empty() {
            return self.whoever_is_free(tx, recipients);
        }
        // The answer to a piece of work is stored whoever is there to read it, or the work could never be settled.
        if self.settles_original() {
            return Ok(recipients);
        }
        for recipient in recipients.iter().take(MAX_RECIPIENTS) {
            if is_retired(tx, recipient)? && self.problems.len() < MAX_NAME_HINTS {
                let mut live = live_agents(tx, project_of(recipient))?;
                live.retain(|agent| agent != self.sender());
                self.problems.push(
                    BadInput::Retired {
                        agent: recipient.clone(),
                        live,
                    }
                    .into(),
                );
            }
        }
        Ok(recipients)
    }

    /// All who get the draft, or with `any`, all who may.
    pub(super) fn candidates(&mut self, tx: &Tx) -> Result<Vec<String>> {
        let mut recipients = self.addressed(tx)?;
        let mut seen = HashSet::new();
        recipients.retain(|recipient| seen.insert(recipient.clone()));
        if seen.contains(EVERYONE) && self.draft.to.is_none() {
            self.problems.extend(self.draft.refusal_for_everyone());
        }
        if self.draft.task && seen.contains(POSTMASTER) {
            self.problems.push(TaskError::ForPostmaster.into());
        }
        self.guard_against_loops(&mut recipients);
        self.check_projects(tx, &mut recipients)?;
        Ok(recipients)
    }

    /// Everyone that the draft names or implies, perhaps more than once.
    fn addressed(&mut self, tx: &Tx) -> Result<Vec<String>> {
        let from = self.checked.from.as_deref().unwrap_or_default();
        let mut recipients = Vec::new();
        for audience in &self.checked.to {
            match audience {
                Audience::Agent(agent) => recipients.push(agent.clone()),
                Audience::Everyone => recipients.push(EVERYONE.into()),
                Audience::Project(project) => {
                    // Work that is handed to a whole project is meant for its agents.
                    let is_for_agents = self.draft.task || self.draft.any;
                    let mut members = Vec::new();
                    for agent in tx.agents().known(Scope::Project(project))? {
                        if agent != from
                            && !(is_for_agents && is_person(&agent))
                            && !is_retired(tx, &agent)?
                        {
                            members.push(agent);
                        }
                    }
                    if members.is_empty() {
                        self.problems.push(
                            BadInput::EmptyProject {
                                project: project.clone(),
                            }
                            .into(),
                        );
                    }
                    recipients.append(&mut members);
                }
            }
        }
        if let (Some(original), None) = (&self.original, &self.draft.to) {
            if self.draft.reply_all {
                recipients = everyone_on(tx, original, from)?;
            }
            if recipients.is_empty() {
                recipients.push(
                    if original.from == from {
                        &original.to
                    } else {
                        &original.from
                    }
                    .clone(),
                );
            }
        }
        Ok(recipients)
    }

    fn guard_against_loops(&mut self, recipients: &mut Vec<String>) {
        let Some(handler) = &self.excluded else {
            return;
        };
        let count = recipients.len();
        recipients.retain(|recipient| recipient != handler && recipient != EVERYONE);
        if recipients.len() < count {
            self.withheld = Some(format!(
                "it would answer {handler}'s handler, and two handlers must not answer each other for ever."
            ));
        }
        // Each handler of a list would pass the message on to the list again, multiplying it at every hop.
        if self.draft.is_for_many() && self.headers.hops > Some(MAX_SPREADING_HOPS) {
            recipients.clear();
            self.withheld = Some("handlers have already passed it on twice, and to several recipients it could multiply without end.".into());
        }
    }

    /// The one of `candidates` that is most likely to start soonest.
    fn whoever_is_free(&mut self, tx: &Tx, candidates: Vec<String>) -> Result<Vec<String>> {
        if self.must_wait() {
            return Ok(vec![self.leave_choice_open(tx, &candidates)?]);
        }
        let mut free = FreeAgents::among(tx, self, candidates)?;
        let chosen = free.choose();
        self.problems
            .extend(chosen.is_none().then(|| free.refusal().into()));
        Ok(Vec::from_iter(chosen))
    }
}

/// The sender and the recipients of `original`, other than `replier` and those who have retired.
fn everyone_on(tx: &Tx, original: &Envelope, replier: &str) -> Result<Vec<String>> {
    if original.is_broadcast() {
        return Ok(vec![EVERYONE.into()]);
    }
    let others = match original.headers.also_to_more {
        Some(_) => tx
            .list_copies(original.seq)?
            .into_iter()
            .map(|copy| copy.to)
            .collect(),
        None => original.headers.also_to.clone(),
    };
    let mut everyone = Vec::new();
    for agent in [original.from.clone(), original.to.clone()]
        .into_iter()
        .chain(others)
    {
        if agent != replier && !is_retired(tx, &agent)? {
            everyone.push(agent);
        }
    }
    Ok(everyone)
}
