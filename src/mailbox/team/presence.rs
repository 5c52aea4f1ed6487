//! Who is watching: recording our own watches, and judging anyone's.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::{agent_state::WATCH_HEARTBEAT, error::Result},
    mailbox::Mailbox,
    platform::{host, local_time::stamp},
    store::{
        Tx,
        watches::{OwnWatch, WatchKind},
    },
};

/// A watch counts as alive for this long after its last heartbeat.
pub(super) const FRESH_MS: i64 = 60 * 1000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WatchState {
    Armed,
    Released,
    Stale,
    Never,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Liveness {
    /// A watch was seen in the last 60 seconds.
    pub watching: bool,
    pub last_seen: Option<String>,
    pub watch_state: WatchState,
    pub released_at: Option<String>,
}

const NEVER: Liveness = Liveness {
    watching: false,
    last_seen: None,
    watch_state: WatchState::Never,
    released_at: None,
};

/// A running watch.
pub(in crate::mailbox) struct Presence {
    watch: OwnWatch,
    recorded: Option<Timestamp>,
}

impl Presence {
    pub fn new(id: String, agent: &str, kind: WatchKind, now: Timestamp) -> Self {
        let at = stamp(now);
        let watch = OwnWatch {
            id,
            agent: agent.into(),
            host: host::own(),
            kind,
            is_busy: false,
            started_at: at.clone(),
            last_seen: at,
            ended: None,
        };
        Self {
            watch,
            recorded: None,
        }
    }

    pub fn is_unrecorded(&self) -> bool {
        self.recorded.is_none()
    }

    /// As `beat`, and says whether the caller is too busy to take mail. That shows at once for a consumer.
    pub fn beat_as(&mut self, mailbox: &Mailbox, is_busy: bool) -> Result<()> {
        let is_busy = is_busy && matches!(self.watch.kind, WatchKind::Consume(_));
        if is_busy == self.watch.is_busy {
            return self.beat(mailbox);
        }
        self.record(mailbox, is_busy)
    }

    /// Refreshes the row if that is due. A clock that jumps either way makes it due.
    pub fn beat(&mut self, mailbox: &Mailbox) -> Result<()> {
        let now = mailbox.now();
        if self
            .recorded
            .is_none_or(|last| now.duration_since(last).unsigned_abs() >= WATCH_HEARTBEAT)
        {
            self.record(mailbox, self.watch.is_busy)?;
        }
        Ok(())
    }

    fn record(&mut self, mailbox: &Mailbox, is_busy: bool) -> Result<()> {
        let now = mailbox.now();
        let watch = OwnWatch {
            last_seen: stamp(now),
            is_busy,
            ..self.watch.clone()
        };
        mailbox
            .store
            .write_derived(|tx| tx.sessions().record_watch(&watch))?;
        self.watch = watch;
        self.recorded = Some(now);
        Ok(())
    }

    pub fn end(self, mailbox: &Mailbox, reason: &'static str) {
        let watch = OwnWatch {
            last_seen: stamp(mailbox.now()),
            ended: Some(reason),
            ..self.watch
        };
        mailbox.unreleased.borrow_mut().push(watch);
        mailbox.release_watches();
    }
}

impl Mailbox {
    /// Records the end of ended watches. False if the mailbox was busy, so that it is worth another try.
    /// No other failure matters: a row left armed goes stale by itself.
    pub fn release_watches(&self) -> bool {
        let mut ended = self.unreleased.borrow_mut();
        if ended.is_empty() {
            return true;
        }
        let written = self.store.write_derived(|tx| {
            ended
                .iter()
                .try_for_each(|watch| tx.sessions().record_watch(watch))
        });
        if !written.is_err_and(|error| error.retryable()) {
            ended.clear();
        }
        ended.is_empty()
    }

    pub(in crate::mailbox) fn liveness(&self, tx: &Tx, agent: &str) -> Result<Liveness> {
        if !tx.sessions().has_watched(agent)? {
            return Ok(NEVER);
        }
        let now = tx.now_ms();
        let unreleased = self.unreleased.borrow();
        let just_ended = unreleased.last().map_or("", |watch| &watch.id);
        let armed = tx
            .sessions()
            .latest_watch(agent, true, just_ended, FRESH_MS)?;
        let ended = tx
            .sessions()
            .latest_watch(agent, false, just_ended, FRESH_MS)?;
        let is_armed = armed
            .as_ref()
            .is_some_and(|watch| watch.age(now) <= FRESH_MS);
        let watches = [(WatchState::Released, ended), (WatchState::Stale, armed)];
        let watches = watches
            .into_iter()
            .filter_map(|(state, watch)| Some((state, watch?)));
        let Some((state, latest)) = watches.min_by_key(|(_, watch)| watch.age(now)) else {
            return Ok(NEVER);
        };
        let watch_state = if is_armed { WatchState::Armed } else { state };
        let (last_seen, released_at) = tx.sessions().watch_stamps(agent, &latest)?;
        Ok(Liveness {
            watching: latest.age(now) <= FRESH_MS,
            last_seen,
            watch_state,
            released_at: released_at.filter(|_| watch_state == WatchState::Released),
        })
    }
}
