//! The queue for SQLite's write lock, which has none of its own.
//!
//! Writers line up for a lock on an empty file beside the mailbox. They sleep in the kernel, and only the
//! one at the front polls SQLite. The queue is a courtesy: it guards no data, so any failure here only
//! means that a writer polls by itself.
//!
//! The kernel takes a killed writer out of the queue, and a stopped one too unless it is at the front. So
//! the front keeps setting the file's modification time, and if that stops, the others start a new file.

use std::{
    cell::Cell,
    fs::{self, File, TryLockError},
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::MailboxFile;

/// For this long after reaching the front, a connection may write again without going to the back.
/// Its page cache is then still good.
const TURN: Duration = Duration::from_millis(2);
const STALLED_AFTER: Duration = Duration::from_millis(250);

pub struct Queue {
    path: PathBuf,
    turn_began: Cell<Option<Instant>>,
}

/// The place at the front of the queue. Dropping it wakes the next writer.
pub struct Front<'a> {
    queue: &'a Queue,
    file: File,
}

/// Gives how much longer the caller will wait, or None if it has waited enough.
pub type TimeLeft<'a> = &'a mut dyn FnMut() -> Option<Duration>;

enum Waited {
    AtFront(File),
    Stalled,
    InVain,
}

impl Queue {
    pub fn of(mailbox: &MailboxFile) -> Self {
        Self {
            path: mailbox.beside("-queue"),
            turn_began: Cell::new(None),
        }
    }

    /// Whether a writer is waiting. The file exists only once a writer has had to wait.
    pub fn is_occupied(&self) -> bool {
        self.open(false).is_some_and(|file| is_locked(&file))
    }

    /// Whether trying the lock now would be pushing in.
    pub fn must_join(&self) -> bool {
        if self
            .turn_began
            .get()
            .is_some_and(|began| began.elapsed() < TURN)
        {
            return false;
        }
        self.turn_began.set(Some(Instant::now()));
        self.is_occupied()
    }

    /// Waits to be first. Gives None if the time runs out, or if there can be no queue here.
    pub fn join(&self, time_left: TimeLeft) -> Option<Front<'_>> {
        loop {
            let file = self.open(true)?;
            match if is_locked(&file) {
                self.wait(&file, time_left)
            } else {
                Waited::AtFront(file)
            } {
                Waited::AtFront(file) => {
                    return Some(Front { queue: self, file }).inspect(Front::beat);
                }
                // Another writer may have started the new file already.
                Waited::Stalled
                    if fs::symlink_metadata(&self.path).is_ok_and(|file| is_stalled(&file)) =>
                {
                    fs::remove_file(&self.path).ok()?;
                }
                Waited::Stalled => {}
                Waited::InVain => return None,
            }
        }
    }

    fn wait(&self, watched: &File, time_left: TimeLeft) -> Waited {
        // On Windows a handle that waits for a lock can do nothing else, so this is a second one.
        let Some(file) = self.open(false) else {
            return Waited::Stalled;
        };
        // Waiting for a file's lock has no timeout, so a thread does it. If we have left when it gets the
        // lock, the file is dropped, which passes the lock on.
        let (sender, reached) = mpsc::sync_channel(1);
        let wait = move || file.lock().map(|()| sender.send(file));
        if thread::Builder::new()
            .name("agent-mail-queue".into())
            .stack_size(64 << 10)
            .spawn(wait)
            .is_err()
        {
            return Waited::InVain;
        }
        while let Some(left) = time_left() {
            match reached.recv_timeout(left.min(STALLED_AFTER / 2)) {
                Ok(file) => return Waited::AtFront(file),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(_) if watched.metadata().is_ok_and(|file| is_stalled(&file)) => {
                    return Waited::Stalled;
                }
                Err(_) => {}
            }
        }
        Waited::InVain
    }

    fn open(&self, creates: bool) -> Option<File> {
        let mut options = File::options();
        // Sandboxed agents can put anything at this path, such as a link or a pipe.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600),
            libc::O_NOFOLLOW | libc::O_NONBLOCK,
        );
        options
            .write(true)
            .create(creates)
            .truncate(false)
            .open(&self.path)
            .ok()
    }
}

/// Takes the file's lock if it is free.
fn is_locked(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// A time in the future counts as long ago, since the clock has been set back.
fn age(time: std::io::Result<SystemTime>) -> Duration {
    time.ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or(Duration::MAX)
}

fn is_stalled(file: &fs::Metadata) -> bool {
    age(file.modified()) > STALLED_AFTER
}

impl Front<'_> {
    /// Tells the writers behind that this one is still running.
    pub fn beat(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }
}

impl Drop for Front<'_> {
    fn drop(&mut self) {
        self.queue.turn_began.set(Some(Instant::now()));
        // Windows may take its time to unlock a file that is only closed.
        let _ = self.file.unlock();
    }
}
