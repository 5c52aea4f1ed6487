//! What a person supervising the agents needs to know, at a bounded cost and without changing anything.

mod flows;
mod work;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

pub use self::{
    flows::{Direction, Flow},
    work::{Capped, Cause, Need, OpenTask, ReservedPath},
};
use super::{
    state::{AgentState, state_of},
    status::AgentStatus,
    who::{LISTED_FOR_MS, who_row},
};
use crate::{
    mail::{
        address::is_person,
        agent_state::StateReport,
        copy::{Folder, State},
        error::{Error, Result},
        message::{Envelope, Message, Seq},
    },
    mailbox::{Mailbox, messages::show::Shown},
    store::{
        Tx,
        agents::Scope,
        inbox::{Filter, Inbox, Page},
    },
};

/// Traffic is counted from this many of the latest messages, and so is what is unacknowledged between pairs.
const SAMPLE: i64 = 10_000;
pub(in crate::mailbox) const MAX_LINES: usize = 200;
pub const BUCKETS: usize = 24;
/// An agent that may be about to read its mail gets this long before it counts as stuck.
const GRACE: SignedDuration = SignedDuration::from_mins(2);

pub struct Agent {
    pub status: AgentStatus,
    pub state: AgentState,
    /// Why it is blocked.
    pub reason: Option<&'static str>,
    /// How long it has been in its state.
    pub state_age: Option<SignedDuration>,
    pub role: Option<String>,
    pub branch: Option<String>,
    pub folder: Option<String>,
    /// The open task that it started last, or else the one that has waited longest for it.
    pub task: Option<Envelope>,
    pub open_tasks: i64,
    pub reserved: Vec<String>,
    /// How long its oldest waiting message has waited.
    pub wait: Option<SignedDuration>,
    /// A lease or a delay has run out, and only a claim takes that message up.
    pub is_overdue: bool,
    /// One of its tasks is stalled.
    pub is_stalled: bool,
    /// Messages sent and received in each part of the window, oldest first.
    pub traffic: [u32; BUCKETS],
}

/// A message in a list.
pub struct Listed {
    pub envelope: Envelope,
    pub age: Option<SignedDuration>,
    pub status: &'static str,
}

pub struct Overview {
    pub needs: Capped<Need>,
    /// A person is no agent, and so is not among these.
    pub agents: Vec<Agent>,
    pub tasks: Capped<OpenTask>,
    pub reserved: Capped<ReservedPath>,
    pub recent: Vec<Listed>,
    pub flows: Vec<Flow>,
    pub in_window: i64,
    /// The window has more messages than were counted.
    pub is_sampled: bool,
}

impl Agent {
    /// Whether it needs a person before it will get on with its work or its mail.
    pub fn is_stuck(&self) -> bool {
        match self.state {
            AgentState::Blocked => true,
            _ if self.is_stalled => true,
            AgentState::Away | AgentState::Gone => self.wait.is_some(),
            AgentState::Idle | AgentState::Unknown => self.wait.is_some_and(|wait| wait > GRACE),
            AgentState::Working | AgentState::Retired => false,
        }
    }

    pub fn is_troubled(&self) -> bool {
        self.is_stuck() || self.status.failed > 0
    }
}

fn age(message: &Envelope, now: Timestamp) -> Option<SignedDuration> {
    Some(
        now.duration_since(message.date.parse().ok()?)
            .max(SignedDuration::ZERO),
    )
}

fn envelopes(tx: &Tx, inbox: &Inbox, wanted: Filter, page: &Page) -> Result<Vec<Envelope>> {
    tx.page(inbox, wanted, page)?
        .into_iter()
        .map(|(seq, _)| tx.envelope(seq))
        .collect()
}

/// Makes a row of a list. For a broadcast, the row describes the copy that belongs to `agent`.
pub(in crate::mailbox) fn listed(
    tx: &Tx,
    envelope: Envelope,
    agent: Option<&str>,
    now: Timestamp,
) -> Result<Listed> {
    let status = match agent.filter(|agent| envelope.is_for(agent)) {
        None if envelope.is_broadcast() && tx.copies().is_read_by_anyone(&envelope)? => "read",
        None if envelope.is_broadcast() => "unread",
        reader => match tx
            .copies()
            .get(envelope.seq, reader.unwrap_or(&envelope.to))?
        {
            copy if copy.state.is_unread() => "unread",
            copy if copy.due.is_some_and(|due| due <= now.as_millisecond()) => "overdue",
            copy => copy.state.status().name(),
        },
    };
    Ok(Listed {
        age: age(&envelope, now),
        status,
        envelope,
    })
}

