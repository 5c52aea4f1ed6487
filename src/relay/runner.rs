//! The running relay: its start, its end, and what its parts share.
//!
//! Its state is all in the mailbox, so a new connection, like a new process, goes on from there.

use std::{cell::RefCell, collections::HashSet, sync::Arc, time::Duration};

use tokio::{sync::Notify, time::timeout};

use super::{
    RelayError,
    files::{FileThread, UploadGate},
    fleet::warnings::about_pairings,
    resolver,
    settings::{Folder, Settings},
    status::lost,
};
use crate::{
    mail::{
        change::Rejection,
        error::{Error, Result},
    },
    mailbox::{Mailbox, sync::receive::Received},
    process::{output, signals, waiting},
};

pub(super) const SUBJECT: &str = "agent-mail";
/// How often the relay looks for changes to the mailbox or the settings that woke nobody.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The target size of one envelope, and of the envelopes that are applied in one transaction.
pub(super) const BATCH_BYTES: usize = 128 << 10;
/// The room allowed for the NATS headers of each envelope.
pub(super) const HEADER_BYTES: usize = 256;

/// Why a connection has ended.
pub(super) enum Disconnect {
    /// The network or the server failed, and connecting again may help.
    Network(String),
    /// The mailbox is locked.
    Busy(Error),
    Fatal(Error),
    /// The settings or the position in the stream have changed, so the work starts afresh.
    SettingsChanged,
}

impl From<Error> for Disconnect {
    fn from(error: Error) -> Self {
        if error.retryable() {
            Self::Busy(error)
        } else {
            Self::Fatal(error)
        }
    }
}

impl Disconnect {
    pub fn into_problem(self) -> String {
        match self {
            Self::Network(problem) => problem.trim_end_matches('.').into(),
            Self::Busy(error) | Self::Fatal(error) => error.to_string(),
            Self::SettingsChanged => "the settings have changed".into(),
        }
    }
}

pub(super) fn network_error(doing: &'static str) -> impl Fn(async_nats::Error) -> Disconnect {
    move |error| Disconnect::Network(format!("{doing}: {error}"))
}

pub(super) struct Runner<'a> {
    pub folder: &'a Folder,
    pub mailbox: &'a Mailbox,
    /// Notified whenever an agent-mail process changes the mailbox.
    pub changed: Arc<Notify>,
    pub uploads: UploadGate,
    /// The warnings printed so far. None is repeated, because a flood could fill stderr's pipe and block the relay.
    pub warned: RefCell<HashSet<String>>,
}

/// Runs until a signal comes.
pub fn run(folder: &Folder, from_start: bool) -> Result<()> {
    let settings = folder.load()?;
    let mailbox = settings.open_mailbox()?;
    folder.keyring(&settings).and(settings.server.check())?;
    let _lock = folder
        .lock_for_running()?
        .ok_or(RelayError::AlreadyRunning)?;
    let prepare = || {
        // The file may have been deleted or restored since `init`.
        folder.serve(&mailbox, &settings)?;
        mailbox.note_connection(Some("connecting"))?;
        if from_start {
            mailbox.rewind(false).map(drop)
        } else {
            Ok(())
        }
    };
    waiting::persistently(prepare)?;
    for (problem, fix) in about_pairings(&settings) {
        output::warning(&format!("{problem} {fix}"));
    }
    resolver::prepare();

    let changed = Arc::new(Notify::new());
    let stop = Arc::new(Notify::new());
    let ring = changed.clone();
    let signal = stop.clone();
    let _bell = mailbox.on_change(move || ring.notify_one());
    signals::catch_signals(move || signal.notify_one());
    // The NATS client runs on a worker thread, so that it answers pings while this thread waits for the mailbox.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    let runtime =
        runtime.map_err(|error| Error::Output(format!("The relay cannot start: {error}.")))?;
    let uploads = UploadGate::default();
    let mut files =
        FileThread::start(folder, &settings, uploads.clone(), runtime.handle().clone())?;
    let runner = Runner {
        folder,
        mailbox: &mailbox,
        changed,
        uploads,
        warned: RefCell::default(),
    };
    let outcome = runtime.block_on(async {
        let stopped = async {
            while !signals::is_stopping() {
                let _ = timeout(POLL_INTERVAL, stop.notified()).await;
            }
        };
        tokio::select! {
            error = runner.keep_connected() => Err(error),
            error = files.failure() => Err(error),
            () = stopped => Ok(()),
        }
    });
    files.stop();
    // Until its heartbeat is overdue, a first use of an address would otherwise wait for a bid to be published.
    let _ = mailbox.with_busy_timeout(Duration::ZERO, || mailbox.note_connection(Some("stopped")));
    runtime.shutdown_background();
    outcome
}

impl Runner<'_> {
    pub(super) fn warn_once(&self, notice: String) {
        if self.warned.borrow_mut().insert(notice.clone()) {
            output::warning(&notice);
        }
    }

    pub(super) fn warn_about(&self, received: &Received) {
        if received.has_lost {
            self.warn_once(lost().join(" "));
        }
        received
            .rejected
            .iter()
            .for_each(|reason| self.warn_rejected(*reason));
    }

    pub(super) fn warn_rejected(&self, reason: Rejection) {
        self.warn_once(format!(
            "An envelope was rejected as {}. For the counts: agent-mail relay status",
            reason.name()
        ));
    }

    /// Ends the connection if the settings have changed. If instead the mailbox's copy of the name or the projects
    /// has, that is put back.
    pub(super) fn check_settings(&self, settings: &Settings) -> Result<(), Disconnect> {
        if self
            .mailbox
            .is_relayed_as(&settings.name, &settings.projects)?
        {
            return self.check_unchanged(settings);
        }
        // `relay init` changes the mailbox before the settings, and holds this lock until it has done both.
        let _lock = self.folder.lock_for_change()?;
        self.check_unchanged(settings)?;
        Ok(self.folder.serve(self.mailbox, settings)?)
    }

    pub(super) fn check_unchanged(&self, settings: &Settings) -> Result<(), Disconnect> {
        if self.folder.load()? == *settings {
            Ok(())
        } else {
            Err(Disconnect::SettingsChanged)
        }
    }
}
