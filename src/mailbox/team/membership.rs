//! Joining a team, and retiring from it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{conversation::is_live, names};
use crate::{
    mail::{
        address::{Address, is_person, project_of},
        bad_input::BadInput,
        conversation::Conversation,
        error::Result,
        message::State,
        text::nearest,
    },
    mailbox::{Mailbox, tasks::lookout::Survey},
    platform::running_lock::RunningLock,
    store::{Tx, agents::Scope, members::Member},
};

const MAX_SESSION: usize = 200;
const MAX_ROLE: usize = 120;
/// A use that leaves no other trace is recorded no more often than this.
const SEEN_EVERY_MS: i64 = 12 * 60 * 60 * 1000;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JoinRequest {
    /// A runtime's conversation, whose hooks and MCP tools then use this address.
    #[schemars(extend("mcp" = false))]
    pub session: Option<String>,
    /// What you do, in at most 120 characters
    ///
    /// One line of at most 120 characters. An empty one clears the role.
    pub role: Option<String>,
    #[serde(skip)]
    pub tool_caller: Option<ToolCaller>,
}

/// The conversation that calls `mail_join`. Nobody is asked to approve that, so it can take fewer names than `join`.
pub struct ToolCaller {
    pub address: Address,
    /// The address that it would have if it had never joined.
    pub original_address: Address,
}

#[derive(Serialize, JsonSchema)]
pub struct Joined {
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Retired {
    pub agent: String,
    pub unread: i64,
    /// How many of its tasks are still open.
    pub tasks: i64,
}

impl JoinRequest {
    fn check(&self) -> Result<()> {
        if let Some(id) = self
            .session
            .as_ref()
            .filter(|id| !(1..=MAX_SESSION).contains(&id.len()))
        {
            return Err(BadInput::Session { given: id.clone() }.into());
        }
        let role = self.role.as_deref().unwrap_or_default().trim();
        let length = role.chars().count();
        if length > MAX_ROLE
            || role.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'))
        {
            return Err(BadInput::Role {
                length,
                limit: MAX_ROLE,
            }
            .into());
        }
        Ok(())
    }
}

impl Mailbox {
    /// Makes `agent` known and sets its role; an empty role clears it. With a session, binds that
    /// conversation to `agent` for good.
    pub fn join(&self, agent: &Address, request: &JoinRequest) -> Result<Joined> {
        request.check()?;
        if request.session.is_some() || request.tool_caller.is_some() {
            agent.check_for_conversation()?;
        }
        let (joined, former) = self.change(|tx, now| {
            request.tool_caller.iter().try_for_each(|caller| self.check_name_for(tx, caller, agent))?;
            self.record_use(tx, agent)?;
            let mut member = tx.member(agent)?;
            if let Some(role) = request.role.as_deref().map(str::trim) {
                member.role = Some(role.to_owned()).filter(|role| !role.is_empty());
                tx.put_member(&member)?;
            }
            let session = request.session.clone();
            let mut joined = Joined { agent: agent.to_string(), session, role: member.role, warnings: Vec::new() };
            let Some(id) = &request.session else { return Ok((joined, None)) };
            let mut it = tx.conversation(id)?.unwrap_or(Conversation { id: id.clone(), ..Conversation::default() });
            let former = std::mem::replace(&mut it.agent, agent.to_string());
            if former != it.agent {
                if it.live && is_live(&it, now) && !names::is_taken(tx, &former, &it, now)? {
                    self.leave_address(tx, &it, &former)?;
                }
                it = Conversation { announced: 0, refused: 0, woken: 0, ..it };
            }
            it = Conversation { joined: true, seen: now.as_millisecond(), ..it };
            tx.put_conversation(&it)?;
            names::remember_joined(tx, &it, &former, now)?;
            if names::is_taken(tx, agent, &it, now)? {
                joined.warnings.push(format!("Another live conversation has {agent} too, so you share its mail."));
            }
            // A tool's session id came from its runtime, so it cannot be mistyped.
            if it.runtime.is_empty() && request.tool_caller.is_none() {
                let unknown = "No hook has reported this session. Check its id against the join command given when it began.";
                joined.warnings.push(unknown.into());
            }
            Ok((joined, Some(former)))
        })?;
        // The conversation's waiter listens under the former name, and the ring moves it to the new one.
        self.ring_each(&former);
        Ok(joined)
    }

    /// Keeps `mail_join` from taking `agent` until the result is dropped. It is for an MCP server whose conversation no
    /// hook has recorded.
    pub fn hold_name(&self, agent: &Address) -> Option<RunningLock> {
        RunningLock::hold(self.bells(), agent)
    }

