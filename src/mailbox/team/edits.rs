//! What an agent is told before and after it edits files.

use std::{cell::LazyCell, path::PathBuf};

use super::state::state_of;
use crate::{
    mail::{error::Result, refs::MAX_PATH_BYTES},
    mailbox::Mailbox,
    platform::work_path::WorkPath,
    store::{Tx, reservations::Reservation},
};

/// An edit counts for this long.
const RECENT_MS: i64 = 10 * 60 * 1000;
/// A warning is remembered for this long after the two agents' edits last met.
const WARNED_MS: i64 = 24 * 60 * 60 * 1000;
/// Of a patch with more files than this, the rest are not looked at.
pub const MAX_FILES: usize = 1000;
/// The same for the length of their paths together, since resolving one costs the square of its depth.
const MAX_BYTES_OF_PATHS: usize = 256 << 10;

/// Another agent's claim on a file that is about to be edited.
pub struct Obstacle {
    /// The editor's own path, since a hook never repeats what another agent wrote.
    pub path: String,
    pub holder: String,
    /// Rounded up.
    pub minutes_left: i64,
}

/// Another agent's recent edit of a file that has just been edited.
pub struct Overlap {
    pub path: String,
    pub other: String,
    /// Otherwise it is the same path in another working tree.
    pub is_same_file: bool,
}

fn work_paths(files: &[PathBuf]) -> Vec<WorkPath> {
    let possible = files
        .iter()
        .filter(|file| file.as_os_str().len() <= MAX_PATH_BYTES);
    let mut bytes = 0;
    let first = possible.take_while(|file| {
        bytes += file.as_os_str().len();
        bytes <= MAX_BYTES_OF_PATHS
    });
    first.map(|file| WorkPath::of(file)).collect()
}

impl Mailbox {
    /// The reservations of which `agent` must hear before it edits `files`. Each is given once for a file, so
    /// the same edit tried again finds none. If there is none, this takes no lock.
    pub fn before_edit(&self, agent: &str, files: &[PathBuf]) -> Result<Vec<Obstacle>> {
        // Resolving a path takes many system calls, and most edits meet no reservation to compare it with.
        let paths = LazyCell::new(|| work_paths(files));
        let is_clear = self.store.read(|tx| {
            Ok(!tx.reservations().has_any_but_of(agent)?
                || unheard_reservations(tx, agent, &paths)?.is_empty())
        })?;
        if is_clear {
            return Ok(Vec::new());
        }
        self.store.write_derived(|tx| {
            tx.edits().forget_expired()?;
            let mut obstacles = Vec::new();
            for (path, held) in unheard_reservations(tx, agent, &paths)? {
                // One agent may hold both a file and a folder around it.
                if !tx.edits().is_warned(path, agent, &warning_about(&held))? {
                    tx.edits()
                        .put(path, agent, &warning_about(&held), tx.now_ms() + WARNED_MS)?;
                    obstacles.push(Obstacle {
                        path: path.shown.clone(),
                        minutes_left: (held.expires - tx.now_ms() + 59_999) / 60_000,
                        holder: held.agent,
                    });
                }
            }
            Ok(obstacles)
        })
    }

    /// Records that `agent` has edited `files`, and gives the recent edits by others of which it has not heard.
    pub fn after_edit(&self, agent: &str, files: &[PathBuf]) -> Result<Vec<Overlap>> {
        let paths = work_paths(files);
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        self.store.write_derived(|tx| {
            let now = tx.now_ms();
            let mut overlaps = Vec::new();
            tx.edits().forget_expired()?;
            for path in &paths {
                tx.edits().put(path, agent, "", now + RECENT_MS)?;
                for (other, file) in tx.edits().other_editors(path, agent)? {
                    if state_of(tx, &other)?.state.has_left() {
                        continue;
                    }
                    let is_news = !tx.edits().is_warned(path, agent, &other)?;
                    tx.edits().put(path, agent, &other, now + WARNED_MS)?;
                    overlaps.extend(is_news.then(|| Overlap {
                        path: path.shown.clone(),
                        other,
                        is_same_file: file == path.on_disk,
                    }));
                }
            }
            Ok(overlaps)
        })
    }
}

/// A reservation that has ended and been made again is a new one.
fn warning_about(held: &Reservation) -> String {
    format!("{} {}", held.agent, held.since)
}

/// Each of `paths` with each reservation in force that covers it, and of which `agent` has not been warned.
fn unheard_reservations<'a>(
    tx: &Tx,
    agent: &str,
    paths: &'a [WorkPath],
) -> Result<Vec<(&'a WorkPath, Reservation)>> {
    let mut unheard = Vec::new();
    for held in tx.reservations().around(paths, agent, false)? {
        if state_of(tx, &held.agent)?.state.has_left() {
            continue;
        }
        for path in paths.iter().filter(|path| held.path.covers(path)) {
            if !tx.edits().is_warned(path, agent, &warning_about(&held))? {
                unheard.push((path, held.clone()));
            }
        }
    }
    Ok(unheard)
}
