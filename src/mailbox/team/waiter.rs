//! The waiter: the one background process that wakes a conversation between its turns, when mail comes or when a
//! usage limit may be over.
//!
//! It may start with a turn, because some turns end with no event: the runtime's request fails, or the user
//! interrupts. While the turn lasts, the waiter is no watch, and asks the runtime whether the turn is over.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{
    backlog::Backlog,
    conversation::{UnreadCounts, merged, save, started, unread},
    membership::record_use,
    state::record_deaths,
};
use crate::{
    mail::{
        address::Address,
        conversation::{Activity, Conversation, TurnEvent},
        error::Result,
        stall::NEVER,
    },
    mailbox::{
        Mailbox,
        wait::{Check, WaitCondition},
    },
    platform::running_lock::RunningLock,
    store::Tx,
};

const ASK_RUNTIME_EVERY: SignedDuration = SignedDuration::from_millis(400);
/// How many wake-ups in a row may lead to no work before they are spaced.
const UNSPACED_WAKEUPS: i64 = 3;
const RENEW_EVERY_MS: i64 = 10 * 60 * 1000;

/// How a runtime's conversations are woken.
#[derive(Clone, Copy)]
pub struct WakeRules<'a> {
    /// How the present turn has ended, if it has without an event.
    pub silent_end: &'a dyn Fn(&Conversation) -> Option<TurnEvent>,
    /// The runtime still starts a turn for us after the user has interrupted one.
    pub after_interrupt: bool,
    /// A wake-up can be given at any time, so turns do not matter.
    pub during_turns: bool,
    /// How long the conversation must have been idle.
    pub delay: Duration,
    /// The same after several wake-ups that have led to no work, if the runtime limits those.
    pub spacing: Option<Duration>,
    /// How long the waiter can count on being left to run.
    pub lifetime: Duration,
}

#[derive(Clone)]
pub struct Waiter<'a> {
    id: String,
    name: String,
    agent: Address,
    is_in_turn: bool,
    rules: WakeRules<'a>,
    /// The end of its lifetime, in Unix milliseconds. It makes a retry by then, since that turn starts the next waiter.
    ends_at: i64,
}

/// Why a conversation is due to be woken.
struct Reasons {
    unread: UnreadCounts,
    backlog: Option<Backlog>,
    /// The time has come to try a usage limit again. Otherwise it is mail that wakes it.
    is_retry: bool,
}

pub enum Waited<'a> {
    /// The conversation is to be woken for its unread mail, or for the work that it has found at its start.
    Mail {
        agent: String,
        unread: UnreadCounts,
        backlog: Option<Backlog>,
    },
    /// The conversation is to be woken to go on with `backlog`, after a turn that ended at a usage limit.
    Retry {
        agent: String,
        unread: UnreadCounts,
        backlog: Backlog,
    },
    /// The conversation has another address, or a turn has begun or ended. The wait goes on with this waiter.
    Changed(Waiter<'a>),
    /// The conversation has ended, has another waiter, or cannot be woken.
    Dismissed,
}

