//! The one way to connect to a mailbox file, and what keeps a connection safe if its files are deleted.
//!
//! Connections share their commits through the `-wal` and `-shm` files. If someone deletes those while a
//! connection is open, SQLite goes on using the deleted files, and the next process creates new ones. The
//! two then have different histories, and the last to close overwrites the other's. Three rules prevent that:
//!
//! - We do not create those files while another connection still has the mailbox open.
//! - A connection whose files have gone runs no more transactions, and saves its WAL as it closes.
//! - If another program has already created new files, that connection closes without touching anything.

use std::{
    cell::Cell,
    fs, io,
    ops::Deref,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, config::DbConfig, ffi};

use super::{MailboxFile, failure, retry_while_busy};
use crate::mail::error::{Error, Result};

/// A file's device and inode.
type FileId = (u64, u64);

pub struct FileConnection {
    pub connection: Connection,
    path: MailboxFile,
    id: Option<FileId>,
    /// The paths of the `-wal` and `-shm` files.
    wal_paths: [PathBuf; 2],
    /// The files at `wal_paths` that SQLite has opened, or None if it has not opened them yet.
    wal_ids: Cell<Option<[FileId; 2]>>,
    /// This field follows `connection` so that it is dropped after the connection has closed.
    #[cfg(all(feature = "node", target_os = "linux"))]
    guard: super::lock_guard::LockGuard,
}

impl FileConnection {
    /// Connects to the existing file at `path`, whose metadata is `file`.
    pub fn open(path: &MailboxFile, file: &fs::Metadata, busy_timeout: Duration) -> Result<Self> {
        let id = file_id(file);
        #[cfg(all(feature = "node", target_os = "linux"))]
        let guard = super::lock_guard::LockGuard::new(id.unwrap_or_default());
        let wal_paths = ["-wal", "-shm"].map(|suffix| path.beside(suffix));
        let connection = connect(path.real())?;
        if cfg!(unix) {
            wait_for_users_of_deleted_wal(&connection, path, &wal_paths, busy_timeout)?;
        }
        Ok(Self {
            connection,
            path: path.clone(),
            id,
            wal_paths,
            wal_ids: Cell::new(None),
            #[cfg(all(feature = "node", target_os = "linux"))]
            guard,
        })
    }

    /// Remembers which `-wal` and `-shm` files are in use. Call it in a transaction that has read the
    /// file, since SQLite opens them at the first read.
    pub fn track_wal(&self) {
        if self.wal_ids.get().is_none()
            && let Ok([Some(wal), Some(shm)]) = self.current_wal_ids()
        {
            self.wal_ids.set(Some([wal, shm]));
            #[cfg(all(feature = "node", target_os = "linux"))]
            self.guard.lock(&self.path);
        }
    }

    /// Whether the path still leads to the database file that is open.
    pub fn is_file_in_place(&self) -> io::Result<bool> {
        Ok(current_id(&self.path)? == self.id)
    }

    /// Whether other processes would find the `-wal` and `-shm` files that this connection uses.
    pub fn is_wal_in_place(&self) -> io::Result<bool> {
        self.wal_ids.get().map_or(Ok(true), |opened| {
            Ok(self.current_wal_ids()? == opened.map(Some))
        })
    }

    /// Whether the database, `-wal` and `-shm` files that are open are still the ones on disk.
    pub fn is_in_place(&self) -> bool {
        matches!(
            (self.is_file_in_place(), self.is_wal_in_place()),
            (Ok(true), Ok(true))
        )
    }

    pub fn wal_bytes(&self) -> u64 {
        fs::metadata(&self.wal_paths[0]).map_or(0, |wal| wal.len())
    }

    fn current_wal_ids(&self) -> io::Result<[Option<FileId>; 2]> {
        let [wal, shm] = &self.wal_paths;
        Ok([current_id(wal)?, current_id(shm)?])
    }
}