impl Mailbox {
    /// Mail to `reader` needs the person, as mail to any `PROJECT:human` does.
    pub fn overview(&self, window: Duration, reader: Option<&str>) -> Result<Option<Overview>> {
        self.inspect(|tx| self.overview_in(tx, window, reader))
    }

    pub(in crate::mailbox) fn overview_in(
        &self,
        tx: &Tx,
        window: Duration,
        reader: Option<&str>,
    ) -> Result<Overview> {
        let now = self.now();
        let window = SignedDuration::try_from(window).unwrap_or(SignedDuration::MAX);
        let since = now
            .checked_sub(window)
            .unwrap_or(Timestamp::UNIX_EPOCH)
            .max(Timestamp::UNIX_EPOCH);
        let latest = tx.traffic().latest_since(since, SAMPLE)?.into_iter();
        let mut latest: Vec<_> = latest
            .filter_map(|message| Some((age(&message, now).filter(|age| *age <= window)?, message)))
            .collect();
        latest.sort_by_key(|(_, message)| Reverse(message.seq));

        let first_broadcast = latest
            .iter()
            .rev()
            .find(|(_, message)| message.is_broadcast())
            .map(|(_, message)| message.seq);
        // As in `who`, agents that have long been silent and for which nothing waits are left out.
        let mut names = BTreeSet::from_iter(tx.agents().current(
            Scope::All,
            (tx.now_ms() - LISTED_FOR_MS).min(since.as_millisecond()),
        )?);
        if let Some(reader) = reader {
            names.extend(tx.agents().known_or_addressed(Scope::Agent(reader))?);
        }
        let mut agents = BTreeMap::new();
        let mut states = BTreeMap::new();
        for name in names {
            let report = state_of(tx, &name)?;
            states.insert(name.clone(), report.state);
            if report.state != AgentState::Retired {
                agents.insert(name.clone(), self.agent(tx, name, report, first_broadcast)?);
            }
        }
        for (age, message) in &latest {
            let bucket =
                ((age.div_duration_f64(window) * BUCKETS as f64) as usize).min(BUCKETS - 1);
            for party in [&message.from, &message.to] {
                agents
                    .get_mut(party)
                    .into_iter()
                    .for_each(|agent| agent.traffic[BUCKETS - 1 - bucket] += 1);
            }
        }
        let tasks = work::open_tasks(tx, &states, now)?;
        for task in tasks.rows.iter().filter(|task| task.stalled_for.is_some()) {
            agents
                .entry(task.envelope.to.clone())
                .and_modify(|agent| agent.is_stalled = true);
        }
        let mut agents: Vec<_> = agents.into_values().collect();
        agents.sort_by_key(|agent| {
            let unless_stuck = (!agent.is_stuck()).then_some((!agent.is_troubled(), agent.state));
            (
                unless_stuck,
                Reverse(agent.wait),
                agent.traffic == [0; BUCKETS],
            )
        });

        let flows = flows::flows(tx, &agents, latest.iter().map(|(_, message)| message))?;
        agents.retain(|agent| !is_person(&agent.status.agent));
        let reserved = work::reserved_paths(tx, &states, now)?;
        let readers = states
            .keys()
            .filter(|name| is_person(name) || reader == Some(name));
        let needs = work::needs(tx, readers, &agents, &tasks.rows, now)?;
        let in_window = latest.len() as i64;
        let recent = latest
            .into_iter()
            .take(MAX_LINES)
            .map(|(_, message)| listed(tx, message, None, now));
        let recent = recent.collect::<Result<_>>()?;
        Ok(Overview {
            needs,
            agents,
            tasks,
            reserved,
            recent,
            flows,
            in_window,
            is_sampled: in_window == SAMPLE,
        })
    }

