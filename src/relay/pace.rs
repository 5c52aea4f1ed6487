//! Telling a slow link from a dead one: how much to put on it at once, and how long to wait for an answer.

use std::{pin::pin, sync::atomic::Ordering::Relaxed, time::Duration};

use async_nats::Client;
use tokio::time::timeout;

/// How long the server may owe an answer before the connection is given up.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// This stands for no time limit in the client library, which cannot tell a slow link from a dead one.
pub(super) const NO_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// How long one transfer should take. The server cuts a client off if a write to it blocks for ten seconds.
const TRANSFER: Duration = Duration::from_secs(2);
const FIRST_BYTES: usize = 16 << 10;
const MIN_BYTES: usize = 4 << 10;
/// A short transfer may have fitted a burst allowance, so it vouches for only this many times its size.
const MAX_GROWTH: f64 = 8.0;
/// Fewer bytes than this do not count as progress, since the pings of one wait could account for them.
const NOISE_BYTES: u64 = 512;
const TICK: Duration = Duration::from_secs(1);

/// How many bytes one direction of a connection carries in the time of a transfer.
pub(super) struct Pace {
    pub bytes: usize,
    max_bytes: usize,
}

impl Pace {
    pub fn up_to(max_bytes: usize) -> Self {
        Self {
            bytes: FIRST_BYTES,
            max_bytes,
        }
    }

    pub fn record(&mut self, bytes: usize, took: Duration) {
        let fits = (bytes as f64 * TRANSFER.div_duration_f64(took).min(MAX_GROWTH)) as usize;
        // A small transfer that was on time does not show that a larger one would be late, so it never lowers the pace.
        let floor = if took <= TRANSFER {
            self.bytes
        } else {
            MIN_BYTES
        };
        self.bytes = fits.clamp(floor, self.max_bytes);
    }

    /// How long `bytes` take if the link falls to a quarter of this pace.
    pub fn time_for(&self, bytes: usize) -> Duration {
        TRANSFER.mul_f64(4.0 * bytes as f64 / self.bytes as f64)
    }
}

/// Waits for `answer`, and gives None after `idle_timeout`. The wait starts again whenever more of an unfinished message
/// arrives, since the answer is either that message or behind it.
pub(super) async fn with_idle_timeout<T>(
    client: &Client,
    idle_timeout: Duration,
    answer: impl Future<Output = T>,
) -> Option<T> {
    let statistics = client.statistics();

    let mut answer = pin!(answer);
    let mut waited = Duration::ZERO;
    let mut messages = statistics.in_messages.load(Relaxed);
    let mut bytes = statistics.in_bytes.load(Relaxed);
    // Ticks are counted, so that time which this thread spends waiting for the mailbox is not held against the server.
    while waited < idle_timeout {
        if let Ok(answer) = timeout(TICK, &mut answer).await {
            return Some(answer);
        }
        waited += TICK;
        let messages_now = statistics.in_messages.load(Relaxed);
        let bytes_now = statistics.in_bytes.load(Relaxed);
        if messages_now != messages {
            messages = messages_now;
            bytes = bytes_now;
        } else if bytes_now > bytes + NOISE_BYTES {
            bytes = bytes_now;
            waited = Duration::ZERO;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 500_000;

    /// The pace of a new connection after one transfer.
    fn pace_after(bytes: usize, millis: u64) -> usize {
        let mut pace = Pace::up_to(LIMIT);
        pace.record(bytes, Duration::from_millis(millis));
        pace.bytes
    }

    #[test]
    fn a_small_transfer_on_time_does_not_lower_the_pace() {
        assert_eq!(pace_after(100, 0), FIRST_BYTES);
    }

    #[test]
    fn a_quick_transfer_raises_the_pace_to_eight_times_its_size() {
        assert_eq!(pace_after(10_000, 1), 80_000);
    }

    #[test]
    fn the_pace_stays_within_its_limit() {
        assert_eq!(pace_after(80_000, 1), LIMIT);
    }

    #[test]
    fn a_slow_transfer_lowers_the_pace_to_what_the_link_carried() {
        let mut pace = Pace {
            bytes: LIMIT,
            max_bytes: LIMIT,
        };
        pace.record(80_000, Duration::from_secs(8));
        assert_eq!(pace.bytes, 20_000);
    }

    #[test]
    fn a_stalled_link_keeps_the_least_pace() {
        assert_eq!(pace_after(0, 300_000), MIN_BYTES);
    }
}
