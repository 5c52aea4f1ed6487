//! Keeping a repository's set-up and the user's own from spoiling each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    Setup,
    change::Change,
    choices::Choices,
    error::{SetupError, SharedSettings},
    links::resolve,
    record::Record,
};
use crate::{
    mail::error::{Error, Result},
    platform::repository::Checkout,
    runtimes::{ALL, Runtime},
};

impl Setup {
    /// The set-up of the repository at `project`, or the user's, with no choices made.
    pub(super) fn in_scope(&self, project: Option<PathBuf>) -> Self {
        Self {
            project,
            ..self.with(Choices::default())
        }
    }

    /// Drops a project's changes to files that are the user's own, and gives the refusal if there were any.
    pub(super) fn drop_users_files(
        &self,
        runtime: &str,
        changes: &mut Vec<Change>,
    ) -> Option<Error> {
        let top = self.project.as_ref()?;
        let user = self.in_scope(None);
        let users_changes = ALL
            .into_iter()
            .flat_map(|runtime| user.plan(runtime).changes);
        let users: BTreeMap<_, _> = users_changes
            .map(|change| (resolve(&change.file), change.file))
            .collect();
        let shared: Vec<_> = changes
            .extract_if(.., |change| users.contains_key(&resolve(&change.file)))
            .collect();
        let Change { file, .. } = shared.first()?;
        let cause = match (
            resolve(top) == resolve(&self.home),
            Checkout::at(top).is_some(),
        ) {
            (true, true) => SharedSettings::HomeIsRepository(top.clone()),
            (true, false) => SharedSettings::InHomeFolder(top.clone()),
            (false, _) => SharedSettings::Linked {
                project: file.clone(),
                user: users[&resolve(file)].clone(),
            },
        };
        Some(
            SetupError::ProjectSharesUserSettings {
                runtime: runtime.into(),
                cause,
            }
            .into(),
        )
    }

    /// A runtime runs the user's hooks and the repository's. If those differ, one conversation has two
    /// addresses or two mailboxes. So a run that would make them differ is refused. If they differ already,
    /// an upgrade must still go through, and this gives a warning.
    pub(super) fn check_other_scope(
        &self,
        runtime: &dyn Runtime,
        record: &Record,
    ) -> Result<Option<String>> {
        let others = self.other_scopes(runtime, record).into_iter();
        let mut others =
            others.filter_map(|scope| self.in_scope(scope).as_installed(runtime, record));
        let Some((other, what)) =
            others.find_map(|other| self.difference(&other).map(|what| (other, what)))
        else {
            return Ok(None);
        };
        let (place, go) = match &other.project {
            Some(top) => (format!("for {}", top.display()), " in that repository"),
            None => ("in your own settings".into(), ""),
        };
        let conflict = format!(
            "{} is also set up {place}, with another {what}, and it runs the hooks of both. Give both the same, \
             or take that one out by running{go}: {} --remove",
            runtime.name(),
            other.command(runtime)
        );
        match self
            .as_installed(runtime, record)
            .is_some_and(|earlier| earlier.difference(&other).is_some())
        {
            true => Ok(Some(conflict)),
            false => Err(SetupError::ScopesDiffer(conflict).into()),
        }
    }

    /// The scopes whose hooks run together with this one's.
    fn other_scopes(&self, runtime: &dyn Runtime, record: &Record) -> BTreeSet<Option<PathBuf>> {
        if self.project.is_some() {
            return [None].into();
        }
        // Each repository has its skill at TOP/FOLDER/skills/agent-mail/SKILL.md.
        let skills = record
            .files_of(runtime.name())
            .filter(|file| file.ends_with("SKILL.md"));
        let tops = skills.map(|skill| skill.ancestors().nth(4).map(PathBuf::from));
        let is_repository = |top: &Option<PathBuf>| {
            let scope = self.in_scope(top.clone());
            top.is_some()
                && scope
                    .drop_users_files(runtime.name(), &mut scope.plan(runtime).changes)
                    .is_none()
        };
        tops.filter(|top| top.as_deref().map(resolve) != Some(resolve(&self.home)))
            .filter(is_repository)
            .collect()
    }

    /// The first choice for which the hooks of the two would act differently.
    fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (
                self.choices.agent != other.choices.agent,
                "address (--agent)",
            ),
            (
                resolve(self.mailbox()) != resolve(other.mailbox()),
                "mailbox (--db)",
            ),
            (
                self.choices.wakes != other.choices.wakes,
                "choice of --wake",
            ),
        ];
        differences
            .into_iter()
            .find_map(|(differs, what)| differs.then_some(what))
    }
}
