//! Each agent's counts and liveness.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::presence::Liveness;
use crate::{
    mail::{copy::State, error::Result},
    mailbox::{Mailbox, tasks::due::Poll},
    store::{Tx, inbox::Inbox},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatusRequest {
    /// An agent
    ///
    /// Only this agent.
    pub agent: Option<String>,
    /// A project
    ///
    /// Only this project.
    pub project: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    pub agent: String,
    pub unread: i64,
    pub unacked: i64,
    #[serde(flatten)]
    pub liveness: Liveness,
    pub in_progress: i64,
    pub failed: i64,
    /// The agent's home, given only if it is another machine, whose watches are not seen here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

impl Mailbox {
    pub fn status(&self, filter: &StatusRequest) -> Result<Vec<AgentStatus>> {
        let scope = super::who::scope(&filter.agent, &filter.project)?;
        self.read_with_notices(Poll::Everyone, |tx| {
            let row = |agent: String| self.status_of(tx, agent.clone(), &tx.inbox(&agent)?);
            tx.agents()
                .known_or_addressed(scope)?
                .into_iter()
                .map(row)
                .collect()
        })
    }

    pub(in crate::mailbox) fn status_of(
        &self,
        tx: &Tx,
        agent: String,
        inbox: &Inbox,
    ) -> Result<AgentStatus> {
        Ok(AgentStatus {
            unread: inbox.count(State::is_unread),
            unacked: inbox.count(State::is_unacked),
            liveness: self.liveness(tx, &agent)?,
            in_progress: inbox.count(State::is_leased),
            failed: inbox.count(State::is_failed),
            home: tx.homes().elsewhere(&agent)?,
            agent,
        })
    }
}
