//! Installing agent-mail into runtimes' settings, and taking it out again.

mod audit;
mod change;
mod choices;
mod command_line;
mod commit;
mod document;
mod error;
mod files;
pub(super) mod hooks;
mod hooks_off;
mod in_use;
mod installed;
mod json;
mod links;
mod other_programs;
mod plan;
mod record;
mod sandbox;
mod scopes;
mod settings_file;
#[cfg(test)]
mod tests;
mod toml;
mod undo;
mod workers;

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

pub use self::{
    audit::{LINK_CHECK, audit},
    choices::Flags,
    workers::{MAX_CAP, worker_cap},
};
pub(super) use self::{
    change::Edit,
    document::{key_path, read_settings},
    hooks_off::{HooksOff, SettingsLayers, current_work_tree, system_folder},
    links::resolve,
    plan::{Plan, WAITER_SECONDS},
};
use self::{
    choices::{Choices, needs_wake_flag},
    error::SetupError,
    files::Files,
};
use super::{ALL, Runtime, identity::work_tree};
use crate::{
    mail::error::Result,
    mailbox::location::Location,
    platform::user_folders,
    process::{
        invocation::{self, find_program, path_word},
        output::without_empty,
        unopened_mailbox_at,
    },
};

#[derive(Clone)]
pub struct Setup {
    pub(super) home: PathBuf,
    /// The repository whose settings to change, rather than the user's.
    pub(super) project: Option<PathBuf>,
    pub(super) choices: Choices,
    /// Our own folder, which holds the executable, the record of what was added, and the workers.
    pub data: PathBuf,
    pub executable: PathBuf,
    default_mailbox: PathBuf,
}

