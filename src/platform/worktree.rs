//! Making and removing a linked working tree and its branch.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    git::{complete, git_for_change, os_string, overridden_programs},
    paths::real_path,
    repository::Checkout,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    /// The main checkout, or the git folder of a repository that has none.
    pub repository: PathBuf,
    pub common_git_folder: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
    /// The tree's own git folder. It is known only once the tree is whole.
    pub git_folder: Option<PathBuf>,
}

pub enum Hidden {
    /// A submodule's repository, or any other that the tree has as a gitlink.
    Repository(PathBuf),
    /// A file that is marked `assume-unchanged` or `skip-worktree`.
    File(PathBuf),
}

fn ask(folder: &Path, words: &[&str]) -> io::Result<String> {
    let mut git = git_for_change(folder)?;
    git.args(words);
    Ok(String::from_utf8_lossy(&complete(git)?).trim().into())
}

/// The commit that `name` stands for in the working tree `top`, if any does.
pub fn commit_of(top: &Path, name: &str) -> io::Result<Option<String>> {
    let mut git = git_for_change(top)?;
    git.args(["rev-parse", "--quiet", "--verify", "--end-of-options"])
        .arg(format!("{name}^{{commit}}"));
    let found = git.output()?;
    let commit = String::from_utf8_lossy(&found.stdout).trim().to_owned();
    // A name that begins with `^` verifies too, and is printed so.
    Ok((found.status.success() && !commit.starts_with('^')).then_some(commit))
}

/// The untracked files of the working tree `top`, as far as `filters` of `git ls-files` let them through.
pub fn untracked_files(top: &Path, filters: &[&OsStr]) -> io::Result<BTreeSet<PathBuf>> {
    let mut git = git_for_change(top)?;
    git.args(["--work-tree=.", "ls-files", "-z", "--others"])
        .args(filters);
    let listed = complete(git)?;
    let names = listed.split(|byte| *byte == 0);
    Ok(names
        .filter(|name| !name.is_empty())
        .map(|name| os_string(name).into())
        .collect())
}

impl Worktree {
    /// A branch that has the name of ours, or with which one of that name cannot stand.
    pub fn branch_in_the_way(&self) -> io::Result<Option<String>> {
        let group = self.branch.split('/').next().unwrap_or_default();
        let pattern = format!("refs/heads/{group}");
        let words = ["for-each-ref", "--format=%(refname:lstrip=2)", &pattern];
        let branches = ask(&self.repository, &words)?;
        let clashes = |other: &&str| *other == group || Path::new(other).starts_with(&self.branch);
        Ok(branches.lines().find(clashes).map(Into::into))
    }

    /// The commit of the branch, if that exists.
    pub fn tip(&self) -> io::Result<Option<String>> {
        commit_of(&self.repository, &format!("refs/heads/{}", self.branch))
    }

    /// Makes the tree, on the branch as it is or on a new one from the commit `base`. Gives its git folder. git holds `lock`
    /// too, so that nobody starts over while a git that has outlived us is still writing.
    pub fn add(&self, base: Option<&str>, lock: &File) -> io::Result<PathBuf> {
        let mut add = git_for_change(&self.repository)?;
        add.args(["worktree", "add", "--quiet", "--no-checkout"])
            .args(base.iter().flat_map(|_| ["-b", &self.branch]))
            .arg(&self.folder)
            .arg(base.unwrap_or(&self.branch))
            .stdin(lock.try_clone()?);
        complete(add)?;
        // The settings may differ in the new tree, so its files are written by a git that has read them there.
        let mut fill = git_for_change(&self.folder)?;
        fill.args(["--work-tree=.", "reset", "--hard", "--quiet"])
            .arg("--no-recurse-submodules")
            .stdin(lock.try_clone()?);
        complete(fill)?;
        let made = Checkout::at(&self.folder).and_then(|made| made.own_folder);
        made.ok_or_else(|| io::Error::other("git has made no worktree"))
    }

    /// A filter that some file of the tree needs, and that `add` has passed over because only the repository defines it.
    pub fn skipped_filter(&self) -> io::Result<Option<String>> {
        let settings = overridden_programs(&self.folder)?;
        let mut skipped = BTreeSet::new();
        for (name, _) in settings.iter().filter(|(_, value)| value.is_empty()) {
            if let Some((section, "smudge" | "process")) = name.to_string_lossy().rsplit_once('.') {
                skipped.extend(section.strip_prefix("filter.").map(String::from));
            }
        }
        if skipped.is_empty() {
            return Ok(None);
        }
        let mut list = git_for_change(&self.folder)?;
        list.args(["--work-tree=.", "ls-files", "-z"]);
        let mut files = tempfile::tempfile()?;
        files.write_all(&complete(list)?)?;
        files.rewind()?;
        let mut check = git_for_change(&self.folder)?;
        check.args(["--work-tree=.", "check-attr", "-z", "--stdin", "filter"]);
        check.stdin(files);
        // It prints a path, the attribute and its value for each file.
        let printed = complete(check)?;
        let mut filters = printed.split(|byte| *byte == 0).skip(2).step_by(3);
        Ok(filters.find_map(|filter| skipped.take(&*String::from_utf8_lossy(filter))))
    }

