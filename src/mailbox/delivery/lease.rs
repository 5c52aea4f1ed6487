//! What the holder of a token may do, and reviving what has failed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::claim::{Delivery, Failure, MAX_PRESENTATIONS, lease_ms};
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        check::refuse_unchecked,
        copy::{CopyEvent, DeliveryState, RecipientCopy, State},
        error::{Error, Result, StaleCause},
        message::Envelope,
        task_error::{TaskError, finish_call},
        text::clip,
        token,
    },
    mailbox::{
        Mailbox,
        messages::{
            ack::{Selection, select},
            shelve::Moved,
        },
        tasks::notices::tell_outcome,
    },
    platform::local_time::stamp_millis,
    store::{Tx, acting::Acting},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ReleaseRequest {
    /// How long before it can be delivered again. Default: 0.
    pub delay_ms: Option<u32>,
    /// Move it to the `failed` folder instead.
    pub fail: bool,
    /// The first 300 characters are kept.
    pub reason: Option<String>,
    /// Whether to delay the next presentation by 1, 2, 4, then 8 seconds.
    #[serde(skip)]
    pub back_off: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExtendRequest {
    /// Default: 30 minutes.
    pub lease_ms: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub id: String,
    pub status: &'static str,
    #[serde(skip)]
    pub failure: Option<Failure>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extended {
    pub id: String,
    #[schemars(extend("enum" = ["in_progress"]))]
    pub status: &'static str,
    pub lease_expires_at: String,
}

/// The message and the copy that a token was last issued for.
pub(in crate::mailbox) struct Held<'a> {
    pub acting: Acting<'a>,
    pub message: Envelope,
    pub copy: RecipientCopy,
    token: String,
}

impl<'a> Held<'a> {
    pub fn find(tx: &'a Tx<'a>, token: &str) -> Result<Self> {
        let seq = token::parse(token)?;
        let stale = |cause| Error::StaleDelivery {
            token: token.into(),
            cause,
        };
        let message = tx
            .find_seq(seq)?
            .ok_or_else(|| stale(StaleCause::Deleted))?;
        let copy = tx
            .copies()
            .with_token(seq, token)?
            .ok_or_else(|| stale(StaleCause::Superseded))?;
        let acting = tx.act_as(&copy.agent)?;
        tx.agents().note_progress(&copy.agent)?;
        Ok(Self {
            acting,
            message,
            copy,
            token: token.into(),
        })
    }

    /// A lease that has merely run out still counts: nobody else has taken the message.
    pub fn check_in_progress(&self) -> Result<()> {
        let cause = match self.copy.state.delivery {
            DeliveryState::Leased => return Ok(()),
            _ if self.message.is_cancelled() => StaleCause::Cancelled,
            _ if self.copy.state.acked => StaleCause::Acknowledged,
            DeliveryState::Released => StaleCause::Released,
            DeliveryState::Failed => StaleCause::Failed,
            _ => StaleCause::Moved,
        };
        Err(Error::StaleDelivery {
            token: self.token.clone(),
            cause,
        })
    }

    pub fn complete(&self) -> Result<()> {
        self.check_in_progress()?;
        refuse_unchecked(&self.message)?;
        self.acting.apply(&self.message, CopyEvent::Complete)?;
        tell_outcome(self.acting.tx, &self.message)
    }

    fn outcome(&self, status: &'static str) -> Outcome {
        Outcome {
            id: self.message.id.clone(),
            status,
            failure: None,
        }
    }
}

impl Mailbox {
    fn with_token<T>(&self, token: &str, job: impl FnOnce(&Held) -> Result<T>) -> Result<T> {
        token::parse(token)?;
        self.change(|tx| job(&Held::find(tx, token)?))
    }

    pub fn complete(&self, token: &str) -> Result<Outcome> {
        self.with_token(token, |held| {
            if !held.copy.state.acked || held.message.is_cancelled() {
                held.complete()?
            } else if held.message.is_open_task() {
                refuse_unchecked(&held.message)?;
                // Its lease ran out, and then an `ack` ended its delivery.
                let call = finish_call(&held.copy.agent, &held.message.id).into();
                return Err(TaskError::DeliveryEnded {
                    id: held.message.id.clone(),
                    instead: call,
                }
                .into());
            } else {
                held.acting.tx.force_sync()?
            }
            Ok(held.outcome("acked"))
        })
    }

    /// Repeating a release changes nothing.
    pub fn release(&self, token: &str, options: &ReleaseRequest) -> Result<Outcome> {
        if options.fail && options.delay_ms.is_some() {
            return Err(BadInput::conflict(
                "fail",
                "delay_ms",
                "A failed message waits for `retry`; choose one.",
            )
            .into());
        }
        let reason = options
            .reason
            .as_deref()
            .map(|reason| clip(reason).into_owned());
        self.with_token(token, |held| {
            let copy = &held.copy;
            held.acting.tx.ring_after_commit(&copy.agent);
            let wanted = if options.fail {
                DeliveryState::Failed
            } else {
                DeliveryState::Released
            };
            if copy.state.delivery == wanted {
                return Ok(held.outcome(copy.state.status().name()));
            }
            held.check_in_progress()?;
            if options.fail {
                let reason = reason.unwrap_or("failed by its consumer".into());
                let failure = Some(self.fail(&held.acting, copy.clone(), reason)?);
                return Ok(Outcome {
                    failure,
                    ..held.outcome("failed")
                });
            }
            // After the last presentation there is nothing to wait for: the next claim fails it.
            let backs_off =
                options.back_off && (1..MAX_PRESENTATIONS).contains(&copy.presentations);
            let delay_ms = if backs_off {
                500 << copy.presentations
            } else {
                options.delay_ms.unwrap_or(0).into()
            };
            held.acting.apply(
                &held.message,
                CopyEvent::Release {
                    delay_ms,
                    reason: reason.as_deref(),
                },
            )?;
            Ok(held.outcome("pending"))
        })
    }

    /// Extends a lease. The new lease runs from now.
    pub fn extend(&self, token: &str, options: &ExtendRequest) -> Result<Extended> {
        let lease = lease_ms(options.lease_ms, None)?;
        self.with_token(token, |held| {
            held.check_in_progress()?;
            let copy = held
                .acting
                .apply(&held.message, CopyEvent::Extend { lease_ms: lease })?;
            Ok(Extended {
                id: held.message.id.clone(),
                status: "in_progress",
                lease_expires_at: stamp_millis(copy.due.unwrap_or_default()),
            })
        })
    }

    /// Takes back a presentation that never reached a handler.
    pub fn unclaim(&self, Delivery { token, before, .. }: &Delivery) -> Result<()> {
        self.with_token(token, |held| {
            held.check_in_progress()?;
            held.acting.tx.ring_after_commit(&before.agent);
            held.acting
                .apply(&held.message, CopyEvent::Unclaim(before))
                .map(drop)
        })
    }

    /// Gives failed messages a fresh set of presentations.
    pub fn retry(&self, agent: &Address, selection: &Selection) -> Result<Moved> {
        let ids = self.change_as(agent, |acting| {
            let revive = |(message, state): (Envelope, State)| {
                if !state.is_failed() {
                    return Err(BadInput::NotFailed {
                        agent: agent.to_string(),
                        id: message.id,
                        status: state.status().name(),
                    }
                    .into());
                }
                acting.apply(&message, CopyEvent::Retry)?;
                Ok(message.id)
            };
            select(acting, selection, &State::is_failed)?
                .into_iter()
                .map(revive)
                .collect()
        })?;
        self.ring(agent);
        Ok(Moved { ids })
    }
}
