//! The choices of a set-up: its address, its mailbox, allowed tools, waking and workers. Each stays until a flag changes it.
//!
//! The earlier choices are read from the runtime's settings, and not from the record. So they are the ones
//! that are in force, whichever release wrote them and however the user has edited them since.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{
    Setup,
    change::servers,
    command_line::ParsedCommand,
    document::{self, read_settings},
    error::SetupError,
    hooks,
    links::resolve,
    record::Record,
    workers::worker_cap,
};
use crate::{
    mail::{address::Address, error::Result},
    mailbox::location::{self, Location},
    process::invocation::path_word,
    runtimes::{ALL, Runtime, plugin},
};

/// What the flags of one run change. None leaves a choice as it is.
#[derive(Default)]
pub struct Flags {
    /// `Some(None)` goes back to automatic names.
    pub agent: Option<Option<String>>,
    pub mailbox: Option<PathBuf>,
    pub allows_tools: Option<bool>,
    pub wakes: Option<bool>,
    pub workers: Option<usize>,
}

#[derive(Clone)]
pub struct Choices {
    pub agent: Option<String>,
    /// The mailbox that the settings name. With none, the runtime uses the default one.
    pub mailbox: Option<PathBuf>,
    /// Our MCP tools are to run without a permission prompt.
    pub allows_tools: bool,
    /// Turn on the ways of waking that are experimental.
    pub wakes: bool,
    /// The cap on the workers that agents start. With 0 they have no `mail_spawn`.
    pub workers: usize,
}

impl Default for Choices {
    fn default() -> Self {
        Self {
            agent: None,
            mailbox: None,
            allows_tools: true,
            wakes: false,
            workers: 0,
        }
    }
}

pub fn needs_wake_flag(runtime: &dyn Runtime) -> bool {
    runtime.waker().is_some_and(|waker| waker.is_opt_in())
}

/// One of our hooks, scripts or servers, as the settings have it.
struct Entry {
    call: ParsedCommand,
    mailbox: Option<PathBuf>,
}

impl Setup {
    /// This set-up with the choices that `runtime` is to have after the run.
    pub(super) fn chosen(
        &self,
        runtime: &dyn Runtime,
        flags: &Flags,
        record: &Record,
    ) -> Result<Self> {
        let earlier = self.as_installed(runtime, record);
        let mailbox = self.chosen_mailbox(runtime, flags, earlier.as_ref(), record)?;
        let kept = earlier.map(|earlier| earlier.choices).unwrap_or_default();
        let agent = flags.agent.clone().unwrap_or(kept.agent);
        if let Some(Err(error)) = agent
            .as_deref()
            .map(|agent| Address::parse(agent)?.check_for_conversation())
        {
            return Err(error.noting(format!(
                "It came from the settings of {}. Run setup with another --agent, or with --no-agent.",
                runtime.name()
            )));
        }
        Ok(self.with(Choices {
            agent,
            mailbox,
            allows_tools: flags.allows_tools.unwrap_or(kept.allows_tools),
            wakes: needs_wake_flag(runtime) && flags.wakes.unwrap_or(kept.wakes),
            workers: flags.workers.unwrap_or(kept.workers),
        }))
    }

    /// The variable chooses the mailbox only at first, since a later shell may have it for any reason.
    fn chosen_mailbox(
        &self,
        runtime: &dyn Runtime,
        flags: &Flags,
        earlier: Option<&Self>,
        record: &Record,
    ) -> Result<Option<PathBuf>> {
        let variable = env::var_os(location::VARIABLE).filter(|path| !path.is_empty());
        let variable = variable
            .map(|path| Location::usual(Some(path)))
            .transpose()?
            .map(|location| location.path);
        let team = self.team_mailbox(record);
        let named = match (&flags.mailbox, earlier) {
            (Some(flag), _) => Some(flag).filter(|flag| **flag != self.default_mailbox),
            (None, Some(earlier)) => earlier.choices.mailbox.as_ref(),
            (None, None) => variable.as_ref().or(team.as_ref()),
        };
        let path = named.unwrap_or(&self.default_mailbox);
        let rerun = self.command(runtime);
        let real = self.real_mailbox(runtime, path, record)?;
        if flags.mailbox.is_none() && earlier.is_some() {
            let is_foreign =
                self.project.is_some() && named.is_some() && !self.is_recorded(runtime, record);
            match variable.as_deref().map(resolve) {
                Some(other) if other != real => {
                    let kept = path_word(path);
                    let other = path_word(&other);
                    return Err(SetupError::OtherMailbox {
                        runtime: runtime.name(),
                        rerun,
                        kept,
                        other,
                    }
                    .into());
                }
                // Anyone may have written a repository's settings, and setup creates the mailbox that it is given.
                None if is_foreign => {
                    let named = path_word(path);
                    let default = path_word(&self.default_mailbox);
                    return Err(SetupError::UnconfirmedMailbox {
                        rerun,
                        named,
                        default,
                    }
                    .into());
                }
                _ => {}
            }
        }
        // Hooks and servers do not follow a link at the mailbox's own name.
        Ok((named.is_some() || path.is_symlink()).then_some(real))
    }

