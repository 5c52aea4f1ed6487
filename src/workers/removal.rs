//! Removing a worker's worktree and branch, so that nothing is lost.

use std::{
    io,
    time::{Duration, Instant},
};

use super::{
    error::{WorkerError, cannot},
    record::Worker,
    workplace::{check_branch_is_free, check_intact, is_there},
};
use crate::{
    mail::{error::Result, text::visible_line, work::Work},
    platform::{
        git_status::read_work,
        worktree::{Hidden, Worktree},
    },
    process::invocation::path_word,
};

/// Nothing else waits on this reading, so it may take far longer than a hook's.
const STATUS_TIMEOUT: Duration = Duration::from_secs(60);

/// Where the worker's code stands. None if its worktree is gone.
pub fn work_in(worktree: &Worktree) -> Result<Option<Work>> {
    if !is_there(worktree) {
        return Ok(None);
    }
    check_intact(worktree)?;
    let work = read_work(&worktree.folder, Instant::now() + STATUS_TIMEOUT).transpose();
    work.map_err(io::Error::other)
        .map_err(cannot("tell what has changed in", &worktree.folder))
}

/// Refuses if removing the worktree and the branch would lose anything. `done` says what has happened so far.
pub fn check_nothing_lost(worker: &Worker, work: Option<&Work>, done: &'static str) -> Result<()> {
    let worktree = &worker.worktree;
    if worktree.is_locked() {
        return Err(WorkerError::Locked(path_word(&worktree.folder)).into());
    } else if worktree.common_git_folder.exists() {
        check_branch_is_free(worktree)?;
    }
    let found = first_loss(worktree, work).map_err(cannot("read", &worktree.repository))?;
    let Some((loss, fix)) = found else {
        return Ok(());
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

fn count(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// What would be lost, and what to do about that.
fn first_loss(worktree: &Worktree, work: Option<&Work>) -> io::Result<Option<(String, String)>> {
    let folder = path_word(&worktree.folder);
    if let Some(work) = work.filter(|work| work.dirty > 0) {
        return Ok(Some((
            count(work.dirty.into(), "changed or untracked path"),
            format!("Commit or delete what `git -C {folder} status` lists"),
        )));
    } else if !worktree.common_git_folder.exists() {
        return Ok(None);
    }
    // HEAD may be detached, with commits that are on no branch at all.
    let head = work.map(|work| work.commit.clone());
    for tip in worktree
        .tip()?
        .map(|_| worktree.branch.clone())
        .into_iter()
        .chain(head)
    {
        let unmerged = worktree.count_unmerged(&tip)?;
        if unmerged > 0 {
            return Ok(Some((
                count(unmerged, "commit") + " that no other branch has",
                format!(
                    "Merge with `git merge {tip}`, or, as after a squash merge, set aside with `git tag NAME {tip}`"
                ),
            )));
        }
    }
    let hidden = work.map_or(Ok(None), |_| worktree.hidden_from_status())?;
    Ok(match hidden {
        Some(Hidden::Repository(path)) => Some((
            format!(
                "the repository within it at {}",
                visible_line(&path_word(&path))
            ),
            format!("Save its work, run `git worktree remove --force {folder}`"),
        )),
        Some(Hidden::File(path)) => Some((
            format!(
                "any change to {}, which git has been told not to look at",
                visible_line(&path_word(&path))
            ),
            format!("Save it, run `git worktree remove --force {folder}`"),
        )),
        None => None,
    })
}

pub fn remove(worktree: &Worktree) -> Result<()> {
    if !worktree.common_git_folder.exists() {
        return Ok(());
    }
    let removed = worktree.remove_tree();
    let removed = removed.and_then(|()| worktree.remove_branch());
    removed.map_err(cannot(
        "remove the worktree and branch of",
        &worktree.folder,
    ))
}
