//! Opening the mailbox's folder to the runtimes' sandboxes, without giving them anything else.

use std::{
    ffi::OsStr,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{
    Setup,
    change::{Change, Edit},
    error::SetupError,
    links::{links_on_the_way, resolve},
    plan::Plan,
    record::Record,
};
use crate::{
    mail::error::Result,
    mailbox::location::WORKING_FILE_SUFFIXES,
    process::invocation::path_word,
    runtimes::{ALL, Runtime},
};

/// The dashboard keeps unsent mail beside the mailbox, in files whose names begin so.
const DRAFT: &str = "agent-mail-draft-";

fn is_part_of(mailbox: &Path, name: &OsStr) -> bool {
    let own = mailbox.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_string_lossy();
    // A waiting process makes its pipe beside the mailbox, and at once moves it into the `-wake` folder.
    let is_ours = |suffix: &str| {
        suffix.is_empty() || WORKING_FILE_SUFFIXES.contains(&suffix) || suffix.starts_with("-wake.")
    };
    name.strip_prefix(&*own).is_some_and(is_ours) || name.starts_with(DRAFT)
}

impl Plan {
    /// Puts the mailbox's folder in the sandbox's list of writable folders at `path`, if it holds nothing else.
    pub fn open_to_sandbox(
        &mut self,
        setup: &Setup,
        runtime: &dyn Runtime,
        file: &Path,
        path: &[&str],
    ) {
        let folder = setup.mailbox_folder();
        let problem = setup.why_not_to_open();
        let entry = || Some(folder.to_string_lossy().into());
        self.edit(
            file,
            path,
            Edit::Entry(entry().filter(|_| problem.is_none())),
        );
        self.withheld.extend(
            problem
                .is_some()
                .then(|| Change::new(file, path, Edit::Entry(entry()))),
        );
        match problem {
            None => self.notes.push(format!(
                "Sandboxed commands may write {}, which holds nothing but the mailbox ({}).",
                folder.display(),
                path.join(".")
            )),
            Some(problem) => self.warnings.push(format!(
                "{} was not opened to the sandbox of {}, because {problem}. The mail tools work, but sandboxed \
                 commands cannot use the mailbox. {}",
                folder.display(),
                runtime.name(),
                setup.how_to_open(runtime)
            )),
        }
    }
}

impl Setup {
    /// The mailbox's folder with its links followed, because a sandbox checks the real path of what is written.
    pub(super) fn mailbox_folder(&self) -> PathBuf {
        resolve(self.mailbox().parent().unwrap_or(self.mailbox()))
    }

    /// What else the mailbox's folder holds, or will hold once the runtimes are set up.
    pub(super) fn why_not_to_open(&self) -> Option<String> {
        let folder = self.mailbox_folder();
        let names = match fs::read_dir(&folder) {
            Ok(entries) => entries.flatten().map(|entry| entry.file_name()).collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => return Some(format!("it cannot be listed ({error})")),
        };
        if let Some(other) = names
            .iter()
            .filter(|name| !is_part_of(self.mailbox(), name))
            .min()
        {
            return Some(format!("it also holds {}", folder.join(other).display()));
        }
        // A sandboxed agent that could write our executable, or a runtime's settings, could escape its sandbox.
        let settings = ALL
            .into_iter()
            .flat_map(|runtime| [runtime.user_folder(self), self.settings_folder(runtime)]);
        let mut ours = settings.chain([self.executable.clone(), self.shared_skills_folder()]);
        ours.find(|path| resolve(path).starts_with(&folder))
            .map(|path| format!("it is to hold {}", path.display()))
    }

    fn how_to_open(&self, runtime: &dyn Runtime) -> String {
        let name = self.mailbox().file_name().unwrap_or_default().display();
        let rerun = self.command(runtime);
        format!(
            "Close the runtimes, move {name} and {name}-* to a folder of their own, and run: {rerun} --db \
             FOLDER/{name}. Or, once the mailbox is alone where it is, run: {rerun}"
        )
    }

    /// `path` with its links followed. A link is refused if a sandboxed command may have made it: it is in a
    /// folder that was opened to one, or it has taken the place of a mailbox that is in use.
    pub(super) fn real_mailbox(
        &self,
        runtime: &dyn Runtime,
        path: &Path,
        record: &Record,
    ) -> Result<PathBuf> {
        let is_in_use = |link: &Path| {
            let scopes = [self.in_scope(None), self.clone()];
            let mut set_ups = scopes
                .iter()
                .flat_map(|scope| ALL.map(|runtime| scope.as_installed(runtime, record)))
                .flatten();
            set_ups.any(|setup| {
                link.parent() == Some(&setup.mailbox_folder())
                    && link.file_name() == setup.mailbox().file_name()
            })
        };
        let is_suspect = |link: &PathBuf| {
            record
                .opened_folders()
                .any(|folder| link.starts_with(folder))
                || is_in_use(link)
        };
        let real = resolve(path);
        let Some(link) = links_on_the_way(path).into_iter().find(is_suspect) else {
            return Ok(real);
        };
        Err(SetupError::SuspectLink {
            link,
            real: path_word(&real),
            rerun: self.command(runtime),
        }
        .into())
    }
}
