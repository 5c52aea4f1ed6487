//! How often a crash is mended.

use std::time::{Duration, Instant};

const MAX_RESUMES: usize = 3;
const RESUMES_WITHIN: Duration = Duration::from_secs(10 * 60);

/// The times of the latest resumes.
#[derive(Default)]
pub struct Resumes(Vec<Instant>);

impl Resumes {
    /// Says whether a crash at `now` may be mended, and counts it if so.
    pub fn allow(&mut self, now: Instant) -> bool {
        self.0.retain(|at| now - *at < RESUMES_WITHIN);
        let is_allowed = self.0.len() < MAX_RESUMES;
        self.0.extend(is_allowed.then_some(now));
        is_allowed
    }
}

#[test]
fn three_crashes_in_ten_minutes_are_mended_and_a_fourth_is_not() {
    let start = Instant::now();
    let mut resumes = Resumes::default();
    let allowed = [0, 1, 2, 9, 10, 10, 11]
        .map(|minutes| resumes.allow(start + Duration::from_secs(minutes * 60)));
    assert_eq!(allowed, [true, true, true, false, true, false, true]);
}
