//! Pages of tasks, newest first.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{due::Poll, result::TaskResult};
use crate::{
    mail::{
        address::{anyone_in, check_address, check_project, project_of},
        error::Result,
        message::{Envelope, Seq},
        plan::{Prerequisite, ReassignedFrom},
        task::TaskState,
        time::millis,
    },
    mailbox::{
        Mailbox,
        messages::list::{before, page_size},
        team::state::{AgentState, state_of},
    },
    store::{Tx, agents::Scope, tasks::Party},
};

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TasksRequest {
    /// Recipient
    ///
    /// Only this recipient's.
    pub to: Option<String>,
    /// Sender
    ///
    /// Only this sender's.
    pub from: Option<String>,
    /// A project
    ///
    /// Tasks to or from this project.
    pub project: Option<String>,
    /// Also settled ones
    pub all: bool,
    /// Default 50
    ///
    /// Default: 50. More than 200 is taken as 200.
    pub limit: Option<i64>,
    /// Last id of the previous page
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedTask {
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub date: String,
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// The recipient's state.
    pub agent_state: AgentState,
    /// The tasks that it waits for, or has waited for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Prerequisite>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reassigned_from: Option<ReassignedFrom>,
    #[serde(flatten)]
    pub result: TaskResult,
}

impl TasksRequest {
    /// The numbers of the tasks on the page. A task is in the project of its sender, and in that of its recipient.
    fn page(&self, tx: &Tx) -> Result<Vec<Seq>> {
        let to = self.to.as_deref();
        let from = self.from.as_deref();
        let limit = page_size(self.limit)?;
        let is_implied = |project: &&str| {
            [to, from]
                .iter()
                .flatten()
                .any(|agent| project_of(agent) == *project)
        };
        let project = self
            .project
            .as_deref()
            .or(tx.project())
            .filter(|project| !is_implied(project));
        let with_unchosen = |project: &str| {
            let members = tx.agents().known_or_addressed(Scope::Project(project));
            members.map(|members| [members, vec![anyone_in(project)]].concat())
        };
        let members = project.map(with_unchosen).transpose()?;
        let members = members
            .as_ref()
            .map(|members| members.iter().map(String::as_str));
        let parties: Vec<Party> = match (to, from, members) {
            (Some(to), from, None) => vec![Party::Recipient(to, from)],
            (None, Some(from), None) => vec![Party::Sender(from)],
            (None, None, None) => vec![Party::Anyone],
            (Some(_), Some(_), Some(_)) => Vec::new(),
            (Some(to), None, Some(members)) => members
                .map(|from| Party::Recipient(to, Some(from)))
                .collect(),
            (None, Some(_), Some(members)) => {
                members.map(|to| Party::Recipient(to, from)).collect()
            }
            (None, None, Some(members)) => members
                .flat_map(|agent| [Party::Sender(agent), Party::Recipient(agent, None)])
                .collect(),
        };
        let before = before(tx, self.before.as_deref())?;
        let mut found = BTreeSet::new();
        for party in parties {
            found.extend(tx.tasks().page(party, self.all, before, limit)?);
        }
        Ok(found.into_iter().rev().take(limit as usize).collect())
    }
}

impl Mailbox {
    pub fn tasks(&self, request: &TasksRequest) -> Result<Vec<ListedTask>> {
        request
            .to
            .iter()
            .chain(&request.from)
            .try_for_each(|agent| check_address(agent))?;
        request
            .project
            .iter()
            .try_for_each(|project| check_project(project))?;
        page_size(request.limit)?;
        self.read_with_notices(Poll::Everyone, |tx| list_tasks(tx, request))
    }
}

pub(in crate::mailbox) fn list_tasks(tx: &Tx, request: &TasksRequest) -> Result<Vec<ListedTask>> {
    let now = tx.now_ms();
    let mut states = HashMap::new();
    let mut rows = Vec::new();
    for seq in request.page(tx)? {
        let message = tx.envelope(seq)?;
        let result = TaskResult::of(tx, &message)?;
        let Envelope {
            id,
            from,
            to,
            subject,
            date,
            headers,
            ..
        } = message;
        if !states.contains_key(&to) {
            states.insert(to.clone(), state_of(tx, &to)?.state);
        }
        let task = headers.task.unwrap_or_default();
        let agent_state = states[&to];
        let late = task.state.is_open()
            && task
                .due
                .as_deref()
                .and_then(millis)
                .is_some_and(|due| due <= now);
        rows.push(ListedTask {
            id,
            from,
            to,
            subject,
            date,
            state: task.state,
            due: task.due,
            late,
            agent_state,
            after: headers.after,
            follows: headers.follows,
            reassigned_from: headers.reassigned_from,
            result,
        });
    }
    Ok(rows)
}
