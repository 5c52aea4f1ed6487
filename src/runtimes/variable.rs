//! Whose `AGENT_MAIL_AGENT` a process has. A runtime's background service keeps the environment of the window that
//! started it, and hands that to every later conversation.

use std::path::Path;

use super::{
    ALL, Runtime,
    error::RuntimeError,
    identity::{self, is_models_shell, work_tree},
};
use crate::{
    mail::{address::is_person, conversation::Conversation, error::Result},
    mailbox::Mailbox,
    platform::host,
    process::{AGENT_VARIABLE, default_agent, unopened_mailbox},
};

/// What `AGENT_MAIL_AGENT` says of one conversation.
pub struct Variable {
    /// The value that was meant for it.
    pub own: Option<String>,
    /// As `Conversation::inherited_address`.
    pub inherited: Option<String>,
    /// As `Conversation::windows`.
    pub windows: Vec<String>,
}

impl Variable {
    /// For a conversation that the process `host` is running, and of which nothing is known yet.
    pub fn in_process(host: &str) -> Self {
        let value = default_agent();
        Self::given(value.filter(|value| is_inherited(value, host)), Vec::new())
    }

    /// For a conversation whose start has been recorded.
    pub fn as_recorded(stored: &Conversation) -> Self {
        Self::given(stored.inherited_address.clone(), stored.windows.clone())
    }

    fn given(inherited: Option<String>, windows: Vec<String>) -> Self {
        Self {
            own: default_agent().filter(|value| Some(value) != inherited.as_ref()),
            inherited,
            windows,
        }
    }

    /// Takes the value of the conversation's window. If that may be any of several, they must agree.
    pub fn or_of_windows(self, mut windows: Vec<String>) -> Self {
        let mut values = windows
            .iter()
            .map(|window| host::variable(window, AGENT_VARIABLE));
        let first = values.next().flatten();
        let agreed = values.all(|value| value == first).then_some(first);
        // Windows that agree are as good as each other, and each of the others is left for its own conversation.
        if agreed.is_some() {
            windows.truncate(1);
        }
        Self {
            own: self.own.or(agreed.flatten()),
            windows,
            ..self
        }
    }
}

/// Whether `value` has come down to `host` from a shared process. One that differs was set on the way.
fn is_inherited(value: &str, host: &str) -> bool {
    host::lineage(host).iter().any(|process| {
        let words = host::arguments(process);
        ALL.iter()
            .any(|runtime| runtime.has_shared_environment(&words))
            && host::variable(process, AGENT_VARIABLE).as_deref() == Some(value)
    })
}

/// The windows of `runtime` in `cwd` that no live conversation accounts for, other than `id`.
pub fn free_windows(
    mailbox: &Mailbox,
    runtime: &dyn Runtime,
    host: &str,
    id: &str,
    cwd: &Path,
) -> Result<Vec<String>> {
    let mut windows = runtime.windows(host, cwd);
    if !windows.is_empty() {
        let here = mailbox.conversations_at(&work_tree(cwd).to_string_lossy(), runtime.name())?;
        for other in here.iter().filter(|other| other.id != id) {
            windows.retain(|window| *window != other.host && !other.windows.contains(window));
        }
    }
    Ok(windows)
}

/// The address of a command that is given none. A model's shell inherits `AGENT_MAIL_AGENT` from whoever started its
/// runtime, and must not speak as the person, or as another window, by leaving its own address out.
pub fn command_default() -> Result<Option<String>> {
    let Some(value) = default_agent() else {
        return Ok(None);
    };
    if !is_models_shell() {
        return Ok(Some(value));
    } else if is_person(&value) {
        return Err(RuntimeError::InheritedPerson { person: value }.into());
    }
    for runtime in ALL {
        if let Some(conversation) = conversation_of_shell(runtime)?
            && conversation.inherited_address.as_ref() == Some(&value)
        {
            return Ok(Some(conversation.agent));
        }
    }
    if is_inherited(&value, host::own()) {
        return Err(RuntimeError::InheritedAddress { address: value }.into());
    }
    Ok(Some(value))
}

/// The conversation of `runtime` whose shell has run this process, if it is recorded.
fn conversation_of_shell(runtime: &dyn Runtime) -> Result<Option<Conversation>> {
    let Some(id) = runtime.shell_session() else {
        return Ok(None);
    };
    let mailbox = unopened_mailbox()?;
    if !mailbox.path().exists() {
        return Ok(None);
    }
    mailbox.conversation_for(&id, &identity::host(runtime))
}