impl Mailbox {
    /// Makes the caller the conversation's one waiter; any earlier one ends. `event` is what started the
    /// caller, or None for the conversation's start. Gives None if the conversation has ended.
    pub fn new_waiter<'a>(
        &self,
        present: &Conversation,
        event: Option<&TurnEvent>,
        rules: WakeRules<'a>,
    ) -> Result<Option<Waiter<'a>>> {
        let stored = self.write_derived_and_ring(|tx| {
            let now = self.now();
            let mut stored = match (event, tx.sessions().conversation(&present.id)?) {
                (None, _) => started(tx, present)?,
                // A row that `join` made has never started, and so names no runtime.
                (_, Some(ended)) if !ended.live && !ended.runtime.is_empty() => return Ok(None),
                _ => merged(tx, present)?,
            };
            // The event's own hook records it. This is for a waiter that has got ahead of that hook.
            match event {
                Some(TurnEvent::Prompt(prompt)) if !prompt.turn.is_empty() => {
                    stored.begin_turn(
                        prompt,
                        unread(tx, &stored.agent)?.newest,
                        now.as_millisecond(),
                    );
                }
                Some(TurnEvent::Stop)
                    if stored.waiter.is_empty()
                        && stored.activity != Activity::Continuing
                        && !stored.activity.has_failed() =>
                {
                    stored.set_activity(Activity::Idle, now.as_millisecond());
                }
                None if stored.activity == Activity::Unreported => {
                    record_deaths(tx, &stored.agent)?;
                    record_use(tx, &stored.agent)?;
                    stored.activity = Activity::Idle;
                }
                _ => {}
            }
            stored.waiter = uuid::Uuid::new_v4().to_string();
            save(tx, &stored).map(|()| Some(stored))
        })?;
        let ends_at = self
            .now()
            .checked_add(rules.lifetime)
            .unwrap_or(Timestamp::MAX);
        stored
            .inspect(|stored| self.ring(&stored.agent))
            .map(|stored| Waiter::of(&stored, rules, ends_at.as_millisecond()))
            .transpose()
    }

    /// Shows, until it is dropped, that this process runs. Others look for it by `name`.
    pub fn hold_running_lock(&self, name: &str) -> Option<RunningLock> {
        self.open()
            .ok()
            .and_then(|()| RunningLock::hold(self.bells(), name))
    }

    pub fn is_running_lock_held(&self, name: &str) -> bool {
        RunningLock::is_held(self.bells(), name)
    }
}

impl<'a> Waiter<'a> {
    fn of(conversation: &Conversation, rules: WakeRules<'a>, ends_at: i64) -> Result<Self> {
        Ok(Self {
            id: conversation.id.clone(),
            name: conversation.waiter.clone(),
            agent: Address::parse(&conversation.agent)?,
            is_in_turn: conversation.activity.is_in_turn() && !rules.during_turns,
            rules,
            ends_at,
        })
    }