impl Deref for FileConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for FileConnection {
    fn drop(&mut self) {
        if let Some(opened) = self.wal_ids.get() {
            let current = self
                .wal_paths
                .each_ref()
                .map(|path| current_id(path).ok().flatten());
            if current
                .iter()
                .zip(opened)
                .any(|(now, ours)| now.is_some_and(|now| now != ours))
            {
                // Closing would otherwise write our outdated pages to the file and delete the new WAL.
                let _ = self.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            } else if current.contains(&None) {
                // SQLite's own final checkpoint is skipped if another process is testing the file's lock.
                let _ = self.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            }
        }
        #[cfg(all(feature = "node", target_os = "linux"))]
        self.guard.unlock();
    }
}

/// Opens a database file, whose path has no link in it, with the settings that all our connections have. It reads
/// nothing yet. SQLite itself follows no link in the place of the `-wal` and `-shm` files.
pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX
        | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    // A sandbox may have no writable folder for temporary files. With foreign keys on, rebuilding
    // `messages` would cascade into tables that the user has added. On macOS a plain fsync stops at the
    // drive's cache, and even a connection that only reads runs a checkpoint if it is the last to close.
    // Every write can leave an old copy of a row in free space, so every connection overwrites that.
    connection.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = OFF; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")?;
    Ok(connection)
}

/// Returns once the `-wal` and `-shm` files both exist, or no connection but this new one has the mailbox open.
fn wait_for_users_of_deleted_wal(
    connection: &Connection,
    path: &MailboxFile,
    wal_paths: &[PathBuf],
    busy_timeout: Duration,
) -> Result<()> {
    let probe = || {
        if wal_paths.iter().all(|path| path.exists()) || !is_open_elsewhere(connection) {
            return Ok(());
        }
        Err(failure::busy().into())
    };
    retry_while_busy(busy_timeout, probe).map_err(|_| Error::Busy {
        path: path.to_path_buf(),
        cause: "it stayed locked (if its -wal or -shm file was deleted, stop the programs \
                that still have it open, and close any other Mailbox in this one)"
            .into(),
    })
}

/// Every connection that uses a WAL holds a shared lock on the database file, so this tries for the exclusive one.
/// It asks SQLite's own file object, since any statement would create the WAL. `connection` must have read nothing.
#[allow(unsafe_code, reason = "rusqlite does not expose the file's locks")]
fn is_open_elsewhere(connection: &Connection) -> bool {
    let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: SQLite gives a pointer to the connection's open file, which lives as long as the connection. The locks
    // are taken in the order that SQLite requires, and the file is left unlocked, as its pager takes it to be.
    unsafe {
        let operation = ffi::SQLITE_FCNTL_FILE_POINTER;
        ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            operation,
            (&raw mut file).cast(),
        );
        let methods = file.as_ref().and_then(|file| file.pMethods.as_ref());
        let Some((lock, unlock)) = methods.and_then(|methods| methods.xLock.zip(methods.xUnlock))
        else {
            return false;
        };
        let mut outcome = lock(file, ffi::SQLITE_LOCK_SHARED);
        if outcome == ffi::SQLITE_OK {
            outcome = lock(file, ffi::SQLITE_LOCK_EXCLUSIVE);
        }
        unlock(file, ffi::SQLITE_LOCK_NONE);
        // The first statement meets any other failure again, and explains it.
        outcome == ffi::SQLITE_BUSY
    }
}

/// The identity of the file that `path` leads to now, or None if there is no file or it needs none.
fn current_id(path: &Path) -> io::Result<Option<FileId>> {
    if cfg!(windows) {
        return Ok(None);
    }
    // Once a file's times have been asked for, Linux records a new one at the next write, which slows the next sync.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        if let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
            let device = makedev(file.stx_dev_major, file.stx_dev_minor);
            return Ok(Some((device, file.stx_ino)));
        }
    }
    match fs::metadata(path) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        file => Ok(file_id(&file?)),
    }
}

#[cfg(unix)]
fn file_id(file: &fs::Metadata) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    Some((file.dev(), file.ino()))
}

/// Windows does not let an open database be deleted or replaced, so its files need no identity.
#[cfg(not(unix))]
fn file_id(_: &fs::Metadata) -> Option<FileId> {
    None
}
