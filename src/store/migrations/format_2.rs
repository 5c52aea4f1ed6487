//! The step from format 1 to format 2.

/// `watch_sessions.last_seen`, an RFC 3339 time, as whole seconds since 1970.
///
/// Every SQLite that writes the file must compute the same index key, and versions differ in their date
/// functions and in how they parse fractions. So this expression uses only integers. It counts years from
/// March, which puts the leap day last, and its final term removes the UTC offset.
const LAST_SEEN_SECONDS: &str = "\
((CAST(substr(last_seen, 1, 4) AS INT) - (substr(last_seen, 6, 2) < '03')) * 1461 / 4 \
- ((CAST(substr(last_seen, 1, 4) AS INT) - (substr(last_seen, 6, 2) < '03')) / 100 + 1) * 3 / 4 \
+ ((CAST(substr(last_seen, 6, 2) AS INT) + 9) % 12 * 153 + 2) / 5 \
+ CAST(substr(last_seen, 9, 2) AS INT) - 719469) * 86400 \
+ CAST(substr(last_seen, 12, 2) AS INT) * 3600 + CAST(substr(last_seen, 15, 2) AS INT) * 60 \
+ CAST(substr(last_seen, 18, 2) AS INT) \
+ CASE substr(last_seen, -6, 1) || substr(last_seen, -3, 1) WHEN '+:' THEN -60 WHEN '-:' THEN 60 ELSE 0 END \
* (CAST(substr(last_seen, -5, 2) AS INT) * 60 + CAST(substr(last_seen, -2) AS INT))";

/// The text after the seconds of `last_seen`, which sorts by the fraction of a second.
const LAST_SEEN_FRACTION: &str = "rtrim(substr(last_seen, 20), 'Zz')";

/// Format 1 built `watches_by_time` on `julianday`. Building the index again also repairs a file on which
/// two versions of SQLite have disagreed.
pub fn script() -> String {
    format!(
        "DROP INDEX IF EXISTS watches_by_time;
         CREATE INDEX watches_by_time ON watch_sessions (agent, state = 'armed', {LAST_SEEN_SECONDS}, {LAST_SEEN_FRACTION});
         {}",
        include_str!("2-additions.sql")
    )
}