    /// Refuses a name that would give the caller another agent's mail, or another project's.
    fn check_name_for(&self, tx: &Tx, caller: &ToolCaller, agent: &Address) -> Result<()> {
        if *agent == caller.address {
            return Ok(());
        }
        let (project, own) = (project_of(agent), project_of(&caller.address));
        let is_new = tx.all_agents(Scope::Project(project))?.is_empty()
            && tx
                .all_repositories()?
                .iter()
                .all(|repository| repository.project != project);
        if !is_new && project != own && project != project_of(&caller.original_address) {
            return Err(BadInput::OtherProject {
                agent: agent.to_string(),
                own: own.into(),
            }
            .into());
        }
        if self.is_running_lock_held(agent)
            || self.has_live_conversation(tx, agent)?
            || self.state_of(tx, agent)?.state.is_live()
        {
            return Err(BadInput::NameInUse {
                agent: agent.to_string(),
            }
            .into());
        }
        Ok(())
    }

    /// The last conversation at `former` has taken another address. Its reservations and edits go with it, or
    /// it would stand in its own way, and `former` is gone.
    fn leave_address(&self, tx: &Tx, it: &Conversation, former: &str) -> Result<()> {
        tx.move_reservations_and_edits(former, &it.agent)?;
        let (id, runtime, folder) = (
            names::left_id(former),
            it.runtime.clone(),
            it.folder.clone(),
        );
        self.close(
            tx,
            Conversation {
                id,
                agent: former.into(),
                runtime,
                folder,
                ..Conversation::default()
            },
        )
    }

    /// Takes `agent` out of the team. Its mail is kept.
    pub fn retire(&self, agent: &Address) -> Result<Retired> {
        if is_person(agent) {
            return Err(BadInput::RetiringPerson {
                agent: agent.to_string(),
            }
            .into());
        }
        self.change(|tx, now| {
            if tx.all_agents(Scope::Agent(agent))?.is_empty() {
                let known = tx.all_agents(Scope::All)?;
                let nearest = nearest(agent, known.iter().map(String::as_str)).map(Into::into);
                return Err(BadInput::UnknownAgent {
                    agent: agent.to_string(),
                    nearest,
                }
                .into());
            }
            let member = tx.member(agent)?;
            tx.put_member(&Member {
                retired: member.retired.or(Some(now.as_millisecond())),
                ..member
            })?;
            self.end_reservations_if_left(tx, agent)?;
            self.raise_notices(tx, Survey::Everyone)?;
            Ok(Retired {
                agent: agent.to_string(),
                unread: tx.inbox(agent)?.count(State::is_unread),
                tasks: tx.count_open_tasks(agent)?,
            })
        })
    }

    /// Brings back a retired agent that starts to watch. Gives false if the mailbox was too busy for that.
    pub(in crate::mailbox) fn try_to_bring_back(&self, agent: &str) -> Result<bool> {
        if self.store.read(|tx| tx.member(agent))?.retired.is_none() {
            return Ok(true);
        }
        match self.store.write_derived(|tx| self.record_use(tx, agent)) {
            Err(error) if error.retryable() => Ok(false),
            recorded => recorded.map(|()| true),
        }
    }

    /// Whether `record_use` has anything to record for an agent that reads, claims or watches.
    pub(in crate::mailbox) fn is_use_unrecorded(&self, tx: &Tx, agent: &str) -> Result<bool> {
        let Member { retired, seen, .. } = tx.member(agent)?;
        let is_old = seen.is_some_and(|seen| self.now().as_millisecond() - seen > SEEN_EVERY_MS);
        // Only a conversation or a watch can show that an agent is gone, and most readers have had neither.
        let is_gone = || -> Result<bool> {
            let may_be = tx.has_watched(agent)? || tx.latest_conversation_of(agent)?.is_some();
            Ok(may_be && self.state_of(tx, agent)?.state.has_left())
        };
        Ok(retired.is_some() || is_old || !tx.is_known(agent)? || is_gone()?)
    }

    /// Makes `agent` known, and brings it back if it was retired or gone.
    pub(in crate::mailbox) fn record_use(&self, tx: &Tx, agent: &str) -> Result<()> {
        self.record_deaths(tx, agent)?;
        self.end_reservations_if_left(tx, agent)?;
        self.release_killed_watch(tx, agent)?;
        tx.make_known(agent)?;
        let after_end = tx
            .latest_conversation_of(agent)?
            .filter(|it| !it.live)
            .map(|ended| ended.seen + 1);
        let seen = after_end.max(Some(self.now().as_millisecond()));
        tx.put_member(&Member {
            retired: None,
            seen,
            ..tx.member(agent)?
        })
    }
}
