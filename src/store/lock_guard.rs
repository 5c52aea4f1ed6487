//! Keeps a mailbox safe in a process that runs other people's code.
//!
//! SQLite tells other processes that it is using the file through POSIX locks, and a process loses
//! those when it closes any descriptor of the file, as `fs.readFile` does. The next process to exit
//! then deletes the WAL under us, and what we write afterwards is lost. So we hold the same two
//! read locks again as Linux's open-file-description locks, which no other close can drop.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs::File,
    os::fd::AsRawFd,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::MailboxFile;

/// The bytes that an open WAL connection keeps read-locked, from SQLite's file format: the shared
/// range of the database, and the "in use" byte of the `-shm` file.
const LOCKS: [(&str, i64, i64); 2] = [("", 0x4000_0002, 510), ("-shm", 128, 1)];

#[derive(Default)]
struct Users {
    connected: usize,
    locked: usize,
    /// These stay open until the last connection has closed, as closing them drops SQLite's locks too.
    files: Vec<File>,
}

static USERS: Mutex<BTreeMap<(u64, u64), Users>> = Mutex::new(BTreeMap::new());

fn users() -> MutexGuard<'static, BTreeMap<(u64, u64), Users>> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Create the guard before connecting, and call `lock` once SQLite has opened the WAL. Call `unlock`
/// before closing the connection, and drop the guard after that.
pub struct LockGuard {
    identity: (u64, u64),
    is_locked: Cell<bool>,
}

impl LockGuard {
    pub fn new(identity: (u64, u64)) -> Self {
        users().entry(identity).or_default().connected += 1;
        Self {
            identity,
            is_locked: Cell::new(false),
        }
    }

    pub fn lock(&self, path: &MailboxFile) {
        let mut users = users();
        let users = users.entry(self.identity).or_default();
        if users.locked == 0 {
            for (suffix, start, length) in LOCKS {
                if let Ok(file) = File::open(path.beside(suffix)) {
                    set_lock(&file, libc::F_RDLCK, start, length);
                    users.files.push(file);
                }
            }
        }
        users.locked += 1;
        self.is_locked.set(true);
    }

    /// Lets the closing connection checkpoint the WAL into the file, if it is the last.
    pub fn unlock(&self) {
        let mut users = users();
        let users = users.entry(self.identity).or_default();
        users.locked -= usize::from(self.is_locked.take());
        if users.locked == 0 {
            users
                .files
                .iter()
                .for_each(|file| set_lock(file, libc::F_UNLCK, 0, 0));
        }
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let mut all = users();
        let users = all.entry(self.identity).or_default();
        users.connected -= 1;
        if users.connected == 0 {
            all.remove(&self.identity);
        }
    }
}

/// Failure leaves us as safe as any other user of SQLite, so it is not reported.
#[allow(unsafe_code, reason = "rustix has no open-file-description locks")]
fn set_lock(file: &File, kind: libc::c_int, start: i64, length: i64) {
    // SAFETY: `flock` is plain integers, for which zero is valid, and it outlives the call.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        lock.l_type = kind as _;
        lock.l_start = start as _;
        lock.l_len = length as _;
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock);
    }
}
