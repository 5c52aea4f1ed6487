//! Installing agent-mail into runtimes' settings, and taking it out again.

mod audit;
mod change;
mod files;
mod json;
mod plans;
mod toml;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

pub use self::audit::audit;
use self::files::Files;
use super::{Runtime, identity::work_tree};
use crate::{
    cli::{
        invocation::{self, find_program, path_word},
        unopened_mailbox,
    },
    mail::{
        error::{Error, Result},
        refs::real,
    },
    mailbox::{Mailbox, location},
};

pub struct Setup {
    home: PathBuf,
    /// The repository whose settings to change, rather than the user's.
    project: Option<PathBuf>,
    agent: Option<String>,
    /// Our own folder, which holds the executable and the record of what was added.
    data: PathBuf,
    executable: PathBuf,
    mailbox: Mailbox,
    /// The mailbox is not the default one, so the settings must name it.
    pins_mailbox: bool,
}

/// The folder that `variable` names, or else `default`.
pub fn folder(variable: &str, default: PathBuf) -> PathBuf {
    env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute()).unwrap_or(default)
}

impl Setup {
    pub fn new(in_project: bool, agent: Option<String>) -> Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        let home = home.ok_or(Error::Invalid("There is no home folder. Set HOME.".into()))?;
        let data = match cfg!(windows) {
            true => folder("LOCALAPPDATA", home.join("AppData/Local")),
            false => folder("XDG_DATA_HOME", home.join(".local/share")),
        }
        .join("agent-mail");
        Ok(Self {
            project: in_project.then(|| work_tree(".".as_ref())),
            executable: data.join("bin").join(format!("agent-mail{}", env::consts::EXE_SUFFIX)),
            mailbox: unopened_mailbox()?,
            pins_mailbox: env::var_os(location::VARIABLE).is_some_and(|path| !path.is_empty()),
            home,
            agent,
            data,
        })
    }

    pub fn detect(&self) -> Value {
        let is_present =
            |runtime: &Runtime| self.user_folder(*runtime).is_dir() || find_program(runtime.name()).is_some();
        let found: Vec<_> = Runtime::ALL.into_iter().filter(is_present).map(Runtime::name).collect();
        let command = invocation::unless_on_path().unwrap_or("agent-mail".into());
        let next = (!found.is_empty()).then(|| format!("{command} setup {}", found.join(" ")));
        json!({ "detected": found, "warnings": self.path_warning().as_slice(), "next": next.as_slice() })
    }

    /// Works out every change in memory first, so that a file that is refused leaves all as they were.
    pub fn run(&self, runtimes: &[Runtime], remove: bool, dry_run: bool) -> Result<Value> {
        let mut files = Files::load(self.record_file())?;
        let mut reports = Vec::new();
        for runtime in runtimes {
            let plan = self.plan(*runtime);
            let changed = files.apply(runtime.name(), &plan.changes, &self.executable, remove)?;
            let todo = if remove { Vec::new() } else { plan.todo };
            reports.push(json!({ "runtime": runtime.name(), "changed": changed, "todo": todo }));
        }
        if !dry_run {
            if !remove {
                // A large mailbox would take longer to upgrade than a hook is allowed.
                self.mailbox.open()?;
                self.copy_executable(&mut files)?;
            }
            files.save(&self.executable)?;
        }
        let warnings =
            [self.path_warning(), self.sandbox_warning()].into_iter().flatten().filter(|_| !remove);
        Ok(json!({
            "dry_run": dry_run,
            "executable": self.executable.to_string_lossy(),
            "runtimes": reports,
            "warnings": warnings.collect::<Vec<_>>(),
        }))
    }

    /// Settings must outlive the copy that is running, which may be in npx's cache.
    fn copy_executable(&self, files: &mut Files) -> Result<()> {
        let this = env::current_exe().and_then(fs::read);
        let this =
            this.map_err(|error| Error::Invalid(format!("Cannot read this program's own file: {error}.")))?;
        if fs::read(&self.executable).is_ok_and(|copy| copy == this) {
            return Ok(());
        }
        files.write(&self.executable, &this, 0o755)
    }

    fn record_file(&self) -> PathBuf {
        self.data.join("setup.json")
    }

    fn mailbox_folder(&self) -> &Path {
        self.mailbox.path().parent().unwrap_or(self.mailbox.path())
    }

    /// A sandboxed agent that could write our executable or a runtime's settings would be free.
    fn sandbox_warning(&self) -> Option<String> {
        let folder = real(self.mailbox_folder());
        let settings = Runtime::ALL.map(|runtime| self.user_folder(runtime));
        let exposed = [&self.home, &self.executable]
            .into_iter()
            .chain(&settings)
            .find(|it| real(it).starts_with(&folder))?;
        Some(format!(
            "Sandboxes were not given {}, because it also holds {}. Sandboxed shells cannot use this mailbox until \
             {} names a file in a folder of its own.",
            folder.display(),
            exposed.display(),
            location::VARIABLE
        ))
    }

    fn path_warning(&self) -> Option<String> {
        let ours = path_word(&self.executable);
        let Some(found) = invocation::on_path() else {
            return Some(format!("agent-mail is not on PATH, so hooks tell agents to run {ours}."));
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
