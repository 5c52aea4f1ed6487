//! Ending the process tidily when a signal, or the end of its launcher, asks for that.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use signal_hook::consts::{SIGINT, SIGTERM};

pub use crate::platform::program::LAUNCHER_VARIABLE;

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The signal that asked us to stop.
pub fn signal() -> Option<i32> {
    Some(SIGNAL.load(Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
}

pub fn is_stopping() -> bool {
    signal().is_some() || is_orphan()
}

/// Dies of the signal that was caught, if any, so that the parent sees the true cause.
pub fn obey_signal() {
    if let Some(signal) = signal() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

#[cfg(unix)]
fn is_orphan() -> bool {
    static LAUNCHER: LazyLock<Option<i32>> =
        LazyLock::new(|| std::env::var(LAUNCHER_VARIABLE).ok()?.parse().ok());
    LAUNCHER.is_some_and(|launcher| {
        rustix::process::Pid::as_raw(rustix::process::getppid()) != launcher
    })
}

/// Nothing is needed here, because Node puts its children in a job object that ends them with it.
#[cfg(not(unix))]
fn is_orphan() -> bool {
    false
}

/// A launcher that is killed outright cannot pass the signal on. Linux can do it for us; elsewhere
/// a wait notices at its next tick.
pub fn end_with_launcher() {
    #[cfg(target_os = "linux")]
    if std::env::var_os(LAUNCHER_VARIABLE).is_some() {
        let _ =
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM));
    }
}

/// The signals to catch include SIGHUP, unless `nohup` has asked us to ignore it.
#[cfg(unix)]
#[allow(
    unsafe_code,
    reason = "signal-hook cannot tell whether a signal is ignored"
)]
fn stop_signals() -> impl Iterator<Item = i32> {
    // SAFETY: zero is a valid `sigaction`, and with no new action given the call only fills it in.
    let ignored = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    };
    [SIGINT, SIGTERM]
        .into_iter()
        .chain((!ignored).then_some(libc::SIGHUP))
}

#[cfg(not(unix))]
fn stop_signals() -> [i32; 2] {
    [SIGINT, SIGTERM]
}

/// Turns the signals that end a process into a request to stop, and a call of `nudge`.
pub fn catch_signals(nudge: impl Fn() + Send + 'static) {
    for signal in stop_signals() {
        let _ = signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize);
    }
    // This uses a pipe because signal-hook's iterator needs a socket. If there is no pipe, the wait notices
    // the signal at its next tick.
    #[cfg(unix)]
    if let Ok((mut reader, writer)) = std::io::pipe() {
        for signal in stop_signals() {
            let _ = writer
                .try_clone()
                .and_then(|writer| signal_hook::low_level::pipe::register(signal, writer));
        }
        let _ = std::thread::Builder::new().spawn(move || {
            while std::io::Read::read_exact(&mut reader, &mut [0]).is_ok() {
                nudge();
            }
        });
    }
    #[cfg(not(unix))]
    drop(nudge);
}

/// Catches the quit signal too, for a process that must restore the terminal before it ends.
pub fn catch_quit() {
    #[cfg(unix)]
    let _ =
        signal_hook::flag::register_usize(libc::SIGQUIT, SIGNAL.clone(), libc::SIGQUIT as usize);
}