    /// Each broadcast is unread for every agent ever known, so only those from `first_broadcast` on count.
    fn agent(
        &self,
        tx: &Tx,
        name: String,
        report: StateReport,
        first_broadcast: Option<Seq>,
    ) -> Result<Agent> {
        let now = self.now();
        let inbox = tx.inbox(&name)?;
        // This takes a few messages from each end, since mail from an import or another machine may be older
        // than the mail that arrived before it.
        let ends = [false, true].map(|newest_first| Page {
            newest_first,
            ..Page::oldest(8)
        });
        let mut unread = Vec::new();
        for page in &ends {
            unread.extend(envelopes(tx, &inbox.addressed(), &State::is_unread, page)?);
        }
        if let Some(seq) = first_broadcast {
            unread.extend(envelopes(
                tx,
                &inbox,
                &State::is_unread,
                &Page {
                    after: seq - 1,
                    ..Page::oldest(1)
                },
            )?);
        }
        let overdue = tx
            .copies()
            .first_due(&name, "")?
            .map(|due| now.as_millisecond() - due)
            .filter(|late| *late >= 0);
        let ages = unread
            .iter()
            .map(|message| age(message, now).unwrap_or_default());
        let wait = ages.chain(overdue.map(SignedDuration::from_millis)).max();

        // Nobody has recorded when this process died, and its last sign may be much older.
        let since = report.since.filter(|_| !report.has_unrecorded_death);
        let state = report.state;
        let reason = report.reason;
        let (role, branch, folder, open_tasks, reserved) = who_row(tx, name.clone(), report, true)?
            .map(|row| (row.role, row.branch, row.folder, row.tasks, row.reserved))
            .unwrap_or_default();
        let task = if open_tasks > 0 {
            tx.traffic().current_task(&name)?
        } else {
            None
        };
        Ok(Agent {
            status: self.status_of(tx, name, &inbox)?,
            state,
            reason,
            state_age: since.map(|since| {
                SignedDuration::from_millis(now.as_millisecond().saturating_sub(since))
            }),
            role,
            branch,
            folder,
            task: task.map(|seq| tx.envelope(seq)).transpose()?,
            open_tasks,
            reserved,
            wait,
            is_overdue: overdue.is_some(),
            is_stalled: false,
            traffic: [0; BUCKETS],
        })
    }

    /// An agent's failed mail and oldest unread mail, and then the latest that it has received or sent.
    pub fn mail_of(&self, agent: &str) -> Result<Vec<Listed>> {
        let found = self.inspect(|tx| {
            let inbox = tx.inbox(agent)?;
            let newest = Page {
                newest_first: true,
                ..Page::oldest(MAX_LINES as i64)
            };
            let addressed = inbox.addressed();
            let mut urgent = envelopes(tx, &inbox, &State::is_failed, &Page::oldest(50))?;
            urgent.extend(envelopes(
                tx,
                &addressed,
                &State::is_unread,
                &Page::oldest(50),
            )?);
            let is_kept = |state: &State| state.folder != Folder::Sent && !state.is_hidden();
            let mut latest = envelopes(tx, &inbox, &is_kept, &newest)?;
            latest.extend(tx.sent(agent, &newest)?);
            latest.retain(|message| urgent.iter().all(|shown| shown.seq != message.seq));
            latest.sort_by_key(|message| Reverse(message.seq));
            latest.truncate(MAX_LINES);
            urgent
                .into_iter()
                .chain(latest)
                .map(|message| listed(tx, message, Some(agent), self.now()))
                .collect()
        });
        Ok(found?.unwrap_or_default())
    }

    /// The message `id`, or for a notice, the message that it is about.
    pub fn message_at_issue(&self, id: &str) -> Result<Message> {
        let load = |tx: &Tx| {
            let message = tx.message(tx.get(id)?.seq)?;
            match message
                .reply_to
                .as_ref()
                .filter(|_| message.headers.notice.is_some())
            {
                Some(original) => tx.message(tx.get(original)?.seq),
                None => Ok(message),
            }
        };
        self.inspect(load)?.ok_or_else(|| Error::no_message(id))
    }

    /// The thread around `id`, and the time from which to count its ages.
    pub fn thread_with_receipts(&self, id: &str) -> Result<(Vec<Shown>, Timestamp)> {
        let load = |tx: &Tx| {
            tx.thread(id)?
                .into_iter()
                .map(|seq| Shown::load(tx, &tx.envelope(seq)?))
                .collect()
        };
        Ok((self.inspect(load)?.unwrap_or_default(), self.now()))
    }
}