    /// Another working tree that has our branch checked out.
    pub fn other_tree_of_branch(&self) -> io::Result<Option<PathBuf>> {
        let branch = format!("refs/heads/{}", self.branch);
        let words = ["for-each-ref", "--format=%(worktreepath)", &branch];
        let folder = PathBuf::from(ask(&self.repository, &words)?);
        Ok(Some(folder).filter(|folder| folder.is_dir() && real_path(folder) != self.folder))
    }

    /// Whether someone has run `git worktree lock` on it.
    pub fn is_locked(&self) -> bool {
        let own = self.git_folder.as_ref();
        own.is_some_and(|own| own.join("locked").exists())
    }

    /// Whether the tree still belongs to the git folders that it was made with. Whoever works there can rewrite the files
    /// that say so, and would then choose git's settings and what a sandbox opens.
    pub fn is_intact(&self) -> bool {
        real_path(&self.folder) == self.folder
            && Checkout::at(&self.folder).is_some_and(|found| {
                found.own_folder == self.git_folder
                    && found.common_folder.as_ref() == Some(&self.common_git_folder)
            })
    }

    /// A link among the files of git's that a sandboxed worker can write. A git outside the sandbox would write through it.
    pub fn planted_link(&self) -> Option<PathBuf> {
        let group = self.branch.split('/').next().unwrap_or_default();
        let shared = ["refs/heads", "logs/refs/heads"];
        let shared = shared.map(|branches| self.common_git_folder.join(branches).join(group));
        let mut paths = Vec::from_iter(shared.into_iter().chain(self.git_folder.clone()));
        while let Some(path) = paths.pop() {
            if path.is_symlink() {
                return Some(path);
            }
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            paths.extend(entries.map(|entry| entry.path()));
        }
        None
    }

    /// Something in the tree that may hold work although `git status` lists nothing.
    pub fn hidden_from_status(&self) -> io::Result<Option<Hidden>> {
        let modules = self.git_folder.as_ref().map(|own| own.join("modules"));
        if let Some(modules) = modules.filter(|modules| modules.exists()) {
            return Ok(Some(Hidden::Repository(modules)));
        }
        let mut git = git_for_change(&self.folder)?;
        git.args(["--work-tree=.", "ls-files", "-z", "-v", "--stage"]);
        let listed = complete(git)?;
        // Each entry is `TAG MODE OBJECT STAGE<tab>PATH`, and `H` is the tag of one that git looks at.
        Ok(listed.split(|byte| *byte == 0).find_map(|entry| {
            let tab = entry.iter().position(|byte| *byte == b'\t')?;
            let path = self.folder.join(os_string(&entry[tab + 1..]));
            match entry.split_first()? {
                (_, rest) if rest.starts_with(b" 160000") => path
                    .join(".git")
                    .exists()
                    .then_some(Hidden::Repository(path)),
                (b'H', _) => None,
                _ => path.exists().then_some(Hidden::File(path)),
            }
        }))
    }

    /// How many commits of `tip`, which is our branch or a commit's id, no other branch or tag has.
    pub fn count_unmerged(&self, tip: &str) -> io::Result<u64> {
        // A tag of the same name would outrank the branch.
        let tip = match tip == self.branch {
            true => &format!("refs/heads/{tip}"),
            false => tip,
        };
        let except_ours = format!("--exclude={}", self.branch);
        let mut words = vec!["rev-list", "--count", "--ignore-missing", tip];
        words.extend(["--not", &except_ours, "--branches", "--tags", "--remotes"]);
        words.extend(["HEAD", "--"]);
        let count = ask(&self.repository, &words)?;
        count.parse().map_err(io::Error::other)
    }

    /// Removes the tree, with whatever is in it. git would look inside first, with settings that may have been planted there.
    pub fn remove_tree(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut forget = git_for_change(&self.repository)?;
        forget
            .args(["worktree", "remove", "--force", "--force"])
            .arg(&self.folder);
        // This fails only where git knows of no such tree.
        let _ = complete(forget);
        Ok(())
    }

    pub fn remove_branch(&self) -> io::Result<()> {
        match self.tip()? {
            Some(_) => ask(&self.repository, &["branch", "-D", &self.branch]).map(drop),
            None => Ok(()),
        }
    }
}
