//! Which git repository holds a path. This reads git's files, since running git would cost more than all
//! the rest of a hook.
//!
//! gix-discover 0.58 does not serve either. It finds no repository from a linked worktree whose git folder a sandbox
//! hides, and that worktree must keep its project. It also brings 22 more crates, and takes three times as long.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::paths::real_path;

/// No more than this is read of any of git's files.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A working tree of a repository, or a folder that is in none.
pub struct Checkout {
    /// The top of the working tree, or else the folder itself.
    pub top: PathBuf,
    /// The git folder that all the repository's working trees share. None outside a repository.
    pub common_folder: Option<PathBuf>,
    /// The git folder of this working tree alone.
    pub own_folder: Option<PathBuf>,
    /// Whether `git worktree add` made this working tree.
    pub is_linked: bool,
}

impl Checkout {
    pub fn containing(path: &Path) -> Self {
        Self::containing_real(&real_path(path))
    }

    /// As `containing`, for a path whose links have been followed. That takes a system call for each folder.
    pub fn containing_real(path: &Path) -> Self {
        let Some(top) = path.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self {
                top: path.into(),
                common_folder: None,
                own_folder: None,
                is_linked: false,
            };
        };
        let dot_git = top.join(".git");
        let own = match read_path(top, ".git", "gitdir:") {
            Some(named) => named,
            None if dot_git.is_symlink() => real_path(&dot_git),
            None => dot_git,
        };
        // A sandbox may show a linked worktree without its git folder, which is `<common>/worktrees/<name>`.
        let unseen = || {
            own.parent()
                .filter(|folder| folder.ends_with("worktrees") && !own.exists())?
                .parent()
        };
        let shared = read_path(&own, "commondir", "").or_else(|| unseen().map(real_path));
        Self {
            top: top.into(),
            is_linked: shared.is_some(),
            own_folder: Some(own.clone()),
            common_folder: Some(shared.unwrap_or(own)),
        }
    }

    /// None outside a repository, and where no branch is checked out.
    pub fn branch(&self) -> Option<String> {
        let head = read_git_file(&self.own_folder.as_ref()?.join("HEAD"))?;
        // A repository that keeps its refs in a table has this placeholder in the file.
        head.trim()
            .strip_prefix("ref: refs/heads/")
            .filter(|name| *name != ".invalid")
            .map(Into::into)
    }

    /// The folder that stands for the repository, which is the same from each of its working trees.
    /// The result for a plain folder stays the same when `git init` is run there.
    pub fn repository(&self) -> &Path {
        match &self.common_folder {
            Some(git) if git.ends_with(".git") || git.ends_with(".bare") => {
                git.parent().unwrap_or(git)
            }
            Some(git) => git,
            None => &self.top,
        }
    }
}

/// The path in the file `name`, which is relative to the file's folder unless it is absolute.
fn read_path(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    Some(real_path(
        &folder.join(
            read_git_file(&folder.join(name))?
                .strip_prefix(prefix)?
                .trim(),
        ),
    ))
}

/// The text of one of git's own files. None if it cannot be read, or if opening it might block.
pub fn read_git_file(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    fs::File::open(file.is_file().then_some(file)?)
        .ok()?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into())
}