impl Setup {
    pub fn new(in_project: bool) -> Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        let home = home.ok_or(SetupError::NoHomeFolder)?;
        let data = user_folders::data(&home).join("agent-mail");
        Ok(Self {
            project: in_project.then(|| work_tree(".".as_ref())),
            executable: data
                .join("bin")
                .join(format!("agent-mail{}", env::consts::EXE_SUFFIX)),
            default_mailbox: Location::usual(None)?.path,
            choices: Choices::default(),
            home,
            data,
        })
    }

    fn with(&self, choices: Choices) -> Self {
        Self {
            choices,
            ..self.clone()
        }
    }

    pub fn detect(&self) -> Value {
        let is_present = |runtime: &&dyn Runtime| {
            runtime.user_folder(self).is_dir() || find_program(runtime.name()).is_some()
        };
        let found: Vec<_> = ALL
            .into_iter()
            .filter(is_present)
            .map(Runtime::name)
            .collect();
        let command = invocation::unless_on_path().unwrap_or("agent-mail".into());
        let next = (!found.is_empty()).then(|| format!("{command} setup {}", found.join(" ")));
        json!({ "detected": found, "warnings": self.path_warning().as_slice(), "next": next.as_slice() })
    }

    /// Works out every change in memory first, so that a file that is refused leaves all as they were.
    pub fn install(
        &self,
        runtimes: &[&dyn Runtime],
        flags: &Flags,
        dry_run: bool,
    ) -> Result<Value> {
        if flags.wakes == Some(true) && !runtimes.iter().copied().any(needs_wake_flag) {
            let supported = ALL
                .into_iter()
                .filter(|runtime| needs_wake_flag(*runtime))
                .map(Runtime::name)
                .collect();
            return Err(SetupError::WakeNotNeeded { supported }.into());
        }
        let mut files = Files::load(self)?;
        let mut reports = Vec::new();
        let mut warnings = Vec::new();
        let mut chosen = Vec::new();
        // Every choice is made before the record changes, since it tells which folders have been open.
        for &runtime in runtimes {
            if let Some(refusal) =
                self.drop_users_files(runtime.name(), &mut self.plan(runtime).changes)
            {
                return Err(refusal);
            }
            let setup = self.chosen(runtime, flags, &files.record)?;
            warnings.extend(setup.check_other_scope(runtime, &files.record)?);
            chosen.push((runtime, setup));
        }
        for (runtime, setup) in &chosen {
            let name = runtime.name();
            let plan = setup.plan(*runtime);
            let report = json!({
                "runtime": name,
                "choices": setup.shown_choices(*runtime),
                "changed": files.apply(name, &plan.changes, false)?,
                "todo": plan.todo,
                "notes": plan.notes,
            });
            reports.push(without_empty(report, &["notes"]));
            warnings.extend(
                plan.hooks_off
                    .iter()
                    .map(|off| format!("{} {}", off.problem(name), off.fix)),
            );
            warnings.extend(plan.warnings);
            warnings.extend(
                plan.withheld
                    .iter()
                    .filter_map(|grant| files.leftover_grant_warning(name, grant)),
            );
        }
        let prepared = files.prepare(false)?;
        if !dry_run {
            // A large mailbox would take longer to upgrade than a hook is allowed.
            for path in BTreeSet::from_iter(chosen.iter().map(|(_, setup)| setup.mailbox())) {
                let mailbox =
                    unopened_mailbox_at(Location::usual(Some(path.into()))?.refusing_link());
                mailbox.open()?;
                mailbox.make_private()?;
            }
            prepared.commit()?;
        }
        warnings.extend(self.path_warning());
        Ok(self.answer(dry_run, &reports, &warnings))
    }

    /// Takes agent-mail out of the settings. This never opens the mailbox, so it works even if that is damaged or gone.
    pub fn remove(&self, runtimes: &[&dyn Runtime], dry_run: bool) -> Result<Value> {
        let mut files = Files::load(self)?;
        let mut reports = Vec::new();
        for runtime in runtimes {
            let name = runtime.name();
            let mut changes = self.plan(*runtime).changes;
            if let Some(refusal) = self.drop_users_files(name, &mut changes) {
                // The record may list files from a run that was not refused, and those can still be taken out.
                let is_planned = |file: &PathBuf| changes.iter().any(|change| change.file == *file);
                if !files.record.files_of(name).any(is_planned) {
                    return Err(refusal);
                }
            }
            reports
                .push(json!({ "runtime": name, "changed": files.apply(name, &changes, true)?, "todo": [] }));
        }
        let prepared = files.prepare(true)?;
        if !dry_run {
            prepared.commit()?;
        }
        Ok(self.answer(dry_run, &reports, &[]))
    }

    fn answer(&self, dry_run: bool, reports: &[Value], warnings: &[String]) -> Value {
        let executable = self.executable.to_string_lossy();
        let answer = json!({ "dry_run": dry_run, "executable": executable, "runtimes": reports, "warnings": warnings });
        without_empty(answer, &["dry_run", "warnings"])
    }

    fn record_file(&self) -> PathBuf {
        self.data.join("setup.json")
    }

    fn mailbox(&self) -> &Path {
        self.choices
            .mailbox
            .as_ref()
            .unwrap_or(&self.default_mailbox)
    }

    /// The command that sets `runtime` up in this scope.
    fn command(&self, runtime: &dyn Runtime) -> String {
        let program = invocation::unless_on_path().unwrap_or("agent-mail".into());
        format!(
            "{program} setup {}{}",
            runtime.name(),
            if self.project.is_some() {
                " --project"
            } else {
                ""
            }
        )
    }

    fn path_warning(&self) -> Option<String> {
        let ours = path_word(&self.executable);
        let Some(found) = invocation::on_path() else {
            return Some(format!(
                "agent-mail is not on PATH, so hooks tell agents to run {ours}."
            ));
        };
        let is_copy = dunce::canonicalize(&found)
            .is_ok_and(|found| Some(found) == dunce::canonicalize(&self.executable).ok());
        invocation::unless_on_path().filter(|_| !is_copy)?;
        let what = invocation::guess_at(&found);
        Some(format!(
            "agent-mail on PATH is {what} ({}), so hooks tell agents to run {ours}.",
            found.display()
        ))
    }
}
