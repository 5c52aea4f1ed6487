//! The state of an agent. `who`, `view`, `doctor`, the warnings of `send` and reservations all ask here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    conversation::WAKING_MS,
    presence::{FRESH_SECONDS, HEARTBEAT},
};
use crate::{
    mail::{
        address::is_person,
        conversation::{Activity, Conversation},
        error::Result,
        time::{millis, stamp_millis},
    },
    mailbox::{Mailbox, sync::machines::Remote},
    platform::host,
    store::{Tx, watches::RecordedWatch},
};

/// A watch beats only every few seconds, so its process may have used the mailbox this long after the last beat.
const AFTER_LAST_BEAT_MS: i64 = HEARTBEAT.as_millis() as i64 + 1000;

/// What an agent is doing. Later releases may add states.
// If an address has several conversations, the state that comes first here is the address's.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    /// A turn is under way, or it holds a live lease.
    Working,
    /// It is between turns, and mail will wake it.
    Idle,
    /// Its runtime waits for a person, or its turn ended in an error.
    Blocked,
    /// Its conversation is open and between turns, but mail will not wake it.
    Away,
    /// There is no evidence.
    Unknown,
    /// Its conversation ended or its process died, and nothing else listens for it.
    Gone,
    Retired,
}

impl AgentState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Blocked => "blocked",
            Self::Away => "away",
            Self::Unknown => "unknown",
            Self::Gone => "gone",
            Self::Retired => "retired",
        }
    }

    /// It is known to be there.
    pub fn is_live(self) -> bool {
        self < Self::Unknown
    }

    pub fn has_left(self) -> bool {
        self > Self::Unknown
    }
}

#[derive(Clone)]
pub struct StateReport {
    pub state: AgentState,
    /// When the state began, in Unix milliseconds. For `unknown`, the agent's last sign, if there is one.
    pub since: Option<i64>,
    /// Why it is blocked: `permission`, `question` or `error`.
    pub reason: Option<&'static str>,
    /// The conversation that decides the state, or else its latest.
    pub conversation: Option<Conversation>,
    /// Its process has died and nobody has recorded that yet, so `since` is only its last sign.
    pub has_unrecorded_death: bool,
    pub remote: Option<Remote>,
}

impl StateReport {
    fn new(state: AgentState, since: Option<i64>) -> Self {
        Self {
            state,
            since,
            reason: None,
            conversation: None,
            has_unrecorded_death: false,
            remote: None,
        }
    }
}

/// What an agent's watches show.
#[derive(Default)]
struct Watches {
    armed: Option<RecordedWatch>,
    /// One whose process died without releasing it.
    killed: Option<RecordedWatch>,
    released: Option<RecordedWatch>,
}

/// The id of a watch of this process. It names the process, so that others can tell at once if it is killed.
pub fn new_watch_id() -> String {
    format!("{}@{}", uuid::Uuid::new_v4(), host::own())
}

fn is_watcher_running(watch: &RecordedWatch) -> Option<bool> {
    host::is_running(watch.id.split_once('@')?.1)
}

/// The state of an agent on another machine. Its leases come with its mail, and the rest in that machine's heartbeats.
fn remote_state(remote: Remote, leased_since: Option<i64>, last_used: Option<i64>) -> StateReport {
    let said = remote.report.as_ref();
    let (state, since) = match said.map_or((AgentState::Unknown, None), |it| (it.state, it.since)) {
        (state, _) if state != AgentState::Blocked && leased_since.is_some() => {
            (AgentState::Working, leased_since)
        }
        (AgentState::Unknown, since) => (AgentState::Unknown, since.max(last_used)),
        said => said,
    };
    let reasons = [
        Activity::NeedsPermission,
        Activity::NeedsAnswer,
        Activity::Failed,
    ]
    .map(Activity::name);
    let reason = reasons
        .into_iter()
        .find(|name| said.and_then(|it| it.reason.as_deref()) == Some(name));
    StateReport {
        reason,
        remote: Some(remote),
        ..StateReport::new(state, since)
    }
}

