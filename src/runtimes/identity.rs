//! Which agent a conversation is. Hooks and the MCP server both ask here.

use std::path::{Path, PathBuf};

use super::{
    ALL, Runtime, Waker, command_line::is_command_of, project::project, variable::Variable,
};
use crate::{
    mail::{
        address::{MAX_ADDRESS, check_address, is_reserved},
        conversation::{Conversation, Naming},
        error::Result,
    },
    mailbox::{Mailbox, team::caller::Origin},
    platform::{host, paths::real_path, repository::Checkout},
    process::signals::LAUNCHER_VARIABLE,
};

/// Room for the number of a second conversation's name, such as `-2`.
const MAX_SUFFIX: usize = 6;

/// What a hook or the MCP server knows of a conversation's address.
pub struct IdentitySources<'a> {
    /// The conversation's record, unless the conversation is starting afresh.
    pub stored: Option<Conversation>,
    /// The value of `--agent`.
    pub flag: Option<&'a str>,
    pub variable: Variable,
    pub runtime: &'a str,
    pub cwd: &'a Path,
    pub is_starting: bool,
}

pub struct Identity {
    /// While this has a `naming`, its `agent` is only a suggestion, and the mailbox chooses the address.
    pub conversation: Conversation,
    /// Nobody chose the address for this conversation.
    pub is_default: bool,
}

/// Works out a conversation's address. The first of these counts: the name bound by `join`; `--agent`;
/// its own `AGENT_MAIL_AGENT`; the name that the conversation began with, which a `cd` must not change; and one that the
/// mailbox chooses. That starts from `<project>:<runtime>`, to which a relayed mailbox adds `-<machine>` so that
/// two clones do not collide.
pub fn resolve(
    mailbox: &Mailbox,
    IdentitySources {
        stored,
        flag,
        variable,
        runtime,
        cwd,
        is_starting,
    }: IdentitySources,
) -> Result<Identity> {
    let chosen = chosen_address(stored.as_ref(), flag, &variable);
    let mut conversation = Conversation {
        inherited_address: variable.inherited,
        windows: variable.windows,
        joined: stored.as_ref().is_some_and(|stored| stored.joined),
        runtime: runtime.into(),
        ..Conversation::default()
    };
    let is_default = chosen.is_none();
    let known = stored
        .as_ref()
        .filter(|stored| !is_starting && !stored.folder.is_empty());
    (conversation.folder, conversation.cwd) = match known {
        Some(known) => (known.folder.clone(), known.cwd.clone()),
        None => (
            work_tree(cwd).to_string_lossy().into(),
            real_path(cwd).to_string_lossy().into(),
        ),
    };
    let kept = stored.filter(|stored| stored.runtime == runtime);
    conversation.agent = match (chosen, kept) {
        (Some(chosen), _) => chosen,
        (_, Some(kept)) if kept.live && !is_starting => kept.agent,
        (_, kept) => {
            let name = mailbox
                .machine()?
                .map_or(runtime.into(), |machine| format!("{runtime:.20}-{machine}"));
            let default = format!(
                "{:.1$}:{name}",
                project(mailbox, cwd)?,
                MAX_ADDRESS - 1 - MAX_SUFFIX - name.len()
            );
            conversation.naming = Some(Naming {
                default: default.clone(),
                former: kept.map(|kept| kept.agent),
            });
            default
        }
    };
    check_address(&conversation.agent)?;
    Ok(Identity {
        conversation,
        is_default,
    })
}

/// The address that `join`, `--agent` or `AGENT_MAIL_AGENT` gives a conversation, if any does.
pub fn chosen_address(
    stored: Option<&Conversation>,
    flag: Option<&str>,
    variable: &Variable,
) -> Option<String> {
    let joined = stored
        .filter(|stored| stored.joined)
        .map(|stored| stored.agent.clone());
    // A person may keep their own address in AGENT_MAIL_AGENT, and start a runtime from that shell.
    [joined, flag.map(Into::into), variable.own.clone()]
        .into_iter()
        .flatten()
        .find(|name| !is_reserved(name))
}

/// Whether this process was started from the shell that a runtime gives its model.
pub fn is_models_shell() -> bool {
    ALL.iter()
        .any(|runtime| std::env::var_os(runtime.shell_variable()).is_some())
}

/// The nearest ancestor of this process that is `runtime` itself.
pub fn enclosing_process(runtime: &dyn Runtime) -> Option<String> {
    let mut ancestors = host::lineage(host::own()).into_iter().skip(1);
    // An interpreter and its options may come before the program, and any word after it.
    ancestors.find(|process| {
        let mut words = host::arguments(process);
        words.retain(|word| !word.starts_with('-'));
        words.truncate(2);
        is_command_of(runtime, &words)
    })
}

/// A call from the conversation `session` of `runtime`, whose process is `host`.
pub fn origin(runtime: &dyn Runtime, session: Option<String>, host: String) -> Origin {
    Origin {
        session,
        is_one_shot: runtime.is_one_shot(&host),
        may_lack_hooks: runtime.is_recorded_without_hooks(),
        needs_own_waiter: runtime.waker().is_some_and(Waker::is_started_by_model),
        host,
    }
}

/// Where this process comes from, if a model has run it in its shell.
pub fn shell_origin() -> Origin {
    let is_around = |runtime: &&dyn Runtime| std::env::var_os(runtime.shell_variable()).is_some();
    match Vec::from_iter(ALL.into_iter().filter(is_around))[..] {
        [] => Origin::default(),
        [runtime] => origin(runtime, runtime.shell_session(), host(runtime)),
        // One runtime is within another, whose variables it has inherited. Only the process tells them apart.
        ref nested => {
            let host = parent_host();
            let words = host::arguments(&host);
            match nested
                .iter()
                .find(|runtime| is_command_of(**runtime, &words))
            {
                Some(runtime) => origin(*runtime, None, host),
                None => Origin {
                    host,
                    ..Origin::default()
                },
            }
        }
    }
}

fn launcher() -> Option<i32> {
    std::env::var(LAUNCHER_VARIABLE).ok()?.parse().ok()
}

/// The process of `runtime`, for one of its hooks.
pub fn host(runtime: &dyn Runtime) -> String {
    host::find(runtime.pid(), launcher())
}

/// The process that started this one, past any shell.
pub fn parent_host() -> String {
    host::find(None, launcher())
}

/// `text` as half of an address.
pub fn slug(text: &str, fallback: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let slug: String = words.join("-").to_lowercase().chars().take(60).collect();
    if slug.is_empty() {
        fallback.into()
    } else {
        slug
    }
}

/// The top of the working tree that holds `cwd`, or else `cwd`.
pub fn work_tree(cwd: &Path) -> PathBuf {
    Checkout::containing(cwd).top
}
