//! Acknowledging, and the rule that only a recipient settles its mail.

use std::collections::HashSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::next::NextSteps;
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        copy::{CopyEvent, RecipientCopy, Stamps, State},
        error::{Error, Result},
        message::Envelope,
        task_error::TaskError,
        terms::Call,
    },
    mailbox::Mailbox,
    platform::local_time::{stamp, stamp_millis},
    store::{
        acting::Acting,
        inbox::{Filter, Page},
    },
};

/// The request of `ack` and `retry`. MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SelectionRequest {
    /// Message ids
    pub ids: Option<Vec<String>>,
    /// All that you have read
    pub all: bool,
}

impl SelectionRequest {
    pub fn check(self, operation: &'static str, agent: &str) -> Result<Selection> {
        let call = || Call::by(agent, operation);
        match (self.ids, self.all) {
            (Some(ids), false) => Ok(Selection::Ids(ids)),
            (None, true) => Ok(Selection::All),
            (Some(_), true) => Err(BadInput::conflict("all", "ids", "Choose one.").into()),
            (None, false) => {
                let calls = [call().argument("ids", ["ID"]), call().option("all", true)];
                Err(BadInput::NoSelection {
                    calls: calls.into(),
                }
                .into())
            }
        }
    }
}

pub enum Selection {
    All,
    Ids(Vec<String>),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acked {
    pub ids: Vec<String>,
    /// How many messages 'all' left because they are unread.
    pub skipped_unread: i64,
    /// How many messages 'all' left because their delivery is unfinished.
    pub skipped_busy: i64,
    /// How many of the agent's tasks are open, if any are. Only `finish` ends one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_tasks: Option<i64>,
    #[serde(skip)]
    pub acked_at: String,
    #[serde(skip)]
    pub next_steps: NextSteps,
}

/// Refuses to settle a copy that a consumer holds.
pub(in crate::mailbox) fn check_free(id: &str, copy: &RecipientCopy, now: Timestamp) -> Result<()> {
    match copy.due {
        Some(due) if copy.state.is_leased() && due > now.as_millisecond() => Err(Error::Leased {
            id: id.into(),
            consumer: copy.consumer.clone().unwrap_or_default(),
            until: stamp_millis(due),
        }),
        _ => Ok(()),
    }
}

/// The messages that `agent` means to settle, each once: those named, or all that are `eligible`.
pub(in crate::mailbox) fn select(
    acting: &Acting,
    selection: &Selection,
    eligible: Filter,
) -> Result<Vec<(Envelope, State)>> {
    let tx = acting.tx;
    let agent = acting.agent();
    let Selection::Ids(ids) = selection else {
        let all = tx.page(&tx.inbox(agent)?, eligible, &Page::oldest(i64::MAX))?;
        return all
            .into_iter()
            .map(|(seq, state)| Ok((tx.envelope(seq)?, state)))
            .collect();
    };
    let mut seen = HashSet::new();
    let mut selected = Vec::new();
    for id in ids {
        let message = tx.get(id)?;
        if !message.is_for(agent) {
            let Envelope { id, from, to, .. } = message;
            return Err(Error::NotRecipient {
                agent: agent.into(),
                id,
                from,
                to,
            });
        }
        let copy = tx.copies().get(message.seq, agent)?;
        if copy.state.is_waiting() {
            return Err(TaskError::Unreleased { id: message.id }.into());
        } else if copy.state.is_hidden() {
            return Err(Error::no_message(id));
        }
        check_free(&message.id, &copy, acting.tx.now)?;
        if seen.insert(message.seq) {
            selected.push((message, copy.state));
        }
    }
    Ok(selected)
}

impl Mailbox {
    /// Acknowledges all the selected messages or none. Repeating the call keeps the first stamp.
    pub fn ack(&self, agent: &Address, selection: &Selection) -> Result<Acked> {
        self.change_as(agent, |acting| {
            let tx = acting.tx;
            let mut selected = select(acting, selection, &State::is_settleable)?;
            // An open task stays where `read --unacked` finds it, unless it is named.
            selected.retain(|(message, _)| {
                !(message.is_open_task() && matches!(selection, Selection::All))
            });
            let mut acked_at = stamp(acting.tx.now);
            for (message, _) in selected
                .iter()
                .filter(|(_, state)| !(state.read && state.acked))
            {
                acting.apply(message, CopyEvent::Mark(Stamps::BOTH))?;
            }
            if let Some((last, _)) = selected
                .last()
                .filter(|_| selected.iter().all(|(_, state)| state.acked))
            {
                tx.force_sync()?;
                acked_at = tx.stamped(last.seq, agent)?.acked_at.unwrap_or(acked_at);
            }
            let inbox = tx.inbox(agent)?;
            let counts = self.inbox_counts(tx, agent, &inbox)?;
            let skipped = |kind: Filter| {
                if matches!(selection, Selection::All) {
                    inbox.count(kind)
                } else {
                    0
                }
            };
            Ok(Acked {
                ids: selected
                    .into_iter()
                    .map(|(message, _)| message.id)
                    .collect(),
                skipped_unread: skipped(&State::is_unread),
                skipped_busy: skipped(&State::is_in_flight),
                open_tasks: Some(counts.tasks.count).filter(|count| *count > 0),
                acked_at,
                next_steps: counts.next_steps(),
            })
        })
    }
}
