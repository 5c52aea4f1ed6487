//! The Windows bell: a ring rewrites a file named for the recipient, in a folder that waiting
//! processes watch.

use std::{io::Write, path::Path};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use super::file_name;
use crate::{mail::address::EVERYONE, platform::working_folder};

const EVERYONE_FILE: &str = "everyone";
/// This prefix keeps a project called `con` or `nul` from naming a device.
const PREFIX: &str = "to-";

pub struct Bell(Option<RecommendedWatcher>);

impl Bell {
    pub fn open(folder: &Path, on_ring: impl Fn(&str) + Send + 'static) -> Option<Self> {
        working_folder::open_or_create(folder).ok()?;
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            for path in event.into_iter().flat_map(|event| event.paths) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                on_ring(
                    &name
                        .strip_prefix(PREFIX)
                        .map_or(EVERYONE.into(), |agent| agent.replace('.', ":")),
                );
            }
        })
        .ok()?;
        watcher.watch(folder, RecursiveMode::NonRecursive).ok()?;
        Some(Self(Some(watcher)))
    }

    /// There is nothing to add, because the watcher covers the whole folder.
    pub fn add_recipient(&self, _: &str) {}

    pub fn remove_recipient(&self, _: &str) {}
}

impl Drop for Bell {
    fn drop(&mut self) {
        // Stopping may wait for the watcher's thread, which may be waiting for the lock our caller holds.
        let watcher = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(watcher));
    }
}

pub fn ring(folder: &Path, recipient: &str) {
    let name = if recipient == EVERYONE {
        EVERYONE_FILE.into()
    } else {
        PREFIX.to_owned() + &file_name(recipient)
    };
    let mut options = working_folder::file_options();
    options.write(true).create(true).truncate(true);
    let _ = working_folder::open(folder)
        .and_then(|folder| folder.open_with(name, &options)?.write_all(b"!"));
}
