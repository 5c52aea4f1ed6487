//! Descriptor 1, used directly: `std::io::stdout` reports a write to a bad descriptor as success,
//! and fails on an inherited pipe that is non-blocking.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use crate::process::signals;

static CLOSED_AT_START: AtomicBool = AtomicBool::new(false);

/// Rust's runtime puts /dev/null in place of a closed descriptor 1, and `read` would then mark mail
/// that nobody saw. So this runs before the runtime does.
#[allow(unsafe_code, reason = "there is no safe way to run before main")]
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static CHECK_AT_START: extern "C" fn() = {
    extern "C" fn check() {
        // SAFETY: F_GETFL takes no pointer, and only reports on the descriptor.
        let flags = unsafe { libc::fcntl(1, libc::F_GETFL) };
        CLOSED_AT_START.store(
            flags == -1 || flags & libc::O_ACCMODE == libc::O_RDONLY,
            Ordering::Relaxed,
        );
    }
    check
};

fn becomes_writable(milliseconds: i32) -> io::Result<bool> {
    if CLOSED_AT_START.load(Ordering::Relaxed) {
        return Err(Errno::BADF.into());
    }
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    match poll(
        &mut watched,
        Some(&Timespec {
            tv_sec: 0,
            tv_nsec: (milliseconds * 1_000_000).into(),
        }),
    ) {
        Err(Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
        Ok(_)
            if watched[0]
                .revents()
                .intersects(PollFlags::ERR | PollFlags::HUP) =>
        {
            Err(Errno::PIPE.into())
        }
        // macOS cannot poll devices and answers NVAL, so it is left to the write to report any failure.
        Ok(ready) => Ok(ready > 0),
    }
}

pub fn is_writable() -> io::Result<bool> {
    becomes_writable(0)
}

pub fn wait_until_writable() -> io::Result<()> {
    while !becomes_writable(200)? {
        if signals::is_stopping() {
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    Ok(())
}

pub fn write(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        // A writable pipe takes this much without blocking, so a stalled reader cannot hide a signal.
        wait_until_writable()?;
        match rustix::io::write(io::stdout(), &bytes[..bytes.len().min(4096)]) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