    /// The mailbox that the user's settings name for every runtime that is set up. A new one would be alone in any other.
    fn team_mailbox(&self, record: &Record) -> Option<PathBuf> {
        let set_ups = ALL
            .into_iter()
            .filter_map(|runtime| self.in_scope(None).as_installed(runtime, record));
        let mut mailboxes = BTreeSet::from_iter(set_ups.map(|setup| setup.choices.mailbox));
        mailboxes
            .pop_first()
            .filter(|_| mailboxes.is_empty())
            .flatten()
    }

    fn is_recorded(&self, runtime: &dyn Runtime, record: &Record) -> bool {
        self.plan(runtime)
            .changes
            .iter()
            .any(|change| record.is_owner(runtime.name(), &change.file))
    }

    /// This set-up with the choices that the settings of `runtime` hold now, or None if setup has not been there.
    pub(super) fn as_installed(&self, runtime: &dyn Runtime, record: &Record) -> Option<Self> {
        let plan = self.with(Choices::default()).plan(runtime);
        let files: BTreeSet<_> = plan.changes.iter().map(|change| &change.file).collect();
        let mut entries = Vec::new();
        for file in files {
            // An entry that the user wrote before the first set-up is displaced, and chooses nothing.
            let is_recorded = record.is_owner(runtime.name(), file);
            let runs_copy = |entry: &Entry| {
                entry
                    .call
                    .program
                    .as_ref()
                    .is_some_and(|program| self.is_copy(program))
            };
            entries.extend(
                self.entries_in(file, runtime)
                    .into_iter()
                    .filter(|entry| is_recorded || runs_copy(entry)),
            );
        }
        (!entries.is_empty()).then(|| {
            self.with(Choices {
                agent: entries
                    .iter()
                    .find_map(|entry| entry.call.value_of("--agent"))
                    .map(Into::into),
                mailbox: entries
                    .iter()
                    .find_map(|entry| entry.mailbox.clone().filter(|path| path.is_absolute())),
                allows_tools: plan.permission().is_none_or(|change| {
                    read_settings(&change.file).is_some_and(|document| {
                        self.has_grant(&*document, runtime.name(), change)
                            || (plan.records_refusal && document.get(&change.path).is_none())
                    })
                }),
                wakes: entries.iter().any(|entry| entry.call.has("--wake")),
                workers: match self.project {
                    None => worker_cap(runtime),
                    Some(_) => 0,
                },
            })
        })
    }

    fn entries_in(&self, file: &Path, runtime: &dyn Runtime) -> Vec<Entry> {
        let from_hook = |hook: &Value| {
            let call = self.hook_call(hook, runtime.name())?;
            Some(Entry {
                mailbox: call.value_of("--db").map(Into::into),
                call,
            })
        };
        let from_server = |server: &Value| {
            let variable = ["env", "environment"]
                .iter()
                .find_map(|key| server[key][location::VARIABLE].as_str());
            let mailbox =
                variable.map(|value| self.expand_home(&runtime.unescaped_variable(value)));
            Some(Entry {
                call: self.server_call(server)?,
                mailbox,
            })
        };
        if !document::is_settings(file) {
            let command = document::read(file)
                .ok()
                .flatten()
                .and_then(|script| plugin::command_in(&script));
            return Vec::from_iter(
                command.and_then(|words| from_hook(&json!({ "command": words }))),
            );
        }
        let Some(document) = read_settings(file) else {
            return Vec::new();
        };
        let hooks = hooks::all(&*document);
        let servers = servers(&*document);
        hooks
            .iter()
            .filter_map(from_hook)
            .chain(servers.iter().filter_map(|(_, server)| from_server(server)))
            .collect()
    }

    /// The choices for the answer, without those that mean nothing to `runtime`.
    pub(super) fn shown_choices(&self, runtime: &dyn Runtime) -> Value {
        let mut shown =
            json!({ "agent": self.choices.agent, "mailbox": self.mailbox().to_string_lossy() });
        if self
            .with(Choices::default())
            .plan(runtime)
            .permission()
            .is_some()
        {
            shown["allow_tools"] = self.choices.allows_tools.into();
        }
        if needs_wake_flag(runtime) {
            shown["wake"] = self.choices.wakes.into();
        }
        if self.choices.workers > 0 {
            shown["workers"] = self.choices.workers.into();
        }
        shown
    }
}
