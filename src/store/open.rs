//! Creating and opening the mailbox file.

use std::{
    cell::Cell,
    fs, io,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use rusqlite::config::DbConfig;

use super::{
    Durability, MailboxFile, Tx, connection::FileConnection, failure, migrations, queue::Queue,
    retry_while_busy,
};
use crate::mail::error::Result;

const CHECKPOINT_PAGES: i32 = 2000;
/// Above what `CHECKPOINT_PAGES` take, so that a WAL of the usual size is reused, which is faster than growing it.
const LARGE_WAL_BYTES: u64 = 12 << 20;

/// A connection that may write, to a file that is known to be a mailbox.
pub struct Database {
    pub connection: FileConnection,
    pub queue: Queue,
    durability: Cell<Option<Durability>>,
    /// How many pages the WAL had at our last commit.
    wal_pages: Arc<AtomicI32>,
    /// Whether the user has added triggers, as of the `schema_version` beside it.
    has_user_triggers: Cell<Option<(i64, bool)>>,
}

impl Database {
    pub fn open(path: &MailboxFile, busy_timeout: Duration) -> Result<Self> {
        path.check_disk()?;
        let mut connection = FileConnection::open(path, &ensure_file(path)?, busy_timeout)?;
        // This hook replaces SQLite's own, which would checkpoint before the recipient has been woken.
        let wal_pages = Arc::new(AtomicI32::new(0));
        let pages = wal_pages.clone();
        connection
            .connection
            .wal_hook(Some(move |_: &mut _, count| {
                pages.store(count, Ordering::Relaxed);
                Ok(())
            }))?;
        retry_while_busy(busy_timeout, || {
            // The format is checked before the switch to WAL, so that a file we cannot use stays untouched.
            let format = migrations::usable_format(&Tx::begin(&connection, "BEGIN")?, path)?;
            // Pages are small because a send changes a few bytes in each of nine. An existing file keeps its size.
            connection.execute_batch("PRAGMA page_size = 2048")?;
            let mode: String =
                connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
            if mode != "wal" {
                let remedy = "Set AGENT_MAIL_DB to a path on a local disk.";
                return Err(failure::storage(
                    path,
                    "its file system does not support SQLite's WAL",
                    remedy,
                ));
            }
            let tx = Tx::begin(&connection, "BEGIN")?;
            tx.number("PRAGMA user_version", [])?;
            connection.track_wal();
            let is_empty = format == 0 && !tx.knows_table("messages")?;
            drop(tx);
            if is_empty {
                migrations::create(&connection, path)
            } else {
                Ok(())
            }
        })?;
        Ok(Self {
            connection,
            queue: Queue::of(path),
            durability: Cell::new(None),
            has_user_triggers: Cell::new(None),
            wal_pages,
        })
    }

    pub fn set_durability(&self, durability: Durability) -> Result<()> {
        if self.durability.get() != Some(durability) {
            self.connection.execute_batch(match durability {
                Durability::Power => "PRAGMA synchronous = FULL",
                Durability::Process => "PRAGMA synchronous = NORMAL",
            })?;
            self.durability.set(Some(durability));
        }
        Ok(())
    }

    /// Our triggers are for other programs, so our connections run none. But SQLite can only run all triggers or none,
    /// and those that the user has added must see our writes too. Gives true if triggers are to run.
    pub fn run_triggers_if_user_has_any(&self, tx: &Tx) -> Result<bool> {
        let version = tx.number("PRAGMA schema_version", [])?;
        if let Some((_, has_any)) = self
            .has_user_triggers
            .get()
            .filter(|(known, _)| *known == version)
        {
            return Ok(has_any);
        }
        let has_any = tx.exists(migrations::USER_TRIGGERS, [])?;
        self.has_user_triggers.set(Some((version, has_any)));
        Ok(self
            .connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, has_any)?)
    }

    /// Copies a long WAL into the file. If that cannot be done now, the next commit tries again.
    pub fn checkpoint_if_due(&self) {
        let pages = self.wal_pages.swap(0, Ordering::Relaxed);
        // A long job that has just filled a large WAL will do so again.
        if pages >= CHECKPOINT_PAGES && self.checkpoint() && pages < 2 * CHECKPOINT_PAGES {
            self.trim_wal();
        }
    }

    pub fn trim_wal(&self) {
        if self.connection.wal_bytes() > LARGE_WAL_BYTES {
            self.empty_wal();
        }
    }

    /// Gives false if another connection is in the way.
    pub fn empty_wal(&self) -> bool {
        let is_busy = |row: &rusqlite::Row| row.get(0);
        // TRUNCATE holds the write lock, so the copying is done first.
        self.checkpoint()
            && !self
                .connection
                .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], is_busy)
                .unwrap_or(true)
    }

    /// Gives true if the whole WAL is then in the file.
    fn checkpoint(&self) -> bool {
        let is_whole = |row: &rusqlite::Row| {
            row.try_into()
                .map(|(busy, all, copied): (bool, i64, i64)| !busy && all == copied)
        };
        self.connection.is_wal_in_place().unwrap_or(false)
            && self
                .connection
                .query_row("PRAGMA wal_checkpoint(PASSIVE)", [], is_whole)
                .unwrap_or(false)
    }
}

fn ensure_file(path: &MailboxFile) -> Result<fs::Metadata> {
    // Closing our descriptor of a new file would drop the locks of any thread that had opened it since.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    if path
        .metadata()
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    {
        // Unlike a plain `create`, this follows no link that has appeared since.
        match private_options(path.real())
            .and_then(|mut options| options.create_new(true).open(path.real()))
        {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return path.check_kind(Err(error));
            }
            _ => {}
        }
    }
    path.check_kind(path.metadata())
}

/// Opens a file for writing. If it or its folder is new, only the user may enter.
#[cfg(feature = "cli")]
pub fn open_private(path: &Path) -> io::Result<fs::File> {
    private_options(path)?
        .create(true)
        .truncate(false)
        .open(path)
}

/// Makes the folder of `path`, and gives the options for writing a file there that only the user may open.
fn private_options(path: &Path) -> io::Result<fs::OpenOptions> {
    let mut folder = fs::DirBuilder::new();
    let mut file = fs::OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder
        .recursive(true)
        .create(path.parent().unwrap_or(path))?;
    file.write(true);
    Ok(file)
}
