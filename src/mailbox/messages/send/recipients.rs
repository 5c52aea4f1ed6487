//! Who gets a draft.

use std::collections::HashSet;

use super::{MAX_NAME_HINTS, Prepared};
use crate::{
    mail::{
        address::{Audience, EVERYONE, MAX_RECIPIENTS, is_person, project_of},
        bad_input::BadInput,
        copy::State,
        draft::{check_recipient_count, gather},
        error::{Error, Result},
        message::Envelope,
        task::POSTMASTER,
        task_error::TaskError,
    },
    mailbox::{
        sync::machines::is_retired,
        team::{
            state::{AgentState, state_of},
            who::{LISTED_FOR_MS, live_agents},
        },
    },
    store::{Tx, agents::Scope},
};

/// Later in a chain, a handler's reply may have only one recipient.
const MAX_SPREADING_HOPS: u32 = 2;
/// The states of the agents that `any` may choose, the best first.
const AVAILABLE: [AgentState; 3] = [AgentState::Idle, AgentState::Working, AgentState::Unknown];
const MAX_STATES_SHOWN: usize = 30;

impl Prepared {
    /// Checks the draft against the mailbox. If it passes, this finds the original and the recipients.
    pub(super) fn resolve(&mut self, tx: &Tx) -> Result<Vec<String>> {
        if let Some(id) = self.draft.reply_to.as_deref() {
            self.original = match tx.get(id) {
                Err(error @ Error::Sqlite(_)) => return Err(error),
                found => gather(&mut self.problems, found),
            };
        }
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
    fn whoever_is_free(&mut self, tx: &Tx, mut candidates: Vec<String>) -> Result<Vec<String>> {
        // A project keeps every name that it has ever had. Those that have left the roster are the last resort.
        let roster = tx
            .agents()
            .current(Scope::All, tx.now_ms() - LISTED_FOR_MS)?;
        let is_forgotten = |agent: &String| roster.binary_search(agent).is_err();
        candidates.sort_by_cached_key(is_forgotten);
        let mut ranked = Vec::new();
        let mut agents = Vec::new();
        for agent in candidates {
            if is_forgotten(&agent) && !ranked.is_empty() {
                break;
            }
            let state = state_of(tx, &agent)?.state;
            match AVAILABLE.iter().position(|available| *available == state) {
                Some(_) if agent == self.sender() => agents.push((agent, "the sender")),
                Some(_) if Some(&agent) == self.former_recipient.as_ref() => {
                    agents.push((agent, "the one that had it"))
                }
                Some(rank) => {
                    let unread = tx.inbox(&agent)?.addressed().count(State::is_unread);
                    ranked.push(((rank, tx.tasks().count_open(&agent)?, unread), agent));
                }
                None => agents.push((agent, state.name())),
            }
        }
        if ranked.is_empty() {
            let more = agents.drain(MAX_STATES_SHOWN.min(agents.len())..).count();
            self.problems
                .push(TaskError::NobodyFree { agents, more }.into());
        }
        Ok(ranked
            .into_iter()
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, agent)| agent)
            .into_iter()
            .collect())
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