impl Mailbox {
    pub(in crate::mailbox) fn state_of(&self, tx: &Tx, agent: &str) -> Result<StateReport> {
        let (member, latest) = (tx.member(agent)?, tx.latest_conversation_of(agent)?);
        let report = |state, since| StateReport {
            conversation: latest.clone(),
            ..StateReport::new(state, since)
        };
        let last_used = || {
            Ok::<_, crate::mail::error::Error>(
                tx.last_sent(agent)?
                    .and_then(|date| millis(&date))
                    .max(member.seen),
            )
        };
        if let Some(remote) = self.remote(
            tx,
            agent,
            latest.is_none() && member.seen.or(member.retired).is_none(),
        )? {
            let leased_since = tx.leased_since(agent, self.now().as_millisecond())?;
            return Ok(remote_state(remote, leased_since, last_used()?));
        }
        if member.retired.is_some() {
            return Ok(report(AgentState::Retired, member.retired));
        }

        let open = if latest.is_some() {
            tx.live_conversations(agent)?
        } else {
            Vec::new()
        };
        let (dead, open): (Vec<_>, Vec<_>) = open
            .into_iter()
            .map(|it| (host::is_running(&it.host), it))
            .partition(|(runs, _)| *runs == Some(false));
        let watches = self.watches(tx, agent, dead.first().map_or("", |(_, it)| &it.waiter))?;
        let armed_since = watches
            .armed
            .as_ref()
            .map(|watch| millis(&watch.started_at));
        let seen = open
            .iter()
            .filter(|(runs, _)| runs.is_some())
            .map(|(_, it)| self.state_in(it, armed_since.is_some()));
        let by_conversation = seen.min_by_key(|it| it.state);
        if let Some(working) = by_conversation
            .clone()
            .filter(|it| it.state == AgentState::Working)
        {
            return Ok(working);
        }
        // An agent that has claimed a message and then waits for a person is doing no work on it.
        if by_conversation
            .as_ref()
            .is_none_or(|it| it.state != AgentState::Blocked)
            && let Some(since) = tx.leased_since(agent, self.now().as_millisecond())?
        {
            return Ok(report(AgentState::Working, Some(since)));
        }
        if let Some(known) = by_conversation {
            return Ok(known);
        }
        if let Some(since) = armed_since {
            return Ok(report(AgentState::Idle, since));
        }
        if let Some(unseen) = open.iter().map(|(_, it)| it.seen).max() {
            return Ok(report(AgentState::Unknown, Some(unseen)));
        }
        if let Some(last_sign) = dead.iter().map(|(_, it)| it.seen).max() {
            return Ok(StateReport {
                has_unrecorded_death: true,
                ..report(AgentState::Gone, Some(last_sign))
            });
        }

        // An address that has been used since it was left has a new user, of whom we know nothing.
        let killed_at = watches
            .killed
            .as_ref()
            .and_then(|watch| millis(&watch.last_seen));
        let left_at = latest.as_ref().map(|ended| ended.seen).max(killed_at);
        let watched = |time: fn(&RecordedWatch) -> &str| {
            watches.released.as_ref().and_then(|it| millis(time(it)))
        };
        let used_at = last_used()?;
        let margin = if left_at == killed_at {
            AFTER_LAST_BEAT_MS
        } else {
            0
        };
        let later_use = used_at
            .map(|at| at - margin)
            .max(watched(|it| &it.started_at));
        Ok(match left_at {
            // A person has not gone because a watch of theirs was killed.
            Some(left_at) if !is_person(agent) && later_use.is_none_or(|at| at <= left_at) => {
                report(AgentState::Gone, Some(left_at))
            }
            _ => report(
                AgentState::Unknown,
                used_at.max(watched(|it| &it.last_seen)),
            ),
        })
    }

