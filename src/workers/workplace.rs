//! A worker's worktree and branch: making them so that a failure leaves nothing, and removing them so that nothing is lost.

use std::{
    fs::{self, File},
    path::Path,
    time::{Duration, Instant},
};

use super::{
    error::{WorkerError, cannot},
    includes::copy_includes,
    record::{Records, Worker},
};
use crate::{
    mail::{address::Address, error::Result, text::shell_word, work::Work},
    platform::{
        git_status::read_work,
        repository::Checkout,
        worktree::{Worktree, commit_of},
    },
    process::invocation::path_word,
};

const MAX_BASE: usize = 1000;
/// Nothing else waits on this reading, so it may take far longer than a hook's.
const STATUS_TIMEOUT: Duration = Duration::from_secs(60);

/// Where a new worker is to work, and the commit to start from. This changes nothing.
pub fn plan(
    records: &Records,
    agent: &Address,
    checkout: &Checkout,
    base: Option<&str>,
) -> Result<(Worktree, String)> {
    let top = &checkout.top;
    let Some(common) = &checkout.common_folder else {
        return Err(WorkerError::NoRepository(top.display().to_string()).into());
    };
    let (_, name) = agent.split_once(':').unwrap_or_default();
    let worktree = Worktree {
        repository: (checkout.main_top()).unwrap_or_else(|| checkout.repository().into()),
        common_git_folder: common.clone(),
        folder: records.worktree_of(agent),
        branch: format!("agent/{name}"),
        git_folder: None,
    };
    let commit = match base {
        Some(base) if base.len() > MAX_BASE || base.contains('\0') => None,
        _ => commit_of(top, base.unwrap_or("HEAD")).map_err(cannot("read", top))?,
    };
    let commit = commit.ok_or_else(|| match base {
        Some(base) => WorkerError::UnknownBase(base.into()),
        None => WorkerError::NoCommit(top.display().to_string()),
    })?;
    if let Some(existing) = worktree.branch_in_the_way().map_err(cannot("read", top))? {
        return Err(WorkerError::BranchInTheWay {
            existing_word: shell_word(&existing).into(),
            existing,
            wanted: worktree.branch,
            name: name.into(),
        }
        .into());
    }
    if worktree.folder.symlink_metadata().is_ok() {
        return Err(WorkerError::FolderInTheWay(worktree.folder.display().to_string()).into());
    }
    Ok((worktree, commit))
}

/// Whether the worker's first `spawn` was killed before the worktree was whole, or that and the branch have both been deleted.
pub fn has_nothing_to_go_on_with(worker: &Worker) -> Result<bool> {
    let worktree = &worker.worktree;
    let tip = || worktree.tip().map_err(cannot("read", &worktree.repository));
    Ok(worker.base.is_some() || (!is_there(worktree) && tip()?.is_none()))
}

/// Takes away what is left of such a worker.
pub fn discard(records: &Records, worker: &Worker) -> Result<()> {
    let worktree = &worker.worktree;
    let discard = || {
        worktree.remove_tree()?;
        // Someone may have made use of the branch since.
        match worktree.tip()? == worker.base {
            true => worktree.remove_branch(),
            false => Ok(()),
        }
    };
    if worktree.common_git_folder.exists() {
        discard().map_err(cannot("remove", &worktree.folder))?;
    }
    records.remove(worker)
}

/// Makes the worktree, from `worker.base` or else from its branch, with the includes of the working tree `source`. Gives warnings.
pub fn make(
    records: &Records,
    worker: &mut Worker,
    source: &Path,
    lock: &File,
) -> Result<Vec<String>> {
    worker.worktree.git_folder = None;
    records.save(worker)?;
    let worktree = &worker.worktree;
    let folder = &worktree.folder;
    let add = || {
        worktree.remove_tree()?;
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        worktree.add(worker.base.as_deref(), lock)
    };
    let git_folder = add().map_err(cannot("make the worktree", folder))?;
    let left_out = copy_includes(source, folder, &records.folder_of(&worker.agent))?;
    let unfiltered = worktree.has_skipped_filter().then(|| {
        format!(
            "The filters that only this repository's settings define were not run, so their files in {} are as git stores them.",
            folder.display()
        )
    });
    worker.worktree.git_folder = Some(git_folder);
    worker.base = None;
    records.save(worker)?;
    Ok(left_out.into_iter().chain(unfiltered).collect())
}

pub fn is_there(worktree: &Worktree) -> bool {
    worktree.git_folder.is_some() && worktree.folder.symlink_metadata().is_ok()
}

pub fn check_intact(worktree: &Worktree) -> Result<()> {
    match worktree.is_intact() {
        true => Ok(()),
        false => Err(WorkerError::Tampered {
            folder: worktree.folder.display().to_string(),
            branch: worktree.branch.clone(),
        }
        .into()),
    }
}

/// Where the worker's code stands. None if its worktree is gone.
pub fn work_in(worktree: &Worktree) -> Result<Option<Work>> {
    if !is_there(worktree) {
        return Ok(None);
    }
    check_intact(worktree)?;
    let work = read_work(&worktree.folder, Instant::now() + STATUS_TIMEOUT).transpose();
    work.map_err(std::io::Error::other)
        .map_err(cannot("tell what has changed in", &worktree.folder))
}

/// Refuses if removing the worktree and the branch would lose anything. `done` says what has happened so far.
pub fn check_nothing_lost(worker: &Worker, work: Option<&Work>, done: &'static str) -> Result<()> {
    let worktree = &worker.worktree;
    let folder = path_word(&worktree.folder);
    let count =
        |count: u64, thing: &str| format!("{count} {thing}{}", ["s", ""][usize::from(count == 1)]);
    let head = work.map(|work| work.commit.as_str());
    let unmerged = match worktree.common_git_folder.exists() {
        true => (worktree.count_unmerged(head)).map_err(cannot("read", &worktree.repository))?,
        false => 0,
    };
    let (loss, fix) = match work {
        Some(work) if work.dirty > 0 => (
            count(work.dirty.into(), "changed or untracked path"),
            format!("Commit or delete what `git -C {folder} status` lists"),
        ),
        _ if unmerged > 0 => {
            let detached = work.filter(|work| work.branch.is_none());
            let head = detached.map(|work| work.commit.as_str());
            let is_on_branch = worktree.count_unmerged(None).is_ok_and(|count| count > 0);
            let tip = head.filter(|_| !is_on_branch).unwrap_or(&worktree.branch);
            (
                count(unmerged, "commit") + " that no other branch has",
                format!("Merge with `git merge {tip}`, or keep with `git branch NAME {tip}`"),
            )
        }
        _ if worktree.has_submodules() => (
            "its submodules' repositories".into(),
            format!("Push their commits, run `git worktree remove --force {folder}`"),
        ),
        _ => return Ok(()),
    };
    let agent = worker.agent.clone();
    Err(WorkerError::WouldLose {
        agent,
        loss,
        fix,
        done,
    }
    .into())
}

pub fn remove(worktree: &Worktree) -> Result<()> {
    if !worktree.common_git_folder.exists() {
        return Ok(());
    }
    (worktree
        .remove_tree()
        .and_then(|()| worktree.remove_branch()))
    .map_err(cannot(
        "remove the worktree and branch of",
        &worktree.folder,
    ))
}
