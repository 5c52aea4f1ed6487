//! Handing one message at a time to a consumer, under a lease.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        copy::{CopyEvent, RecipientCopy, State},
        error::Result,
        message::{Message, Seq},
        terms::{Call, Shell, Terms},
        text::{quotation, shell_word},
        token,
    },
    mailbox::{
        Mailbox,
        tasks::{
            due::{Poll, raise_notices},
            notices::tell_outcome,
        },
        team::membership::{is_use_unrecorded, record_use},
        wait::{Check, WaitCondition},
    },
    platform::local_time::stamp_millis,
    store::{
        Tx,
        acting::Acting,
        inbox::{Due, Inbox, Only, Page},
        watches::WatchKind,
    },
};

const MAX_CONSUMER: usize = 128;
const DEFAULT_LEASE: Duration = Duration::from_secs(30 * 60);
/// The lease of a consumer that renews. It is short, so that a dead consumer's message soon comes back.
pub const RENEWED_LEASE: Duration = Duration::from_secs(30);
pub(in crate::mailbox) const MAX_PRESENTATIONS: i64 = 5;
const MAX_AGE_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClaimRequest {
    /// With a name, a call gives the message that this name holds, so that a restarted worker resumes. Without one,
    /// it never gives a held message.
    pub consumer: Option<String>,
    /// Default: 30 minutes.
    pub lease_ms: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub token: String,
    /// 1 to 5.
    pub presentation: i64,
    pub lease_expires_at: String,
    pub message: Message,
    /// The copy as it was before the claim, which `unclaim` restores.
    #[serde(skip)]
    pub(in crate::mailbox) before: RecipientCopy,
}

/// A message that has just gone to `failed`.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    pub agent: String,
    pub id: String,
    pub presentations: i64,
    pub reason: String,
    /// The line to log.
    pub notice: String,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Claim {
    pub delivery: Option<Delivery>,
    pub failed: Vec<Failure>,
    pub warning: Option<String>,
}

/// A consumer's request for its next message. A wait for it is ended by a delivery or by a failure.
pub struct Claimant {
    agent: Address,
    consumer: String,
    /// Whether a repeated claim returns the message that the consumer already holds. If not, the consumer may
    /// hold several messages, and never gets one of them again, even when it has been too busy to renew the
    /// lease.
    resumes: bool,
    lease_ms: i64,
    /// It goes on claiming until it is stopped.
    is_consume: bool,
    /// It is waiting and has found nothing so far, so an fyi is not for it.
    is_asleep: bool,
}

pub(in crate::mailbox) fn lease_ms(given: Option<u32>, default: Option<Duration>) -> Result<i64> {
    match given {
        Some(0) => Err(BadInput::ZeroLease.into()),
        Some(ms) => Ok(ms.into()),
        None => Ok(default.unwrap_or(DEFAULT_LEASE).as_millis() as i64),
    }
}

impl Claimant {
    /// Makes the claimant for one `claim`. A restarted worker resumes by giving the same name.
    pub fn once(agent: Address, options: ClaimRequest) -> Result<Self> {
        Self::new(agent, options.consumer, lease_ms(options.lease_ms, None)?)
    }

    /// Makes the claimant for `consume`, which renews its leases.
    pub fn renewing(agent: Address, options: ClaimRequest) -> Result<Self> {
        let lease_ms = lease_ms(options.lease_ms, Some(RENEWED_LEASE))?;
        Ok(Self {
            is_consume: true,
            ..Self::new(agent, options.consumer, lease_ms)?
        })
    }

    /// A consumer that is given no name gets a unique one.
    fn new(agent: Address, consumer: Option<String>, lease_ms: i64) -> Result<Self> {
        let is_bad = |name: &&String| {
            !(1..=MAX_CONSUMER).contains(&name.chars().count()) || name.contains(char::is_control)
        };
        if let Some(name) = consumer.as_ref().filter(is_bad) {
            return Err(BadInput::Consumer {
                given: name.clone(),
                limit: MAX_CONSUMER,
            }
            .into());
        }
        let unique = || format!("pid{}-{}", std::process::id(), token::random());
        Ok(Self {
            agent,
            resumes: consumer.is_some(),
            consumer: consumer.unwrap_or_else(unique),
            lease_ms,
            is_consume: false,
            is_asleep: false,
        })
    }

    /// What this consumer holds, or else the oldest message that is due, taking urgent ones first.
    fn candidate(&self, tx: &Tx, now: i64, only: Only) -> Result<Option<RecipientCopy>> {
        let inbox = tx.inbox(&self.agent)?;
        if self.resumes
            && inbox.count(State::is_leased) > 0
            && let Some(held) = tx
                .copies()
                .held_by(&self.agent, &self.consumer)?
                .into_iter()
                .next()
        {
            return Ok(Some(held));
        }
        let urgent = if tx.may_have_urgent(&self.agent)? {
            self.oldest(tx, &inbox, now, Only::Urgent)?
        } else {
            None
        };
        let oldest = if urgent.is_some() {
            urgent
        } else {
            self.oldest(tx, &inbox, now, only)?
        };
        oldest
            .map(|seq| tx.copies().get(seq, &self.agent))
            .transpose()
    }

