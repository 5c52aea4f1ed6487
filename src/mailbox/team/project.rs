//! Giving each repository a project of its own, and the same one every time.

use std::path::Path;

use sha2::{Digest, Sha256};

pub use crate::store::repositories::Repository;
use crate::{
    mail::error::Result,
    mailbox::Mailbox,
    store::{Tx, agents::Scope, repositories::KnownRepository},
};

/// The most of a name that may precede a suffix, so that the suffix still fits in an address that has the
/// longest machine name.
const MAX_STEM: usize = 36;

/// The SHA-256 of `text`, in hexadecimal.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Mailbox {
    /// The project of the repository `seen`, whose folder suggests `name`. This writes only if the
    /// repository is new to the mailbox, or has been moved, replaced or given another remote.
    pub fn project(&self, seen: &Repository, name: &str) -> Result<String> {
        let here = self.store.read(|tx| tx.repositories().at(&seen.path))?;
        if let Some(known) = here
            .into_iter()
            .find(|known| updated(&known.repository, seen) == known.repository)
        {
            return Ok(known.project);
        }
        // The choice is made under the write lock, so that processes that start together agree.
        self.store.write(|tx| {
            let all = tx.repositories().list()?;
            let known = recognise(&all, seen);
            let project = match known.filter(|known| !has_parted(known, seen, &all)) {
                Some(known) => known.project.clone(),
                None => choose(tx, &all, seen, name)?,
            };
            let now = known.map_or(seen.clone(), |known| updated(&known.repository, seen));
            tx.repositories()
                .put(known.map(|known| known.id), &now, &project)
                .map(|()| project)
        })
    }
}

/// Updates the stored repository with what can be seen now. What cannot be seen is kept, because a sandbox
/// may be hiding it.
fn updated(stored: &Repository, seen: &Repository) -> Repository {
    Repository {
        path: seen.path.clone(),
        folder_id: seen.folder_id.clone().or(stored.folder_id.clone()),
        remote: seen.remote.clone().or(stored.remote.clone()),
    }
}

/// Finds the row of the same folder, even if it has moved, or else of the folder that it replaced at this
/// path.
fn recognise<'a>(all: &'a [KnownRepository], seen: &Repository) -> Option<&'a KnownRepository> {
    let same_folder = |known: &&KnownRepository| {
        seen.folder_id.is_some() && known.repository.folder_id == seen.folder_id
    };
    let here = || {
        all.iter()
            .rev()
            .filter(|known| known.repository.path == seen.path)
    };
    all.iter()
        .find(same_folder)
        .or_else(|| here().find(|known| known.repository.remote == seen.remote))
        // Another folder with another remote is another repository, but one that had no remote may have
        // been published and cloned again.
        .or_else(|| {
            here().find(|known| known.repository.remote.is_none() || seen.folder_id.is_none())
        })
}

/// Whether a clone that took the project of an earlier one now has another remote, as happens to the
/// copies of a template.
fn has_parted(known: &KnownRepository, seen: &Repository, all: &[KnownRepository]) -> bool {
    let has_new_remote = known
        .repository
        .remote
        .as_ref()
        .zip(seen.remote.as_ref())
        .is_some_and(|(a, b)| a != b);
    let is_lender = |other: &KnownRepository| {
        other.id < known.id
            && other.project == known.project
            && Path::new(&other.repository.path).exists()
    };
    has_new_remote && all.iter().any(is_lender)
}

fn are_clones(a: &Repository, b: &Repository) -> bool {
    let comes_from = |clone: &Repository, source: &Repository| {
        clone
            .remote
            .as_ref()
            .is_some_and(|remote| *remote == digest(&source.path))
    };
    (a.remote.is_some() && a.remote == b.remote) || comes_from(a, b) || comes_from(b, a)
}

fn choose(tx: &Tx, all: &[KnownRepository], seen: &Repository, name: &str) -> Result<String> {
    let is_free = |project: &str| all.iter().all(|known| known.project != project);
    let has_agents = |project: &str| {
        tx.agents()
            .known_or_addressed(Scope::Project(project))
            .map(|agents| !agents.is_empty())
    };
    // The suffix comes from the remote if there is one, so that every machine chooses the same suffix.
    let mark = seen.remote.clone().unwrap_or_else(|| digest(&seen.path));
    let suffixed = format!(
        "{}-{mark:.6}",
        format!("{name:.MAX_STEM$}").trim_end_matches('-')
    );
    // Agents may already use a project that no repository here has: another machine's, heard of through
    // a relay, or one that an earlier agent-mail took from the folder's name. Their addresses stay.
    if is_free(&suffixed) && has_agents(&suffixed)? {
        return Ok(suffixed);
    }
    let clones: Vec<_> = all
        .iter()
        .filter(|known| are_clones(&known.repository, seen))
        .collect();
    let is_own = clones.iter().any(|clone| clone.project == name);
    if is_own || (is_free(name) && (clones.is_empty() || has_agents(name)?)) {
        return Ok(name.into());
    }
    if let Some(clone) = clones.first() {
        return Ok(clone.project.clone());
    }
    let mut project = suffixed.clone();
    let mut number = 1;
    while !is_free(&project) {
        number += 1;
        project = format!("{suffixed}-{number}");
    }
    Ok(project)
}
