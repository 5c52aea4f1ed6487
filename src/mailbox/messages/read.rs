//! Reading is two steps, so that mail is marked only after it has reached the reader.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::next::{InboxCounts, NextSteps};
use crate::{
    mail::{
        address::{Address, check_address},
        bad_input::BadInput,
        copy::{CopyEvent, Folder, Stamps, State},
        error::{Result, check_id},
        message::{Message, Seq, Stamped},
        page::PAGE_BYTES,
    },
    mailbox::{
        Mailbox, count_or,
        sync::restore::is_recovering,
        tasks::{cancel::Why, due::Poll, notices::tell_cancelled},
        team::{
            membership::{is_use_unrecorded, record_use},
            turn_mail,
        },
    },
    store::{
        Tx,
        inbox::{Filter, Inbox, Only, Page},
    },
};

pub const DEFAULT_LIMIT: i64 = 20;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReadRequest {
    /// All unacknowledged: use after a restart
    pub unacked: bool,
    /// Include mail already read
    pub all: bool,
    /// Sender
    ///
    /// Only from this sender.
    pub from: Option<String>,
    /// Default 20
    ///
    /// Default: 20.
    pub limit: Option<i64>,
    /// Default: true.
    #[schemars(extend("mcp" = false))]
    pub mark_read: Option<bool>,
    /// Also acknowledge what is returned.
    #[schemars(extend("mcp" = false))]
    pub ack: bool,
    /// How many messages to pass over, which only a front end that cuts its answers to a page needs.
    #[serde(skip)]
    pub offset: Option<i64>,
}

/// The answer of `read`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadResult<'a> {
    pub messages: Vec<&'a Message>,
    /// How many more qualify.
    pub remaining: i64,
    /// How many of the agent's tasks are open, if any are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_tasks: Option<i64>,
}

/// Mail that has been fetched for a reader and not yet marked.
pub struct Reading {
    agent: Address,
    found: Vec<(Stamped, State)>,
    /// How many messages qualify past the offset, shown or not.
    total: i64,
    marks: Stamps,
    inbox_counts: InboxCounts,
    /// The agent has used the mailbox before, and has a home if it needs one.
    known: bool,
    is_progress_unrecorded: bool,
}

impl Reading {
    /// The answer if only the first `shown` are shown.
    pub fn result(&self, shown: usize) -> ReadResult<'_> {
        let messages = self.messages().take(shown);
        ReadResult {
            messages: messages.map(|stamped| &stamped.message).collect(),
            remaining: self.remaining(shown),
            open_tasks: Some(self.open_tasks()).filter(|count| *count > 0),
        }
    }

    pub fn messages(&self) -> impl ExactSizeIterator<Item = &Stamped> {
        self.found.iter().map(|(message, _)| message)
    }

    pub fn open_tasks(&self) -> i64 {
        self.inbox_counts.tasks.count
    }

    /// How many are left if only the first `shown` are shown.
    pub fn remaining(&self, shown: usize) -> i64 {
        self.total - shown as i64
    }

    /// The next steps if only the first `shown` are shown and marked.
    pub fn next_steps(&self, shown: usize) -> NextSteps {
        let taken = self.left_to_turn(shown);
        let shown = self.found[..shown]
            .iter()
            .map(|(stamped, state)| (&stamped.message.envelope, state, self.marked(state)));
        self.inbox_counts.clone().after_showing(shown, &taken)
    }

    /// Those of the first `shown` that the end of the reader's turn is to acknowledge, and was not to before.
    fn left_to_turn(&self, shown: usize) -> Vec<Seq> {
        let read = self.found[..shown]
            .iter()
            .filter(|(_, state)| self.marks.read && self.marked(state).is_settleable())
            .map(|(stamped, _)| &stamped.message.envelope);
        let turn = self.inbox_counts.turn.as_ref();
        turn.map(|turn| turn.takes(read)).unwrap_or_default()
    }

    /// For a reader that is shown no bodies, so that the end of its turn acknowledges none of this mail.
    pub fn without_bodies(mut self) -> Self {
        self.inbox_counts
            .turn
            .iter_mut()
            .for_each(|turn| turn.room = 0);
        self
    }

    /// The message, if only the first `shown` are shown and that is one.
    pub fn sole_message(&self, shown: usize) -> Option<&Message> {
        (shown == 1).then(|| &self.found[0].0.message)
    }

    fn marked(&self, state: &State) -> State {
        State {
            read: state.read || self.marks.read,
            acked: state.acked || self.marks.acked,
            ..*state
        }
    }
}

