//! What a person should be told of at once: mail to them, and agents that wait for them.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use super::state::{AgentState, state_of};
use crate::{
    mail::{
        address::{Address, project_of},
        error::Result,
        message::Message,
        task::Priority,
    },
    mailbox::{
        Mailbox,
        messages::listen::Arrivals,
        wait::{Check, WaitCondition},
    },
    platform::local_time::stamp_millis,
    store::agents::Scope,
};

/// A person at the keyboard answers a prompt sooner than this.
const BLOCKED_FOR_MS: i64 = 30 * 1000;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Alert {
    Message(Box<Message>),
    Blocked {
        agent: String,
        reason: &'static str,
        since: String,
    },
}

/// Finds each unread or arriving message once, and each time that an agent of the project stays blocked.
pub struct Alerts {
    arrivals: Arrivals,
    /// Each agent that has been reported as blocked, with when that began.
    reported: HashSet<(String, i64)>,
}

impl Mailbox {
    pub fn alerts(&self, address: Address) -> Result<Alerts> {
        Ok(Alerts {
            arrivals: self.arrivals(address, None)?,
            reported: HashSet::new(),
        })
    }
}

impl WaitCondition for Alerts {
    type Found = Vec<Alert>;

    /// A notification does not show that anyone is there to see it.
    fn is_watch(&self) -> bool {
        false
    }

    fn agent(&self) -> &Address {
        self.arrivals.agent()
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Vec<Alert>>> {
        let project = project_of(self.agent()).to_owned();
        let mut blocked = Vec::new();
        mailbox.store.read(|tx| {
            for agent in tx.agents().current(Scope::Project(&project), tx.now_ms())? {
                let report = state_of(tx, &agent)?;
                if let (AgentState::Blocked, Some(since), Some(reason)) =
                    (report.state, report.since, report.reason)
                {
                    blocked.push((agent, since, reason));
                }
            }
            Ok(())
        })?;
        let mut alerts = Vec::new();
        if let Check::Found(arrivals) = self.arrivals.check(mailbox)? {
            // A broadcast is for agents, and an fyi is to disturb nobody.
            let wanted = arrivals
                .iter()
                .map(|arrival| &arrival.envelope)
                .filter(|message| {
                    !message.is_broadcast() && message.headers.priority != Priority::Fyi
                });
            let messages = mailbox.with_busy_timeout(crate::mailbox::BUSY_TIMEOUT, || {
                mailbox.store.read(|tx| {
                    wanted
                        .filter_map(|message| tx.find_message(message.seq).transpose())
                        .collect::<Result<Vec<_>>>()
                })
            })?;
            alerts.extend(
                messages
                    .into_iter()
                    .map(|message| Alert::Message(message.into())),
            );
            return Ok(Check::Found(alerts));
        }
        let now = mailbox.now().as_millisecond();
        self.reported.retain(|(agent, since)| {
            blocked
                .iter()
                .any(|still| (&still.0, still.1) == (agent, *since))
        });
        let next = blocked
            .iter()
            .map(|(_, since, _)| since + BLOCKED_FOR_MS)
            .filter(|due| *due > now)
            .min();
        for (agent, since, reason) in blocked {
            if since + BLOCKED_FOR_MS <= now && self.reported.insert((agent.clone(), since)) {
                alerts.push(Alert::Blocked {
                    agent,
                    reason,
                    since: stamp_millis(since),
                });
            }
        }
        Ok(if alerts.is_empty() {
            Check::Nothing(next.and_then(|due| Timestamp::from_millisecond(due).ok()))
        } else {
            Check::Found(alerts)
        })
    }
}
