//! Which agent a conversation is. Hooks and the MCP server both ask here.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    cli::spec::default_agent,
    mail::{
        address::{Address, MAX_ADDRESS},
        error::Result,
        refs::real,
    },
    mailbox::{Mailbox, conversation::Conversation},
};

pub struct Identity {
    pub agent: Address,
    /// Nobody chose it, so another conversation may well have it too.
    pub is_default: bool,
}

/// In order: the name bound by `join`; `--agent`; `AGENT_MAIL_AGENT`; the name that the conversation
/// began with, which a `cd` must not change; and `<repository>:<runtime>`, to which a relayed
/// mailbox adds `-<machine>` so that two clones do not collide.
pub fn resolve(
    mailbox: &Mailbox,
    stored: Option<&Conversation>,
    flag: Option<&str>,
    runtime: &str,
    cwd: &Path,
) -> Result<Identity> {
    let joined = stored.filter(|stored| stored.joined).map(|stored| stored.agent.clone());
    let chosen = joined.or(flag.map(Into::into)).or_else(default_agent);
    let is_default = chosen.is_none();
    let kept = || stored.filter(|stored| stored.runtime == runtime).map(|stored| stored.agent.clone());
    let name = match chosen.or_else(kept) {
        Some(name) => name,
        None => {
            let name =
                mailbox.machine()?.map_or(runtime.into(), |machine| format!("{runtime:.20}-{machine}"));
            format!("{:.1$}:{name}", project(cwd), MAX_ADDRESS - 1 - name.len())
        }
    };
    Ok(Identity { agent: Address::parse(&name)?, is_default })
}

/// `text` as half of an address.
pub fn slug(text: &str, fallback: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").to_lowercase().chars().take(60).collect();
    if slug.is_empty() { fallback.into() } else { slug }
}

/// The top of the working tree that holds `cwd`, or else `cwd`.
pub fn work_tree(cwd: &Path) -> PathBuf {
    let cwd = real(cwd);
    cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&cwd).into()
}

/// Reads git's files rather than running git, which would cost more than all the rest of a hook.
fn project(cwd: &Path) -> String {
    let top = work_tree(cwd);
    let repository = match shared_git_folder(&top) {
        // `app/.git` or `app/.bare`, as against `app.git`.
        Some(git) if git.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) => {
            git.parent().map(Into::into)
        }
        Some(git) if git.extension().is_some_and(|ending| ending == "git") => Some(git.with_extension("")),
        other => other,
    };
    slug(&repository.unwrap_or(top).file_name().unwrap_or_default().to_string_lossy(), "project")
}

/// The main repository's git folder, if `top` is a linked worktree.
fn shared_git_folder(top: &Path) -> Option<PathBuf> {
    let own = top.join(fs::read_to_string(top.join(".git")).ok()?.strip_prefix("gitdir:")?.trim());
    dunce::canonicalize(own.join(fs::read_to_string(own.join("commondir")).ok()?.trim())).ok()
}