/// A page that has first the mail of one kind in `order`, then that of the next.
fn fetch(
    tx: &Tx,
    agent: &str,
    inbox: &Inbox,
    wanted: Filter,
    page: Page,
    order: &[Only],
) -> Result<Vec<(Stamped, State)>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for &only in order {
        let wanted = |state: &State| wanted(state) && !(only == Only::Urgent && state.acked);
        for (seq, state) in tx.page(inbox, &wanted, &Page { only, ..page })? {
            if (found.len() as i64) < page.limit && seen.insert(seq) {
                found.push((tx.stamped(seq, agent)?, state));
            }
        }
    }
    Ok(found)
}

/// Drops up to `offset` of the first messages, and says how many that was.
fn pass_over(found: &mut Vec<(Stamped, State)>, offset: i64) -> i64 {
    let count = offset.min(found.len() as i64);
    found.drain(..count as usize);
    count
}

/// Whether the reader may be shown fewer than the `total` that qualify.
fn is_crowded(found: &[(Stamped, State)], total: i64) -> bool {
    let bytes: usize = found
        .iter()
        .map(|(stamped, _)| serde_json::json!(stamped.message).to_string().len())
        .sum();
    (found.len() as i64) < total || bytes > PAGE_BYTES / 2
}

impl Mailbox {
    /// The first step of a read. It marks nothing.
    pub fn peek(&self, agent: &Address, options: &ReadRequest) -> Result<Reading> {
        let wanted: Filter = match (options.all, options.unacked) {
            (true, true) => {
                return Err(BadInput::conflict(
                    "all",
                    "unacked",
                    "The first includes the second; choose one.",
                )
                .into());
            }
            (true, _) => &State::is_readable,
            (_, true) => &State::is_open,
            _ => &State::is_unread,
        };
        options
            .from
            .iter()
            .try_for_each(|from| check_address(from))?;
        let limit = count_or("limit", options.limit, DEFAULT_LIMIT)?;
        let offset = count_or("offset", options.offset, 0)?;
        let page = Page {
            from: options.from.as_deref(),
            ..Page::oldest(limit.saturating_add(offset))
        };
        let look = |tx: &Tx| {
            let inbox = tx.inbox(agent)?;
            let inbox_counts = self.inbox_counts(tx, agent, &inbox)?;
            let mut order = Vec::from_iter(tx.may_have_urgent(agent)?.then_some(Only::Urgent));
            order.push(Only::Any);
            let mut found = fetch(tx, agent, &inbox, wanted, page, &order)?;
            // An open task stays unacknowledged, and so does what is left to the turn's end. A page full of those would
            // hide the other mail for ever. A reader that gives an offset passes over the second kind itself.
            let turn = inbox_counts.turn.as_ref().filter(|_| offset == 0);
            let left_to_turn = turn.map_or(&[][..], |turn| &turn.read);
            if options.unacked
                && (inbox_counts.tasks.unacked > 0 || !left_to_turn.is_empty())
                && (offset > 0 || is_crowded(&found, inbox.count(wanted)))
            {
                order.insert(0, Only::NotOpenTasksOr(left_to_turn));
                found = fetch(tx, agent, &inbox, wanted, page, &order)?;
            }
            let total = match page.from {
                None => inbox.count(wanted),
                Some(_) if (found.len() as i64) < page.limit => found.len() as i64,
                Some(from) => tx.count_from(&inbox, wanted, from)?,
            };
            let total = total - pass_over(&mut found, offset);
            let marks = Stamps {
                read: options.mark_read.unwrap_or(true),
                acked: options.ack,
            };
            if marks.read || marks.acked {
                found
                    .iter_mut()
                    .for_each(|(stamped, _)| stamped.message.envelope.show_as_started());
            }
            let may_wait = (marks.read || marks.acked)
                && (tx.homes().check(agent)?.is_some() || is_recovering(tx)?);
            let known = !is_use_unrecorded(tx, agent)? && !may_wait;
            Ok(Reading {
                agent: agent.clone(),
                found,
                total,
                marks,
                inbox_counts,
                known,
                is_progress_unrecorded: marks.read && tx.agents().is_progress_unrecorded(agent)?,
            })
        };
        let reading = self.read_with_notices(Poll::for_reader(agent), look)?;
        // Mail is shown before it is marked, so any wait for the right to mark it comes now.
        if !reading.known && (reading.marks.read || options.ack) && self.must_wait_to_act(agent)? {
            self.change_as(agent, |_| Ok(()))?;
            return self.peek(agent, options);
        }
        Ok(reading)
    }

