//! Recording and waking the windows that have had no prompt. Codex runs no hook until then, but it does start our MCP
//! server, which all the daemon's threads in one folder share.

use std::{
    collections::{BTreeSet, HashSet},
    env, fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    Codex,
    daemon::{self, Thread},
    transcript::forked_from,
};
use crate::{
    mail::error::Result,
    mailbox::Mailbox,
    platform::{paths::real_path, user_folders::path_from_env},
    process::{output, unopened_mailbox_refusing_link},
    runtimes::{Event, hook::Hook, input::Input, server::Caller, variable::free_windows},
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// While an open thread is none of the daemon's, as under `codex exec`, it is asked again at intervals that double up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After `/new`, the former thread may hold the window and its name for a moment.
const HAND_OVER: Duration = Duration::from_secs(3);

/// The ids of the threads that any Codex has open. Listing its locks costs far less than asking the daemon.
fn open_threads() -> BTreeSet<String> {
    let home = env::home_dir().unwrap_or_default().join(".codex");
    let locks = fs::read_dir(path_from_env("CODEX_HOME", home).join("thread-writer-locks"));
    let names = locks.into_iter().flatten().flatten();
    names
        .filter_map(|lock| Some(lock.file_name().to_str()?.strip_suffix(".lock")?.to_owned()))
        .filter(|id| !id.starts_with('.'))
        .collect()
}

/// Gives each new or resumed window on the caller's folder a record and a waiter, which its hooks take over at its
/// first prompt. `host` is the daemon.
pub fn stand_in_for_hooks(caller: &Caller, host: &str, is_ending: &dyn Fn() -> bool) -> Result<()> {
    let mailbox = unopened_mailbox_refusing_link()?;
    let folder = real_path(&caller.folder);
    let mut stand_ins: Vec<StandIn> = Vec::new();
    let mut settled = HashSet::new();
    let mut open = BTreeSet::new();
    let mut changed_at = Instant::now();
    let mut ask_at = changed_at;
    while !is_ending() {
        let now = Instant::now();
        let listed = open_threads();
        if listed != open {
            (open, changed_at, ask_at) = (listed, now, now);
            settled.retain(|id| open.contains(id));
            for closed in stand_ins.extract_if(.., |stand_in| !open.contains(&stand_in.id)) {
                closed.end(&mailbox, host);
            }
        }
        let is_unsettled = |id: &String| open.contains(id) && !settled.contains(id);
        if now >= ask_at && open.iter().any(is_unsettled) {
            ask_at = now + (now - changed_at).min(LONGEST_PAUSE);
            for thread in daemon::threads(is_unsettled).unwrap_or_default() {
                let id = thread.id.clone();
                let is_ours = thread.is_conversation && real_path(&thread.cwd) == folder;
                let stored = mailbox.conversation(&id)?;
                if is_ours
                    && !stored
                        .as_ref()
                        .is_some_and(|stored| stored.live && stored.host == host)
                {
                    let may_be_handed_over = now - changed_at < HAND_OVER
                        && thread.transcript.as_deref().and_then(forked_from).is_none()
                        && free_windows(&mailbox, &Codex, host, &id, &folder)?.is_empty();
                    if may_be_handed_over || !thread.is_idle {
                        continue;
                    }
                    let turn = stored.map(|stored| stored.turn).unwrap_or_default();
                    stand_ins.extend(StandIn::start(caller, thread, turn));
                }
                settled.insert(id);
            }
        }
        thread::park_timeout(LOOK_EVERY);
    }
    for stand_in in stand_ins {
        stand_in.end(&mailbox, host);
    }
    Ok(())
}

/// The waiter of one thread.
struct StandIn {
    id: String,
    /// The conversation's latest turn at the start. Only a hook records another.
    turn: String,
    is_ending: Arc<AtomicBool>,
    nudge: SyncSender<()>,
    waiter: JoinHandle<()>,
}

impl StandIn {
    fn start(caller: &Caller, thread: Thread, turn: String) -> Option<Self> {
        let hook = Hook {
            runtime: &Codex,
            agent: caller.flag.clone(),
            mailbox: None,
            wait: true,
            wake: false,
            session: None,
        };
        let input = Input {
            session_id: Some(thread.id.clone()),
            cwd: Some(thread.cwd),
            transcript_path: thread.transcript,
            source: Some("resume".into()),
            ..Input::default()
        };
        let is_ending = Arc::new(AtomicBool::new(false));
        let (nudge, nudges) = mpsc::sync_channel(1);
        let nudges = (nudge.clone(), nudges);
        let flag = is_ending.clone();
        let wait = move || {
            let is_ending = || flag.load(Ordering::Relaxed);
            let waited = hook
                .open()
                .and_then(|mailbox| hook.call(mailbox, &input, &Event::Start))
                .and_then(|call| call.wait_on_thread(&Event::Start, nudges, &is_ending));
            if let Some(error) = waited.err().filter(|_| !is_ending()) {
                output::warning(&error.to_string());
            }
        };
        Some(Self {
            id: thread.id,
            turn,
            is_ending,
            nudge,
            waiter: thread::Builder::new().spawn(wait).ok()?,
        })
    }

    /// Ends the conversation too, unless hooks have taken it over. None may come, as when they are not trusted.
    fn end(self, mailbox: &Mailbox, host: &str) {
        self.is_ending.store(true, Ordering::Relaxed);
        let _ = self.nudge.try_send(());
        let _ = self.waiter.join();
        let stored = mailbox.conversation(&self.id).ok().flatten();
        if stored.is_some_and(|stored| stored.turn == self.turn) {
            let _ = mailbox.end(&self.id, host);
        }
    }
}
