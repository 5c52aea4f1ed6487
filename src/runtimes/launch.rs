//! What a runtime is given in order to start as a worker, and what the built-in profiles have in common.

use std::{
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{
    mail::{
        error::{Error, Result},
        text::visible_line,
    },
    platform::{git_config, working_folder},
    process::invocation::path_word,
};

/// Names a worker's worktree to our hook, which then refuses edits elsewhere.
const WORKTREE_VARIABLE: &str = "AGENT_MAIL_WORKTREE";

/// With one of these, a sandbox takes a path for a pattern.
pub(super) const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', ']'];

/// The git commands that a worker with no sandbox may run. With `--output`, these could write any file.
pub(super) const GIT_READS: [&str; 5] = ["diff", "log", "rev-parse", "show", "status"];
/// `mv` is left out, because it follows a link out of the worktree.
pub(super) const GIT_WRITES: [&str; 5] = ["add", "commit", "merge", "restore", "rm"];

/// One start of a worker. Every path is absolute and has no link in it.
pub struct Launch<'a> {
    /// The worktree, which is the runtime's working folder.
    pub folder: &'a Path,
    /// The worktree's own git folder.
    pub git_folder: &'a Path,
    /// The git folder that all the repository's working trees share.
    pub common_git_folder: &'a Path,
    /// The main checkout, which the worker may read and not write.
    pub repository: &'a Path,
    pub mailbox: &'a Path,
    /// A folder of this worker's that no sandbox can write, for settings that have no flag.
    pub private_folder: &'a Path,
    /// The runtime's id for the conversation to resume. It has only letters, digits, `_` and `-`.
    pub conversation: Option<&'a str>,
    /// The `args` of the person's profile, which outrank the built-in profile's.
    pub profile_args: &'a [String],
    /// The first prompt, which begins with a letter.
    pub prompt: &'a str,
}

/// How a runtime is started and resumed as a worker.
pub trait Launcher {
    /// Gives `command`, which runs the runtime in the worktree, the arguments and variables of the built-in profile.
    fn prepare(&self, command: &mut Command, launch: &Launch) -> Result<()>;

    /// Removes what the runtime leaves in a worktree, or in its repository's git folder, when it is killed.
    fn tidy_up(&self, _folder: &Path, _common_git_folder: &Path) {}
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LaunchError {
    #[error(
        "{runtime} was not started: it would load {}, which another agent may have written, and which is not the same as \
         {}. Read it, then delete it or make the two the same, as a merge may.",
        visible_line(&path_word(file)),
        visible_line(&path_word(original))
    )]
    ChangedSettings {
        runtime: &'static str,
        file: PathBuf,
        original: PathBuf,
    },

    #[error(
        "{runtime} was not started: it would not take the '{character}' in {} as part of the path. Use another profile, or \
         a folder without one.",
        path_word(path)
    )]
    MisreadPath {
        runtime: &'static str,
        character: char,
        path: PathBuf,
    },

    #[error(
        "gemini was not started: {} says not to trust {}. To change that, start gemini there and run /permissions.",
        path_word(file),
        path_word(folder)
    )]
    Distrusted { file: PathBuf, folder: PathBuf },

    #[error("{what} must be a JSON object: {cause}. Correct it, or take it out.")]
    MalformedSettings { what: String, cause: String },

    #[error("Cannot write {}: {cause}. Make its folder writable.", path_word(path))]
    CannotWrite { path: PathBuf, cause: io::Error },
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        Self::Command(Box::new(error))
    }
}

impl Launch<'_> {
    /// The parts of the repository's git folder that a commit on a worker's branch writes. They exist afterwards.
    pub(super) fn commit_folders(&self) -> Result<Vec<PathBuf>> {
        let common = self.common_git_folder;
        let mut folders = vec![self.git_folder.into(), common.join("objects")];
        // Claude Code's sandbox can add an entry at the top of the git folder, so one that is there shows nothing by itself.
        folders.extend(Some(common.join("lfs")).filter(|lfs| lfs.is_dir() && !lfs.is_symlink()));
        let settings = git_config::read(&common.join("config"));
        if settings.contains(&("extensions.refstorage".into(), "reftable".into())) {
            folders.push(common.join("reftable"));
            return Ok(folders);
        }
        for branches in ["refs/heads/agent", "logs/refs/heads/agent"] {
            // `git gc` removes a folder of refs that it has emptied, and a sandbox could not make it again.
            // Git passes over a name with this ending.
            create_if_absent(&common.join(branches).join("agent-mail.keep.lock"))?;
            folders.push(common.join(branches));
        }
        Ok(folders)
    }

    /// Where refs and attachments lie: the main checkout, the project's worktrees, and the mailbox's files.
    pub(super) fn readable_folders(&self) -> Vec<PathBuf> {
        let mut files = self.mailbox.as_os_str().to_owned();
        files.push("-files");
        // This refuses a link, which a sandboxed agent may have put there.
        let is_folder = working_folder::open_or_create(files.as_ref()).is_ok();
        let mut folders = vec![self.repository.into()];
        folders.extend(self.folder.parent().map(Into::into));
        folders.extend(is_folder.then(|| files.into()));
        folders
    }

    pub(super) fn write_private(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let path = self.private_folder.join(name);
        match fs::create_dir_all(self.private_folder).and_then(|()| fs::write(&path, content)) {
            Ok(()) => Ok(path),
            Err(cause) => Err(LaunchError::CannotWrite { path, cause }.into()),
        }
    }

    /// For a runtime that cannot be told to pass over the worktree's settings, which are the files or folders `names`.
    pub(super) fn refuse_changed_settings(
        &self,
        runtime: &'static str,
        names: &[&str],
    ) -> Result<()> {
        let changed = names
            .iter()
            .find_map(|name| first_change(self.folder.join(name), self.repository.join(name)));
        changed.map_or(Ok(()), |(file, original)| {
            Err(LaunchError::ChangedSettings {
                runtime,
                file,
                original,
            }
            .into())
        })
    }

    /// For a runtime whose own rules go by a path as it is written, and so let a link lead out of the worktree.
    pub(super) fn confine_edits(&self, command: &mut Command) {
        command.env(WORKTREE_VARIABLE, self.folder);
    }
}

