//! Where a working tree stands: its commit, and how many of its paths differ from that.
//!
//! `git status` runs the filters that the settings name, and no option turns them all off. Overriding each by name would
//! leave a moment in which to add another. So it runs in a git folder of our own, which borrows the repository's index
//! and objects, and has only the settings in `HARMLESS_SETTINGS`.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    path::Path,
    time::Instant,
};

use tempfile::TempDir;

use super::{
    git::{GitFailure, git, output, run},
    git_config, git_file,
    paths::real_path,
    repository::Checkout,
    user_folders,
};
use crate::mail::{text::clip, work::Work};

/// Those that decide whether a path counts as changed. None of them names a program.
const HARMLESS_SETTINGS: &str = "^core\\.(attributesfile|autocrlf|checkstat|eol|excludesfile|filemode|ignorecase|longpaths|precomposeunicode|symlinks|trustctime)$";
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// None if `folder` is in no working tree.
pub fn read_work(folder: &Path, deadline: Instant) -> Option<Result<Work, GitFailure>> {
    let checkout = folder.is_dir().then(|| Checkout::containing(folder))?;
    checkout.own_folder.as_ref()?;
    Some(head(&checkout, deadline).and_then(|commit| {
        Ok(Work {
            folder: clip(&checkout.top.to_string_lossy()).into(),
            branch: checkout.branch().map(|branch| clip(&branch).into()),
            dirty: count_dirty(&checkout, &commit, deadline)?,
            commit,
        })
    }))
}

fn head(checkout: &Checkout, deadline: Instant) -> Result<String, GitFailure> {
    let mut git = git(&checkout.top);
    git.args(["rev-parse", "--quiet", "--verify", "HEAD"]);
    match output(git, deadline) {
        Ok(commit) => Ok(String::from_utf8_lossy(&commit).trim().into()),
        Err(GitFailure::NothingFound) => Err(GitFailure::NoCommit),
        Err(failure) => Err(failure),
    }
}

fn count_dirty(checkout: &Checkout, commit: &str, deadline: Instant) -> Result<u32, GitFailure> {
    let mut count = count_own_dirty(checkout, commit, deadline)?;
    // Git would look into a submodule with that one's own settings.
    for path in git_config::submodules(&checkout.top) {
        let top = real_path(&checkout.top.join(path));
        let is_inside = top != checkout.top && top.starts_with(&checkout.top);
        if let Some(inner) = Checkout::at(&top).filter(|_| is_inside) {
            count = count.saturating_add(count_dirty(&inner, &head(&inner, deadline)?, deadline)?);
        }
    }
    Ok(count)
}

fn count_own_dirty(
    checkout: &Checkout,
    commit: &str,
    deadline: Instant,
) -> Result<u32, GitFailure> {
    let (Some(own), Some(common)) = (&checkout.own_folder, &checkout.common_folder) else {
        return Err(GitFailure::Failed);
    };
    let settings = harmless_settings(&checkout.top, deadline)?;
    let private = private_folder(&checkout.top)
        .and_then(|folder| fill(folder.path(), own, common, commit).map(|()| folder))
        .map_err(|_| GitFailure::NoScratchFolder)?;
    let mut git = git(&checkout.top);
    for setting in &settings {
        git.args(["-c", setting]);
    }
    git.args(["status", "--porcelain", "-z", "--no-renames"])
        .args(["--untracked-files=all", "--ignore-submodules=dirty"])
        .env("GIT_DIR", private.path())
        .env("GIT_INDEX_FILE", own.join("index"))
        .env("GIT_OBJECT_DIRECTORY", common.join("objects"))
        // The repository's attributes can choose one of the user's own filters too, which would run among the agent's files.
        .env("GIT_CONFIG_GLOBAL", private.path().join("none"))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env_remove("GIT_CONFIG_COUNT")
        .env_remove("GIT_CONFIG_PARAMETERS");
    run(git, deadline, |paths| {
        BufReader::new(paths)
            .split(0)
            .try_fold(0, |count: u32, path| path.map(|_| count.saturating_add(1)))
    })
}

/// Each is as `git -c` takes it.
fn harmless_settings(top: &Path, deadline: Instant) -> Result<Vec<String>, GitFailure> {
    let mut git = git(top);
    git.args(["config", "-z", "--get-regexp", HARMLESS_SETTINGS]);
    let listed = match output(git, deadline) {
        Err(GitFailure::NothingFound) => Vec::new(),
        listed => listed?,
    };
    Ok(String::from_utf8_lossy(&listed)
        .split_terminator('\0')
        .map(|setting| setting.replacen('\n', "=", 1))
        .collect())
}

/// A sandboxed agent can write to the temporary folder, and could put settings there. So that serves only a process
/// that cannot write to the user's configuration, as when it is in the sandbox itself.
fn private_folder(top: &Path) -> io::Result<TempDir> {
    let ours = user_folders::config().join("agent-mail");
    let mut builder = tempfile::Builder::new();
    builder.prefix("git-status-");
    if ours.is_absolute() && !ours.starts_with(top) && fs::create_dir_all(&ours).is_ok() {
        builder.tempdir_in(ours).or_else(|_| builder.tempdir())
    } else {
        builder.tempdir()
    }
}

/// Makes `folder` a git folder whose HEAD is `commit`.
fn fill(folder: &Path, own: &Path, common: &Path, commit: &str) -> io::Result<()> {
    fs::create_dir(folder.join("refs"))?;
    fs::create_dir(folder.join("info"))?;
    fs::write(folder.join("HEAD"), commit)?;
    if commit.len() == 64 {
        let format = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
        fs::write(folder.join("config"), format)?;
    }
    let copy = |from: &Path, name: &str| {
        git_file::start(&from.join(name), MAX_COPIED_BYTES)
            .map_or(Ok(()), |content| fs::write(folder.join(name), content))
    };
    copy(common, "info/exclude")?;
    copy(common, "info/attributes")?;
    // A split index has most of its entries in one of these files, of which the newest is in use.
    let shared_indexes = fs::read_dir(own)?.flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_shared = name.starts_with("sharedindex.");
        Some((
            is_shared.then(|| entry.metadata())?.ok()?.modified().ok()?,
            name,
        ))
    });
    shared_indexes
        .max()
        .map_or(Ok(()), |(_, name)| copy(own, &name))
}
