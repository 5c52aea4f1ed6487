//! What an agent is told before and after it edits files.

use std::{cell::LazyCell, path::PathBuf};

use crate::{
    mail::{error::Result, refs::MAX_PATH_BYTES},
    mailbox::Mailbox,
    platform::work_path::WorkPath,
    store::Tx,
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
        let (paths, now) = (
            LazyCell::new(|| work_paths(files)),
            self.now().as_millisecond(),
        );
        let find = |tx: &Tx, records: bool| {
            let mut obstacles = Vec::new();
            for held in
                self.held_by_others(tx, agent, |held| paths.iter().any(|path| held.covers(path)))?
            {
                // A reservation that has ended and been made again is a new one.
                let reservation = format!("{} {}", held.agent, held.since);
                for path in paths.iter().filter(|path| held.path.covers(path)) {
                    if !tx.is_warned(path, agent, &reservation, now)? {
                        obstacles.push(Obstacle {
                            path: path.shown.clone(),
                            holder: held.agent.clone(),
                            minutes_left: (held.expires - now + 59_999) / 60_000,
                        });
                        if records {
                            tx.put_edit(path, agent, &reservation, now + WARNED_MS)?;
                        }
                    }
                }
            }
            Ok(obstacles)
        };
        if self.store.read(|tx| find(tx, false))?.is_empty() {
            return Ok(Vec::new());
        }
        self.store
            .write_derived(|tx| tx.forget_expired_edits(now).and_then(|()| find(tx, true)))
    }

    /// Records that `agent` has edited `files`, and gives the recent edits by others of which it has not heard.
    pub fn after_edit(&self, agent: &str, files: &[PathBuf]) -> Result<Vec<Overlap>> {
        let paths = work_paths(files);
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        self.store.write_derived(|tx| {
            let (mut overlaps, now) = (Vec::new(), self.now().as_millisecond());
            tx.forget_expired_edits(now)?;
            for path in &paths {
                tx.put_edit(path, agent, "", now + RECENT_MS)?;
                for (other, file) in tx.other_editors(path, agent, now)? {
                    if self.state_of(tx, &other)?.state.has_left() {
                        continue;
                    }
                    let is_news = !tx.is_warned(path, agent, &other, now)?;
                    tx.put_edit(path, agent, &other, now + WARNED_MS)?;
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