    /// Fetches the whole thread around `id`, with the state of `agent`'s copies. The result is empty if there
    /// is no such thread.
    pub fn peek_thread(&self, agent: &Address, id: &str, request: &ReadRequest) -> Result<Reading> {
        let ReadRequest {
            all,
            unacked,
            from,
            limit,
            ack,
            ..
        } = request;
        let given = [
            ("all", *all),
            ("unacked", *unacked),
            ("from", from.is_some()),
            ("limit", limit.is_some()),
            ("and_ack", *ack),
        ];
        if let Some((other, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
            return Err(BadInput::conflict(
                "thread",
                other,
                "A thread is shown whole and marks nothing; give it alone.",
            )
            .into());
        }
        let offset = count_or("offset", request.offset, 0)?;
        self.store.read(|tx| {
            let mut found = Vec::new();
            for seq in tx.thread(id)? {
                if !tx.is_visible(seq)? {
                    continue;
                }
                let message = tx.stamped(seq, agent)?;
                let theirs = State {
                    folder: Folder::Sent,
                    ..State::default()
                };
                let state = if message.message.is_for(agent) {
                    tx.copies().get(seq, agent)?.state
                } else {
                    theirs
                };
                if !state.is_withdrawn() && !message.message.is_waiting() {
                    found.push((message, state));
                }
            }
            if found.is_empty() {
                check_id(id)?;
            } else {
                BadInput::check_range("offset", offset as f64, 0.0..=(found.len() - 1) as f64)?;
            }
            pass_over(&mut found, offset);
            let inbox = tx.inbox(agent)?;
            let total = found.len() as i64;
            let inbox_counts = self.inbox_counts(tx, agent, &inbox)?;
            let marks = Stamps::NONE;
            Ok(Reading {
                agent: agent.clone(),
                found,
                total,
                marks,
                inbox_counts,
                known: tx.agents().get(agent)?.is_known,
                is_progress_unrecorded: false,
            })
        })
    }

    /// The second step: marks the first `shown` messages, which the reader now has.
    pub fn mark(&self, reading: &Reading, shown: usize) -> Result<()> {
        let Reading { agent, marks, .. } = reading;
        let changed = reading.found[..shown]
            .iter()
            .filter(|(_, state)| reading.marked(state) != *state);
        let changed: Vec<_> = changed.map(|(stamped, _)| &stamped.message).collect();
        // Reading an empty inbox makes the agent known, which takes a write only the first time.
        let newcomer = marks.read && !reading.known;
        let left_to_turn = reading.left_to_turn(shown);
        if changed.is_empty() && left_to_turn.is_empty() && !newcomer {
            if reading.is_progress_unrecorded {
                self.write_progress(agent);
            }
            return Ok(());
        }
        self.change_as(agent, |acting| {
            if newcomer {
                record_use(acting.tx, agent)?;
            }
            if let Some(turn) = &reading.inbox_counts.turn
                && !left_to_turn.is_empty()
            {
                turn_mail::note_read(acting.tx, &turn.conversation, &left_to_turn)?;
            }
            for message in changed {
                // A consumer may have claimed the message since `peek`, and then this reader must not settle
                // it.
                let copy = acting.copy(message.seq)?;
                if copy.state.is_readable() {
                    acting.apply(message, CopyEvent::Mark(*marks))?;
                } else if copy.state.is_withdrawn() {
                    // Its sender has cancelled it since `peek`, taking it to be unseen.
                    acting.apply(message, CopyEvent::Reveal)?;
                    tell_cancelled(acting.tx, message, Why::default())?;
                }
            }
            Ok(())
        })
    }
}