/// What to tell a confined worker whose edit of `files` would change something that is not its own.
pub(super) fn refusal_of_edit(files: impl IntoIterator<Item = PathBuf>) -> Option<String> {
    let worktree = PathBuf::from(env::var_os(WORKTREE_VARIABLE)?);
    let is_own = |file: PathBuf| {
        soft_canonicalize::soft_canonicalize(file).is_ok_and(|real| {
            real.strip_prefix(&worktree)
                .is_ok_and(|inner| !inner.iter().any(|name| name.eq_ignore_ascii_case(".git")))
        })
    };
    (!files.into_iter().all(is_own)).then(|| {
        format!(
            "this edit was not made. A worker edits only its own worktree, {}, and not .git.",
            worktree.display()
        )
    })
}

/// The first file at or under `copy` that `original` lacks or has otherwise, with its counterpart.
fn first_change(copy: PathBuf, original: PathBuf) -> Option<(PathBuf, PathBuf)> {
    let is_new_link = fs::symlink_metadata(&copy).ok()?.is_symlink() && !original.is_symlink();
    if copy.is_dir()
        && !is_new_link
        && let Ok(entries) = copy.read_dir()
    {
        return entries
            .flatten()
            .find_map(|entry| first_change(entry.path(), original.join(entry.file_name())));
    }
    let size = |file: &Path| Some(file.metadata().ok().filter(fs::Metadata::is_file)?.len());
    let is_same = size(&copy).is_some_and(|bytes| Some(bytes) == size(&original))
        && fs::read(&copy)
            .is_ok_and(|content| fs::read(&original).is_ok_and(|other| content == other));
    (!is_same).then_some((copy, original))
}

/// Refuses a path that has one of the `special` characters, for which `runtime` has no escape.
pub(super) fn check_plain(runtime: &'static str, path: &Path, special: &[char]) -> Result<()> {
    let found = path
        .to_string_lossy()
        .chars()
        .find(|character| special.contains(character));
    found.map_or(Ok(()), |character| {
        Err(LaunchError::MisreadPath {
            runtime,
            character,
            path: path.into(),
        }
        .into())
    })
}

pub(super) fn create_if_absent(path: &Path) -> Result<()> {
    let created =
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::File::create_new(path));
    match created {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
            Err(LaunchError::CannotWrite {
                path: path.into(),
                cause,
            }
            .into())
        }
        _ => Ok(()),
    }
}

/// The value that the runtime will have for a variable.
pub(super) fn variable(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(key, _)| *key == name) {
        Some((_, value)) => value.map(Into::into),
        None => env::var_os(name),
    }
}

/// Gives git a setting that outranks its files, beside those that the environment already gives.
pub(super) fn set_for_git(command: &mut Command, key: &str, value: impl Into<OsString>) {
    let count: usize = variable(command, "GIT_CONFIG_COUNT")
        .and_then(|count| count.to_str()?.parse().ok())
        .unwrap_or(0);
    command.env(format!("GIT_CONFIG_KEY_{count}"), key);
    command.env(format!("GIT_CONFIG_VALUE_{count}"), value.into());
    command.env("GIT_CONFIG_COUNT", (count + 1).to_string());
}

/// Keeps git, where no sandbox holds it, from running what the worker can write. Even a hook in `.git/hooks` is
/// usually there to run the worktree's scripts.
pub(super) fn restrain_git(command: &mut Command) {
    set_for_git(command, "core.hooksPath", "/dev/null");
    set_for_git(command, "core.fsmonitor", "false");
    // Either kind of inner repository would bring settings of its own.
    set_for_git(command, "safe.bareRepository", "explicit");
    set_for_git(command, "diff.ignoreSubmodules", "dirty");
    command.env("GIT_EDITOR", "true").env("GIT_PAGER", "cat");
}

/// Lays the JSON object `text` over `settings`. Lists are joined. `what` names the text in an error.
pub(super) fn merge_settings(settings: &mut Value, text: &str, what: &str) -> Result<()> {
    let object = serde_json::from_str(text).map_err(|cause| LaunchError::MalformedSettings {
        what: what.into(),
        cause: cause.to_string(),
    })?;
    merge(settings, Value::Object(object));
    Ok(())
}

fn merge(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(lower), Value::Array(upper)) => lower.extend(upper),
        (lower, upper) => *lower = upper,
    }
}