    fn oldest(&self, tx: &Tx, inbox: &Inbox, now: i64, only: Only) -> Result<Option<Seq>> {
        let mut oldest = tx.page(
            inbox,
            &State::is_open,
            &Page {
                only,
                ..Page::oldest(1)
            },
        )?;
        if inbox.count(State::is_in_flight) > 0
            && tx
                .copies()
                .first_due(&self.agent, &self.consumer)?
                .is_some_and(|due| due <= now)
        {
            // An fyi whose delivery has begun is owed its next presentation like any other message.
            let only = if only == Only::NotFyi {
                Only::Any
            } else {
                only
            };
            let due = Due {
                by: now,
                consumer: &self.consumer,
                are_few: tx.copies().has_few_due(&self.agent)?,
            };
            oldest.extend(tx.page(
                inbox,
                &State::is_in_flight,
                &Page {
                    only,
                    due: Some(due),
                    ..Page::oldest(1)
                },
            )?);
        }
        Ok(oldest.iter().map(|(seq, _)| *seq).min())
    }

    fn present(&self, acting: &Acting, before: RecipientCopy) -> Result<Delivery> {
        let mut message = acting.tx.message(before.seq)?;
        message.envelope.show_as_started();
        let token = token::issue(before.seq);
        let event = CopyEvent::Present {
            token: &token,
            consumer: &self.consumer,
            lease_ms: self.lease_ms,
        };
        let copy = acting.apply(&message, event)?;
        Ok(Delivery {
            token,
            presentation: copy.presentations,
            lease_expires_at: stamp_millis(copy.due.unwrap_or_default()),
            message,
            before,
        })
    }
}

/// Why the copy may not be presented again.
fn exhaustion(copy: &RecipientCopy, now: i64) -> Option<String> {
    let bound = if copy.state.is_readable() {
        return None;
    } else if copy.presentations >= MAX_PRESENTATIONS {
        format!("not completed in {MAX_PRESENTATIONS} presentations")
    } else if copy
        .first_presented
        .is_some_and(|first| now - first > MAX_AGE_MS)
    {
        "not completed within 24 hours of its first presentation".into()
    } else {
        return None;
    };
    Some(copy.reason.as_ref().map_or(bound.clone(), |last| {
        format!("{bound}; last release: {last}")
    }))
}

impl WaitCondition for Claimant {
    type Found = Claim;

    fn watch_kind(&self) -> WatchKind {
        if self.is_consume {
            WatchKind::Consume(self.consumer.clone())
        } else {
            WatchKind::Once
        }
    }

    fn agent(&self) -> &Address {
        &self.agent
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Claim>> {
        self.check_watched(mailbox, || Ok(()))
    }

    fn check_watched(
        &mut self,
        mailbox: &Mailbox,
        record_watch: impl FnOnce() -> Result<()>,
    ) -> Result<Check<Claim>> {
        // Idle consumers are woken by every write; they must not answer each by taking the lock.
        let only = if self.is_asleep {
            Only::NotFyi
        } else {
            Only::Any
        };
        let idle = mailbox
            .store
            .read(|tx| match self.candidate(tx, tx.now_ms(), only)? {
                Some(_) => Ok(None),
                None => tx.copies().first_due(&self.agent, &self.consumer).map(Some),
            })?;
        self.is_asleep = idle.is_some();
        if let Some(due) = idle {
            return Ok(Check::Nothing(
                due.and_then(|due| Timestamp::from_millisecond(due).ok()),
            ));
        }
        record_watch()?;
        let claim = mailbox.claim(self)?;
        let beaten = claim.delivery.is_none() && claim.failed.is_empty();
        Ok(if beaten {
            Check::Nothing(Some(mailbox.now()))
        } else {
            Check::Found(claim)
        })
    }
}

impl Mailbox {
    pub fn claim(&self, claimant: &Claimant) -> Result<Claim> {
        let poll = Poll::SomeRecipientsOf(&claimant.agent);
        let work = self.work_for_notices(poll)?;
        self.change_as(&claimant.agent, |acting| {
            let tx = acting.tx;
            if is_use_unrecorded(tx, &claimant.agent)? {
                record_use(tx, &claimant.agent)?;
            }
            raise_notices(tx, poll, &work)?;
            let now_ms = tx.now_ms();
            let mut claim = Claim::default();
            while let Some(copy) = claimant.candidate(tx, now_ms, Only::Any)? {
                if let Some(reason) = exhaustion(&copy, now_ms) {
                    claim.failed.push(self.fail(acting, copy, reason)?);
                    continue;
                }
                if copy.state.is_leased() && copy.due.is_some_and(|due| due > now_ms) {
                    claim.warning = Some(format!(
                        "Consumer '{}' already held this message, so it is presented again and the earlier token is \
                         void. Workers that run in parallel need distinct consumer names, or none.",
                        copy.consumer.as_deref().unwrap_or_default()
                    ));
                }
                claim.delivery = Some(claimant.present(acting, copy)?);
                break;
            }
            Ok(claim)
        })
    }

    pub(in crate::mailbox) fn fail(
        &self,
        acting: &Acting,
        copy: RecipientCopy,
        reason: String,
    ) -> Result<Failure> {
        let message = acting.tx.envelope(copy.seq)?;
        let RecipientCopy {
            agent,
            presentations,
            ..
        } = acting.apply(&message, CopyEvent::Fail { reason: &reason })?;
        tell_outcome(acting.tx, &message)?;
        let id = message.id;
        let notice = format!(
            "Message {} for {agent} in {} failed after {presentations} presentation{}. It is kept; to deliver it \
             afresh: `{}`. {agent} gave this reason: {}",
            shell_word(&id),
            self.store.path().display(),
            if presentations == 1 { "" } else { "s" },
            Shell.call(&Call::by(&agent, "retry").argument("ids", [id.as_str()])),
            quotation(&reason)
        );
        Ok(Failure {
            agent,
            id,
            presentations,
            reason,
            notice,
        })
    }
}
