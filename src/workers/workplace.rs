//! A worker's worktree and branch: making them so that a failure leaves nothing, and checking them before each start.

use std::{
    fs::{self, File},
    path::Path,
};

use super::{
    error::{WorkerError, cannot},
    includes::copy_includes,
    record::{Records, Worker},
};
use crate::{
    mail::{
        address::Address,
        error::Result,
        text::{clip, quotation, shell_word, visible_line},
    },
    platform::{
        repository::Checkout,
        worktree::{Worktree, commit_of},
    },
    process::invocation::path_word,
};

const MAX_BASE: usize = 1000;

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
    let others = records.addresses().into_iter();
    let mut others = others.filter_map(|address| records.find(&address).ok()?);
    if let Some(owner) = others.find(|other| {
        other.worktree.branch == worktree.branch && other.worktree.common_git_folder == *common
    }) {
        let (branch, owner) = (worktree.branch, owner.agent);
        return Err(WorkerError::BranchOfOtherWorker { branch, owner }.into());
    }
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

/// Makes the worktree, from `worker.base` or else from its branch, with the includes of the working tree `source`. Gives a warning, if there is one.
pub fn make(
    records: &Records,
    worker: &mut Worker,
    source: &Path,
    lock: &File,
) -> Result<Option<String>> {
    worker.worktree.git_folder = None;
    check_no_link(&worker.worktree)?;
    check_branch_is_free(&worker.worktree)?;
    records.save(worker)?;
    let worktree = &worker.worktree;
    let folder = &worktree.folder;
    let add = || {
        worktree.remove_tree()?;
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        worktree.add(worker.base.as_deref(), lock)
    };
    let git_folder = add().map_err(|cause| {
        let is_partial_clone = cause.to_string().contains("promisor");
        let error = cannot("make the worktree", folder)(cause);
        match is_partial_clone {
            true => error.noting("Nothing is fetched for a worker. Check that commit out once yourself, and try again."),
            false => error,
        }
    })?;
    if let Some(filter) = worktree.skipped_filter().map_err(cannot("read", folder))? {
        return Err(WorkerError::UntrustedFilter(quotation(&clip(&filter))).into());
    }
    let left_out = copy_includes(source, folder, &records.folder_of(&worker.agent))?;
    worker.worktree.git_folder = Some(git_folder);
    worker.base = None;
    records.save(worker)?;
    Ok(left_out)
}

pub fn is_there(worktree: &Worktree) -> bool {
    worktree.git_folder.is_some() && worktree.folder.symlink_metadata().is_ok()
}

pub fn check_repository_is_there(worktree: &Worktree) -> Result<()> {
    match worktree.common_git_folder.exists() {
        true => Ok(()),
        false => Err(WorkerError::RepositoryGone {
            repository: worktree.repository.display().to_string(),
            folder: worktree.folder.display().to_string(),
        }
        .into()),
    }
}

pub fn check_branch_is_free(worktree: &Worktree) -> Result<()> {
    let other = worktree.other_tree_of_branch();
    match other.map_err(cannot("read", &worktree.repository))? {
        None => Ok(()),
        Some(other) => Err(WorkerError::CheckedOutElsewhere {
            branch: worktree.branch.clone(),
            folder: other.display().to_string(),
        }
        .into()),
    }
}

fn check_no_link(worktree: &Worktree) -> Result<()> {
    match worktree.planted_link() {
        Some(link) => Err(WorkerError::PlantedLink(visible_line(&path_word(&link))).into()),
        None => Ok(()),
    }
}

/// Refuses a worktree in which an earlier, sandboxed worker has arranged for the next to write elsewhere.
pub fn check_fit_for_start(worktree: &Worktree) -> Result<()> {
    check_intact(worktree)?;
    check_no_link(worktree)?;
    let branch_of = |top: &Path| Checkout::at(top)?.branch();
    match branch_of(&worktree.folder) {
        Some(own) if Some(&own) == branch_of(&worktree.repository).as_ref() => {
            Err(WorkerError::OnMainBranch {
                checked_out: own,
                folder: path_word(&worktree.folder),
                branch: worktree.branch.clone(),
            }
            .into())
        }
        _ => Ok(()),
    }
}

pub fn check_intact(worktree: &Worktree) -> Result<()> {
    check_repository_is_there(worktree)?;
    match worktree.is_intact() {
        true => Ok(()),
        false => Err(WorkerError::Tampered {
            folder: worktree.folder.display().to_string(),
            branch: worktree.branch.clone(),
        }
        .into()),
    }
}