    fn state_in(&self, conversation: &Conversation, is_armed: bool) -> StateReport {
        let Conversation {
            activity,
            since,
            seen,
            ..
        } = *conversation;
        let state = match activity {
            Activity::NeedsPermission | Activity::NeedsAnswer | Activity::Failed => {
                AgentState::Blocked
            }
            Activity::Working | Activity::Continuing => AgentState::Working,
            Activity::Waking if self.now().as_millisecond() - since < WAKING_MS => {
                AgentState::Working
            }
            _ if is_armed => AgentState::Idle,
            _ => AgentState::Away,
        };
        StateReport {
            reason: (state == AgentState::Blocked).then(|| activity.name()),
            conversation: Some(conversation.clone()),
            // A row that format 1 or `join` has made has no `since` until its next turn.
            ..StateReport::new(state, Some(if since == 0 { seen } else { since }))
        }
    }

    /// `except` is the watch of a waiter that has outlived its runtime, and is about to end.
    fn watches(&self, tx: &Tx, agent: &str, except: &str) -> Result<Watches> {
        if !tx.has_watched(agent)? {
            return Ok(Watches::default());
        }
        let latest =
            |armed, except: &str| tx.latest_watch(agent, armed, except, self.now(), FRESH_SECONDS);
        // A process that runs and has missed its beats is suspended, which is neither armed nor killed.
        let is_armed =
            |it: &RecordedWatch| it.age <= FRESH_SECONDS && is_watcher_running(it) != Some(false);
        let (armed, killed) = match latest(true, except)? {
            Some(watch) if is_armed(&watch) => {
                return Ok(Watches {
                    armed: Some(watch),
                    ..Watches::default()
                });
            }
            Some(watch) => (
                latest(true, &watch.id)?.filter(|other| other.id != except && is_armed(other)),
                Some(watch).filter(|it| is_watcher_running(it) != Some(true)),
            ),
            None => (None, None),
        };
        Ok(Watches {
            armed,
            killed,
            released: latest(false, "")?,
        })
    }

    /// Ends those of `agent`'s conversations whose process has died. The time of that is taken to be now.
    pub(in crate::mailbox) fn record_deaths(&self, tx: &Tx, agent: &str) -> Result<()> {
        let dead = tx
            .live_conversations(agent)?
            .into_iter()
            .filter(|it| host::is_running(&it.host) == Some(false));
        dead.into_iter().try_for_each(|it| self.close(tx, it))
    }

    pub(in crate::mailbox) fn close(&self, tx: &Tx, conversation: Conversation) -> Result<()> {
        let agent = conversation.agent.clone();
        // The order of a use and an end decides the state, so it must hold within a millisecond too.
        let now = self
            .now()
            .as_millisecond()
            .max(tx.member(&agent)?.seen.unwrap_or_default());
        // A runtime may kill the waiter before that has recorded the end of its watch.
        tx.release_watch(&conversation.waiter, &stamp_millis(now))?;
        tx.put_conversation(&Conversation {
            live: false,
            waiter: String::new(),
            seen: now,
            ..conversation
        })?;
        self.end_reservations_if_left(tx, &agent)
    }

    /// Ends a watch whose process has just been killed, for an agent that is plainly back. A use so soon after
    /// the last beat would otherwise be taken for that process's own. An older watch stays, for `status` to show.
    pub(super) fn release_killed_watch(&self, tx: &Tx, agent: &str) -> Result<()> {
        let earliest = self.now().as_millisecond() - AFTER_LAST_BEAT_MS;
        let killed = self.watches(tx, agent, "")?.killed.filter(|it| {
            is_watcher_running(it) == Some(false) && millis(&it.last_seen) >= Some(earliest)
        });
        killed.map_or(Ok(()), |watch| {
            tx.release_watch(&watch.id, &watch.last_seen)
        })
    }
}
