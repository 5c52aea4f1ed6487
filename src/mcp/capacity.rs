//! How many calls run at once. Each takes a thread and a connection, so a flood of them must not all start.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::tools::Tool;
use crate::mail::error::{Error, Result};

const MAX_CALLS: usize = 16;
const MAX_WAITS: usize = 200;

pub struct Capacity {
    calls: Semaphore,
    waits: Semaphore,
}

impl Capacity {
    pub fn new() -> Self {
        share_one_heap();
        Self {
            calls: Semaphore::new(MAX_CALLS),
            waits: Semaphore::new(MAX_WAITS),
        }
    }

    /// A quick call waits for its turn. A wait is refused instead, since its turn may be an hour away.
    pub async fn admit(&self, tool: &Tool) -> Result<SemaphorePermit<'_>> {
        if tool.name != "mail_wait" {
            return self.calls.acquire().await.map_err(|_| Error::Closed);
        }
        self.waits.try_acquire().map_err(|_| {
            Error::Missing(format!(
                "{MAX_WAITS} calls of mail_wait are running, which is the limit. Let one end, or cancel it."
            ))
        })
    }
}

/// glibc would reserve 64 MiB for each thread, which soon exhausts a cap on address space.
fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "the allocator's settings have no safe wrapper")]
    // SAFETY: The call takes two integers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
