//! A rate or usage limit that a conversation has met, and when to try again. Times are Unix milliseconds.

/// It lasts through retries that fail, until the model is seen to have answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UsageLimit {
    /// When the conversation first met it.
    pub since: i64,
    /// When the runtime said that it would end, at the latest failure.
    pub resets_at: Option<i64>,
    /// How many retries in a row have been made with no reset time to go by.
    pub retries: i64,
}

impl UsageLimit {
    /// The limit after a turn has failed at it. `earlier` is the one that the conversation had not got past.
    pub fn met(earlier: Option<Self>, resets_at: Option<i64>, now: i64) -> Self {
        Self {
            since: earlier.map_or(now, |limit| limit.since),
            resets_at,
            retries: earlier.map_or(0, |limit| limit.retries),
        }
    }
}
