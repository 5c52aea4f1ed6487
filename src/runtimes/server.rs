//! What the MCP server can tell of the runtime and the conversation that call it.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;

use super::{
    ALL, Runtime,
    error::RuntimeError,
    identity::{self, IdentitySources, slug, work_tree},
    variable::Variable,
};
use crate::{
    mail::{
        address::{Address, project_of},
        conversation::Conversation,
        error::Result,
    },
    mailbox::{
        Mailbox,
        team::{
            caller::Origin,
            membership::{JoinRequest, Joined, ToolCaller},
        },
    },
    platform::{host, paths::real_path, repository::Checkout, running_lock::RunningLock},
};

/// The address that `mail_join` took for a client whose conversation is not known. A server has one client.
static JOINED: Mutex<Option<String>> = Mutex::new(None);
/// The address of such a client, and the lock that shows others that it is in use.
static HELD: Mutex<Option<(Address, RunningLock)>> = Mutex::new(None);

/// Shows that this server is `agent`, and no longer any address that it held before.
pub fn hold_name(mailbox: &Mailbox, agent: &Address) {
    let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    if held.as_ref().is_none_or(|(name, _)| name != agent) {
        *held = mailbox.hold_name(agent).map(|lock| (agent.clone(), lock));
    }
}

pub fn release_name() {
    HELD.lock().unwrap_or_else(PoisonError::into_inner).take();
}

pub struct Caller {
    /// The server's `--agent`.
    pub flag: Option<String>,
    /// None for a client that is none of the runtimes.
    pub runtime: Option<&'static dyn Runtime>,
    /// The second half of the caller's default address.
    name: String,
    session: Option<String>,
    /// The project's folder, as far as it is known.
    pub folder: PathBuf,
}

impl Caller {
    /// `flag` is the server's `--agent`, `client` the client's own name, and `meta` the request's `_meta`.
    pub fn new(flag: Option<String>, client: &str, meta: &Value) -> Self {
        let client = client.to_lowercase();
        let runtime = ALL
            .into_iter()
            .find(|runtime| runtime.is_mcp_client(&client));
        // Variables leak into a runtime that is nested in another, so only a known client's own variables are read.
        let candidates = || {
            ALL.into_iter()
                .filter(|candidate| runtime.is_none_or(|known| known.name() == candidate.name()))
        };
        // A folder may be given as a placeholder that the runtime has failed to expand.
        let folder = candidates()
            .filter_map(|candidate| candidate.server_folder())
            .find(|folder| folder.is_dir());
        Self {
            flag,
            runtime,
            name: runtime.map_or_else(|| slug(&client, "mcp"), |runtime| runtime.name().into()),
            session: candidates().find_map(|candidate| candidate.server_session(meta)),
            folder: folder.unwrap_or(".".into()),
        }
    }

    /// The calling conversation, as far as its hooks have recorded it.
    fn stored(&self, mailbox: &Mailbox) -> Result<Option<Conversation>> {
        match (&self.session, self.runtime) {
            (Some(id), _) => self.stored_under(mailbox, id),
            (None, Some(runtime)) => match mailbox.conversation_in(&identity::parent_host())? {
                Some(own) if own.runtime == self.name => Ok(Some(own)),
                _ if runtime.starts_hooks_elsewhere() => {
                    Ok(self.conversations_in_folder(mailbox)?.into_iter().next())
                }
                _ => Ok(None),
            },
            (None, None) => Ok(None),
        }
    }

    /// The same, where the runtime has given the conversation's `id`.
    fn stored_under(&self, mailbox: &Mailbox, id: &str) -> Result<Option<Conversation>> {
        let first = mailbox.conversation(id)?;
        let is_in_parent =
            |first: &Conversation| first.live && host::has_runtime_pid(&first.host, None);
        if first.as_ref().is_some_and(is_in_parent) {
            return Ok(first);
        }
        let parent = identity::parent_host();
        match self.runtime {
            Some(runtime) if !runtime.has_one_conversation() => {
                return mailbox.conversation_for(id, &parent);
            }
            // The id is the one at the server's start. Since then the window may have left it, and another have resumed it.
            Some(runtime) => {
                for process in host::lineage(&parent) {
                    if first
                        .as_ref()
                        .is_some_and(|first| first.live && first.host == process)
                    {
                        return Ok(first);
                    }
                    if let Some(own) = mailbox
                        .conversation_in(&process)?
                        .filter(|own| own.runtime == self.name)
                    {
                        return Ok(Some(own));
                    }
                    // A launcher such as npx has been given the id too. Beyond the runtime there may be an outer one.
                    if host::variable(&process, runtime.shell_variable()).as_deref() != Some(id) {
                        break;
                    }
                }
            }
            None => {}
        }
        match first {
            Some(ended) if !ended.live => mailbox.heir_of(ended).map(Some),
            other => Ok(other),
        }
    }