    fn look_at_turn(
        &self,
        mailbox: &Mailbox,
        conversation: &Conversation,
    ) -> Result<Check<Waited<'a>>> {
        let now = mailbox.now();
        let Some(end) = (self.rules.silent_end)(conversation) else {
            return Ok(Check::Nothing(now.checked_add(ASK_RUNTIME_EVERY).ok()));
        };
        mailbox.amend(&self.id, |stored| {
            // A hook may have recorded another turn since we asked.
            if (stored.activity, stored.since) == (conversation.activity, conversation.since) {
                stored.follow(&end, 0, now.as_millisecond());
                if end == TurnEvent::Interrupted && !self.rules.after_interrupt {
                    stored.waiter.clear();
                }
            }
        })?;
        Ok(Check::Nothing(Some(now)))
    }

    /// Renews the conversation's record. A process in another sandbox cannot see the runtime's process, so it
    /// judges by when the record was last written. Gives the time of the next renewal or retry.
    fn renew(
        &self,
        mailbox: &Mailbox,
        conversation: &Conversation,
        now: i64,
    ) -> Result<Check<Waited<'a>>> {
        let mut seen = conversation.seen;
        if now - seen >= RENEW_EVERY_MS {
            mailbox.amend(&self.id, |stored| stored.seen = now)?;
            seen = now;
        }
        let retry_at = self.retry_at(conversation, now).filter(|at| *at > now);
        let next = retry_at.unwrap_or(NEVER).min(seen + RENEW_EVERY_MS);
        Ok(Check::Nothing(Timestamp::from_millisecond(next).ok()))
    }

    fn retry_at(&self, conversation: &Conversation, now: i64) -> Option<i64> {
        let limit = conversation.blocking_limit()?;
        Some(limit.retry_at(conversation.since, now).min(self.ends_at))
    }

    fn reasons(&self, tx: &Tx, conversation: &Conversation, now: i64) -> Result<Option<Reasons>> {
        let unread = unread(tx, &self.agent)?;
        let limit = conversation.blocking_limit();
        let backlog = (conversation.owes_backlog || limit.is_some())
            .then(|| Backlog::of(tx, &self.agent))
            .transpose()?;
        let has_work = |backlog: Backlog| {
            // Plain mail may lie unacknowledged for ever, so it counts only if mail has woken it since the last prompt.
            !backlog.is_empty()
                || unread.newest > 0
                || (backlog.others > 0 && conversation.wakeups > 0)
        };
        let is_retry = self.retry_at(conversation, now).is_some_and(|at| at <= now)
            && backlog.is_some_and(has_work);
        // Before a known reset the turn would only fail. Urgent mail is the way to try all the same.
        let holds_mail = unread.urgent == 0
            && limit.is_some_and(|limit| limit.reset(conversation.since).is_some());
        let is_owed_turn = conversation.owes_backlog
            && backlog.is_some_and(Backlog::needs_turn)
            && !conversation.is_braked();
        let is_due =
            is_retry || (!holds_mail && (conversation.is_woken_by(unread.newest) || is_owed_turn));
        Ok(is_due.then_some(Reasons {
            unread,
            backlog,
            is_retry,
        }))
    }

    fn look_for_mail(
        &self,
        mailbox: &Mailbox,
        conversation: &Conversation,
    ) -> Result<Check<Waited<'a>>> {
        let idle_since = Timestamp::from_millisecond(conversation.since).unwrap_or_default();
        let delay = match self.rules.spacing {
            Some(spacing) if conversation.wakeups_without_work >= UNSPACED_WAKEUPS => spacing,
            _ => self.rules.delay,
        };
        let earliest = idle_since.checked_add(delay).unwrap_or(idle_since);
        if !delay.is_zero() && mailbox.now() < earliest {
            return Ok(Check::Nothing(Some(earliest)));
        }
        let looked_at = mailbox.now().as_millisecond();
        let reasons = |tx: &Tx| self.reasons(tx, conversation, looked_at);
        if mailbox.store.read(reasons)?.is_none() {
            return self.renew(mailbox, conversation, looked_at);
        }
        mailbox.write_derived_and_ring(|tx| {
            let now = mailbox.now();
            let unchanged = tx
                .sessions()
                .conversation(&self.id)?
                .filter(|stored| stored == conversation);
            let Some((mut stored, reasons)) = unchanged.zip(reasons(tx)?) else {
                return Ok(Check::Nothing(Some(now)));
            };
            let unread = reasons.unread.sorted(tx, &self.agent)?;
            stored.woken = stored.woken.max(unread.newest);
            stored.owes_backlog = false;
            if reasons.is_retry {
                stored.limit = stored.limit.map(|limit| limit.retried(stored.since));
            } else {
                stored.wakeups += 1;
            }
            stored.wakeups_without_work += i64::from(self.rules.spacing.is_some());
            stored.waiter.clear();
            if !stored.activity.is_in_turn() {
                stored.set_activity(Activity::Waking, now.as_millisecond());
            }
            save(tx, &stored)?;
            let agent = stored.agent;
            Ok(Check::Found(match reasons.backlog {
                Some(backlog) if conversation.blocking_limit().is_some() => Waited::Retry {
                    agent,
                    unread,
                    backlog,
                },
                backlog => Waited::Mail {
                    agent,
                    unread,
                    backlog,
                },
            }))
        })
    }
}

impl<'a> WaitCondition for Waiter<'a> {
    type Found = Waited<'a>;

    fn is_watch(&self) -> bool {
        !self.is_in_turn
    }

    /// An agent that has retired and then ends its turn stays retired.
    fn is_use(&self) -> bool {
        false
    }

    fn watch_id(&self) -> String {
        self.name.clone()
    }

    fn agent(&self) -> &Address {
        &self.agent
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Waited<'a>>> {
        let Some(conversation) = mailbox
            .conversation(&self.id)?
            .filter(|stored| stored.waiter == self.name)
        else {
            return Ok(Check::Found(Waited::Dismissed));
        };
        let current = Self::of(&conversation, self.rules, self.ends_at)?;
        if (&current.agent, current.is_in_turn) != (&self.agent, self.is_in_turn) {
            Ok(Check::Found(Waited::Changed(current)))
        } else if self.is_in_turn {
            self.look_at_turn(mailbox, &conversation)
        } else {
            self.look_for_mail(mailbox, &conversation)
        }
    }
}
