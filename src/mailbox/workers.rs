//! The mailbox's side of workers. What decides anything about one is kept elsewhere, by `crate::workers`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Mailbox,
    tasks::notices::notice_to,
    team::{
        conversation::has_live_conversation,
        membership::{check_role, stored_role},
        state::{AgentState, has_lasting_watch, record_deaths, state_of},
    },
};
use crate::{
    mail::{
        address::Address,
        conversation::Conversation,
        error::{Error, Result},
        message::Headers,
        task::Priority,
        text::quotation,
        work::Work,
    },
    store::agents::Agent,
};

/// With its escapes and our own words, this many characters of an error fit in a body.
const MAX_CAUSE: usize = 700;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpawnRequest {
    /// claude, codex…; another takes over
    ///
    /// `claude`, `codex`, `gemini`, `opencode` or one of `workers.toml`. The default is the worker's last, or else the only runtime that is set up.
    pub profile: Option<String>,
    /// Where a new worker's branch starts. The default is the current checkout's HEAD.
    #[schemars(extend("mcp" = false))]
    pub base: Option<String>,
    /// Its job
    ///
    /// What it is for, in one line of at most 120 characters.
    pub role: Option<String>,
}

impl SpawnRequest {
    pub fn check(&self) -> Result<()> {
        self.role.as_deref().map_or(Ok(()), check_role)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Spawned {
    pub agent: String,
    pub profile: String,
    /// Its worktree.
    pub folder: String,
    pub branch: String,
    /// `blocked` if its runtime has not reported in.
    pub state: AgentState,
    /// It has gone on with its earlier conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
    /// The command that takes a terminal to the worker's own.
    pub attach: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StopRequest {
    /// Also remove the worktree and the branch. This is refused if it would lose a change or a commit.
    pub remove: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Stopped {
    pub agent: String,
    /// Where its code stood. It is null if the worktree is gone or cannot be read.
    pub work: Option<Work>,
    pub removed: bool,
}

impl Mailbox {
    pub fn state_of(&self, agent: &Address) -> Result<AgentState> {
        Ok(self.store.read(|tx| state_of(tx, agent))?.state)
    }

    /// Whether a conversation or a consumer is taking the mail of `agent`. It is an error if that agent's home is another
    /// machine, since no worker here could act as it.
    pub fn is_attended(&self, agent: &Address) -> Result<bool> {
        self.store.read(|tx| match tx.homes().elsewhere(agent)? {
            Some(home) => Err(Error::NotHome {
                agent: agent.to_string(),
                home,
            }),
            None => Ok(has_live_conversation(tx, agent)? || has_lasting_watch(tx, agent)?),
        })
    }

    /// The live conversations of `agent`, the latest to be active first.
    pub fn conversations_of(&self, agent: &str) -> Result<Vec<Conversation>> {
        let mut live = self
            .store
            .read(|tx| tx.sessions().live_conversations(agent))?;
        live.sort_by_key(|conversation| -conversation.seen);
        Ok(live)
    }

    /// Records that `agent` is about to start as a worker, and gives its role. Only its own hook shows that it is there.
    pub fn enrol_worker(&self, agent: &Address, role: Option<&str>) -> Result<Option<String>> {
        self.change(|tx| {
            let member = tx.agents().get(agent)?;
            let role = role.map_or(member.role.clone(), stored_role);
            tx.agents().put(&Agent {
                is_spawned: true,
                role: role.clone(),
                ..member
            })?;
            Ok(role)
        })
    }

    /// Records that the worker's runtime, which is the process `unreported`, has not reported in. None says that it now has.
    pub fn note_unreported(&self, agent: &str, unreported: Option<&str>) -> Result<()> {
        self.change(|tx| {
            let member = tx.agents().get(agent)?;
            if member.unreported.as_deref() == unreported {
                return Ok(());
            }
            tx.agents().put(&Agent {
                is_known: true,
                active: tx.now_ms(),
                unreported: unreported.map(Into::into),
                ..member
            })
        })
    }

    /// Records that the worker's processes have ended, and whether it can be started again.
    pub fn note_worker_ended(&self, agent: &str, is_removed: bool) -> Result<()> {
        self.change(|tx| {
            record_deaths(tx, agent)?;
            tx.agents().put(&Agent {
                is_spawned: !is_removed,
                ..tx.agents().get(agent)?
            })
        })
    }

    /// Tells those who wait on `agent` that the profile `successor` has taken over from `limited`.
    pub fn tell_of_fallback(
        &self,
        agent: &str,
        limited: &str,
        successor: &str,
        has_history: bool,
    ) -> Result<()> {
        let history = if has_history { "keeps" } else { "lacks" };
        let body = format!(
            "{agent} was at a usage limit for ten minutes as {limited}, so {successor} has taken over its address, worktree \
             and tasks. It {history} the conversation's history. Neither this nor a notice of that limit needs an answer."
        );
        self.tell_senders(
            agent,
            &format!("A worker has changed to {successor}"),
            &body,
        )
    }

    /// The same for a fallback that cannot start. The `obstacle` may name an agent's file, so it comes last and in quotes.
    pub fn tell_of_no_fallback(&self, agent: &str, obstacle: &Error) -> Result<()> {
        let body = format!(
            "{agent} has been at a usage limit for ten minutes, and its fallback cannot take over, so it waits for the limit \
             to end. This needs no answer. The cause: {}",
            quotation(&format!("{:.MAX_CAUSE$}", obstacle.to_string()))
        );
        self.tell_senders(agent, "A worker's fallback cannot start", &body)
    }

    pub fn tell_of_lost_history(&self, agent: &str) -> Result<()> {
        let body = format!(
            "The conversation of {agent} could not be resumed, so a new one has taken over its address, worktree and tasks. \
             It lacks the history. This needs no answer."
        );
        self.tell_senders(agent, "A worker has lost its history", &body)
    }

    /// Sends one `fyi` to each sender of the open tasks of `agent`.
    fn tell_senders(&self, agent: &str, subject: &str, body: &str) -> Result<()> {
        self.change(|tx| {
            let open = tx.tasks().open_for(agent)?;
            for sender in BTreeSet::from_iter(open.iter().map(|task| task.sender.as_str())) {
                let headers = Headers {
                    priority: Priority::Fyi,
                    ..Headers::default()
                };
                tx.insert(&notice_to(tx, sender, subject.into(), headers, body.into()))?;
            }
            Ok(())
        })
    }
}