    /// The live conversations of the caller's runtime in its working tree, the latest to be active first.
    fn conversations_in_folder(&self, mailbox: &Mailbox) -> Result<Vec<Conversation>> {
        mailbox.conversations_at(&work_tree(&self.folder).to_string_lossy(), &self.name)
    }

    fn name_for(&self, mailbox: &Mailbox, stored: Option<Conversation>) -> Result<Address> {
        let joined = JOINED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let flag = joined
            .as_deref()
            .filter(|_| stored.is_none())
            .or(self.flag.as_deref());
        self.resolve(mailbox, stored, flag)
    }

    fn resolve(
        &self,
        mailbox: &Mailbox,
        stored: Option<Conversation>,
        flag: Option<&str>,
    ) -> Result<Address> {
        let variable = match stored.as_ref().filter(|stored| stored.live) {
            Some(live) => Variable::as_recorded(live),
            None => Variable::in_process(&identity::parent_host()),
        };
        let sources = IdentitySources {
            stored,
            flag,
            variable,
            runtime: &self.name,
            cwd: &self.folder,
            is_starting: false,
        };
        Address::parse(
            &mailbox.prospective_name(&identity::resolve(mailbox, sources)?.conversation, true)?,
        )
    }

    /// Where only the folder links a server to its conversations, `stored` is a guess. Its process is not.
    fn origin(&self, stored: Option<&Conversation>) -> Origin {
        let Some(runtime) = self.runtime else {
            // A runtime that has been wired by hand runs its hooks from the same process.
            return Origin {
                host: identity::parent_host(),
                ..Origin::default()
            };
        };
        let host = stored.map_or_else(identity::parent_host, |stored| stored.host.clone());
        let known = stored.filter(|_| !runtime.starts_hooks_elsewhere());
        let session = known.map(|known| known.id.clone()).or(self.session.clone());
        identity::origin(runtime, session, host)
    }

    /// The caller's address. The tools are approved in advance, so the address that a call has `named` must be that one.
    /// If the conversation has gone over to another working tree, `folder` follows it.
    pub fn agent(&mut self, mailbox: &Mailbox, named: Option<&str>) -> Result<Address> {
        let stored = self.stored(mailbox)?;
        if let Some(stored) = stored
            .as_ref()
            .filter(|stored| stored.live && real_path(&self.folder) != *stored.cwd)
            && Checkout::containing(&self.folder).is_other_tree_than(stored.folder.as_ref())
        {
            self.folder = stored.folder.clone().into();
        }
        mailbox.set_origin(self.origin(stored.as_ref()));
        let is_recorded = stored.is_some();
        let own = self.name_for(mailbox, stored)?;
        if is_recorded {
            release_name()
        } else {
            hold_name(mailbox, &own)
        }
        let Some(named) = named.filter(|named| *named != &*own) else {
            return Ok(own);
        };
        // Where only the folder links a server to its conversations, any of those may be the caller.
        let is_guess = self.flag.is_none()
            && self
                .runtime
                .is_some_and(|runtime| runtime.starts_hooks_elsewhere());
        if is_guess
            && project_of(named) == project_of(&own)
            && self
                .conversations_in_folder(mailbox)?
                .iter()
                .any(|conversation| conversation.agent == named)
        {
            return Address::parse(named);
        }
        Err(RuntimeError::OtherAgent {
            own,
            named: named.into(),
        }
        .into())
    }

    /// Moves the calling conversation from its `address` to `agent`, or without that only sets its role.
    pub fn join(
        &self,
        mailbox: &Mailbox,
        address: Address,
        agent: Option<Address>,
        role: Option<String>,
    ) -> Result<Joined> {
        let Some(agent) = agent else {
            return mailbox.join(
                &address,
                &JoinRequest {
                    role,
                    ..JoinRequest::default()
                },
            );
        };
        let session = self
            .stored(mailbox)?
            .map(|stored| stored.id)
            .or(self.session.clone());
        let is_unknown = session.is_none();
        let original_address = self.resolve(mailbox, None, self.flag.as_deref())?;
        let tool_caller = Some(ToolCaller {
            address,
            original_address,
        });
        let mut joined = mailbox.join(
            &agent,
            &JoinRequest {
                session,
                role,
                tool_caller,
            },
        )?;
        if is_unknown {
            *JOINED.lock().unwrap_or_else(PoisonError::into_inner) = Some(agent.to_string());
            hold_name(mailbox, &agent);
        }
        // The id came from the runtime, and is of no use to the model.
        joined.session = None;
        Ok(joined)
    }
}
