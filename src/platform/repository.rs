//! Which git repository holds a path. This reads git's files, since running git would cost more than all
//! the rest of a hook.
//!
//! gix-discover 0.58 does not serve either. It finds no repository from a linked worktree whose git folder a sandbox
//! hides, and that worktree must keep its project. It also brings 22 more crates, and takes three times as long.

use std::path::{Path, PathBuf};

use super::{git_config, git_file, paths::real_path, reftable};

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
        let path = &real_path(path);
        path.ancestors().find_map(Self::at).unwrap_or_else(|| Self {
            top: path.into(),
            common_folder: None,
            own_folder: None,
            is_linked: false,
        })
    }

    /// The working tree whose top is `top`. A `.git` that git would not accept makes none, such as the empty folder
    /// that Codex's sandbox leaves.
    pub fn at(top: &Path) -> Option<Self> {
        let dot_git = top.join(".git");
        let is_folder = dot_git.metadata().ok()?.is_dir();
        let own = if !is_folder {
            read_path(top, ".git", "gitdir:")?
        } else if dot_git.is_symlink() {
            real_path(&dot_git)
        } else {
            dot_git
        };
        // A sandbox may show a linked worktree without its git folder, which is `<common>/worktrees/<name>`. So a
        // `.git` file is taken at its word.
        let unseen = || {
            own.parent()
                .filter(|folder| folder.ends_with("worktrees") && !own.join("HEAD").exists())?
                .parent()
        };
        let shared = read_path(&own, "commondir", "").or_else(|| unseen().map(real_path));
        let is_linked = shared.is_some();
        let common = shared.unwrap_or_else(|| own.clone());
        (!is_folder || is_git_folder(&own, &common)).then(|| Self {
            top: top.into(),
            common_folder: Some(common),
            own_folder: Some(own),
            is_linked,
        })
    }

    /// Whether this is a working tree of the repository that holds `folder`, other than that folder's own.
    pub fn is_other_tree_than(&self, folder: &Path) -> bool {
        self.top != folder && {
            let other = Self::containing(folder);
            self.top != other.top
                && self.common_folder.is_some()
                && self.common_folder == other.common_folder
        }
    }

    /// None outside a repository, and where no branch is checked out.
    pub fn branch(&self) -> Option<String> {
        let own = self.own_folder.as_ref()?;
        let mut target = head(own)?;
        // A repository that keeps its refs in tables has this placeholder in the file.
        if target == "refs/heads/.invalid" {
            target = reftable::head(&own.join("reftable"))?;
        }
        target.strip_prefix("refs/heads/").map(Into::into)
    }

    /// The working tree that has this repository as a submodule, and the submodule's path there.
    pub fn superproject(&self) -> Option<(Self, PathBuf)> {
        let top = self.main_top()?;
        let outer = top.ancestors().skip(1).find_map(Self::at)?;
        let path = top.strip_prefix(&outer.top).ok()?;
        let is_listed = git_config::submodules(&outer.top).contains(&path.into());
        is_listed.then(|| (outer, path.into()))
    }

    /// The top of the repository's first working tree. A submodule's git folder is elsewhere, and names it.
    pub fn main_top(&self) -> Option<PathBuf> {
        let common = self.common_folder.as_ref()?;
        if !self.is_linked {
            return Some(self.top.clone());
        } else if common.ends_with(".git") {
            return common.parent().map(Into::into);
        }
        let (_, tree) = git_config::read(&common.join("config"))
            .into_iter()
            .rfind(|(name, _)| name == "core.worktree")?;
        Some(real_path(&common.join(tree)))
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

/// Git's own test: `HEAD` names a ref or an object, and there are folders for both.
fn is_git_folder(own: &Path, common: &Path) -> bool {
    let is_hash = |text: &str| text.bytes().take_while(u8::is_ascii_hexdigit).count() >= 40;
    head(own).is_some_and(|head| head.starts_with("refs/") || is_hash(&head))
        && common.join("objects").is_dir()
        && common.join("refs").is_dir()
}

/// The ref or the hash in a git folder's `HEAD`, which with `core.preferSymlinkRefs` is a link.
fn head(own: &Path) -> Option<String> {
    let file = own.join("HEAD");
    if let Ok(target) = file.read_link() {
        return Some(target.to_string_lossy().into());
    }
    let text = git_file::text(&file)?;
    Some(text.strip_prefix("ref:").unwrap_or(&text).trim().into())
}

/// The path in the file `name`, which is relative to the file's folder unless it is absolute.
fn read_path(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    Some(real_path(
        &folder.join(
            git_file::text(&folder.join(name))?
                .strip_prefix(prefix)?
                .trim(),
        ),
    ))
}
