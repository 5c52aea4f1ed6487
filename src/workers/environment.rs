//! The variables and programs that a worker starts with.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    caller::Caller,
    error::WorkerError,
    record::{MARK_VARIABLE, Worker},
};
use crate::{
    mail::error::Result,
    mailbox::location::{self, Location},
    platform::{git::REPOSITORY_VARIABLES, host},
    process::{AGENT_VARIABLE, invocation::find_programs},
    runtimes::{ALL, identity::enclosing_process},
};

/// Ours, and those that describe the caller's terminal. A last `*` stands for any ending.
const CALLERS_OWN: [&str; 7] = [
    "AGENT_MAIL_*",
    "TMUX",
    "TMUX_PANE",
    "PWD",
    "OLDPWD",
    "COLUMNS",
    "LINES",
];

fn is_inherited(name: &str) -> bool {
    let of_runtimes = ALL.into_iter().flat_map(|runtime| {
        let others = runtime.conversation_variables().iter().copied();
        others.chain([runtime.shell_variable()])
    });
    let mut withheld = of_runtimes.chain(CALLERS_OWN).chain(REPOSITORY_VARIABLES);
    !withheld.any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    })
}

/// What the worker would have if the person had started it from the terminal where they started the caller.
pub fn variables_for(worker: &Worker, caller: &Caller) -> BTreeMap<OsString, OsString> {
    // A runtime may give its MCP servers only a few variables, and so not the key that the worker's runtime needs.
    let outer = match caller {
        Caller::Agent { runtime, .. } => enclosing_process(*runtime),
        Caller::Person => None,
    };
    let outer = outer.iter().flat_map(|process| host::variables(process));
    let mut variables: BTreeMap<OsString, OsString> = outer
        .map(|(name, value)| (name.into(), value.into()))
        .chain(env::vars_os())
        .filter(|(name, _)| is_inherited(&name.to_string_lossy()))
        .collect();
    // A relative folder would lead to a program that an agent has put in the worktree.
    variables.entry("PATH".into()).and_modify(|path| {
        let absolute = env::split_paths(path).filter(|folder| folder.is_absolute());
        *path = env::join_paths(absolute).unwrap_or_default();
    });
    variables.insert(AGENT_VARIABLE.into(), (&worker.agent).into());
    variables.insert(MARK_VARIABLE.into(), (&worker.mark).into());
    if !Location::usual(None).is_ok_and(|default| default.path == worker.mailbox) {
        variables.insert(location::VARIABLE.into(), (&worker.mailbox).into());
    }
    variables
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    find_programs(name).find(|program| Path::is_absolute(program))
}

/// One of the two outside programs that workers need.
pub fn needed_program(name: &'static str) -> Result<PathBuf> {
    if cfg!(windows) {
        return Err(WorkerError::NoTmuxOnWindows.into());
    }
    find_program(name).ok_or_else(|| WorkerError::NoProgram(name).into())
}
