//! Tests of the schema and of queries, on mailboxes in memory.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use jiff::{Timestamp, tz::Offset};
use proptest::{prelude::*, test_runner::RngSeed};
use rusqlite::Connection;

use super::{
    Tx,
    migrations::{FORMAT, WATCH_TIME_KEYS, empty_mailbox},
    relay,
    tx::text,
};

/// The indexes and tables that call a date function. A table would store the result in a generated column.
fn date_function_users(format: i64) -> Vec<String> {
    let mailbox = empty_mailbox(format).unwrap();
    mailbox.execute_batch(relay::SCHEMA).unwrap();
    let sql = "SELECT DISTINCT name FROM sqlite_schema, json_each('[\"date\", \"time\", \"julianday\", \"unixepoch\", \"timediff\"]')
               WHERE sqlite_schema.type IN ('index', 'table')
                 AND replace(replace(sql, 'watches_by_time', ''), ' (', '(') LIKE '%' || value || '(%'";
    Tx::begin(&mailbox, "BEGIN")
        .unwrap()
        .all(sql, [], |row| text(row, 0))
        .unwrap()
}

#[test]
fn no_index_depends_on_a_date_function() {
    assert_eq!(date_function_users(1), ["watches_by_time"]);
    assert_eq!(date_function_users(FORMAT), [""; 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_index_key_is_the_unix_time(second in 0..200_000_000_000_i64, nanos in 0..1_000_000_000, quarters in -56..=56) {
        let at = Timestamp::new(second, nanos).unwrap();
        let local = at.display_with_offset(Offset::from_seconds(quarters * 900).unwrap());
        let sql = format!("SELECT {} FROM (SELECT ? AS last_seen)", WATCH_TIME_KEYS[0]);
        let connection = Connection::open_in_memory().unwrap();
        for written in [format!("{local:.6}"), format!("{local:.0}"), at.to_string(), at.strftime("%F %T").to_string()] {
            prop_assert_eq!(connection.query_row(&sql, [&written], |row| row.get::<_, i64>(0)).unwrap(), second, "{}", written);
        }
    }
}

/// The latest of `times` and of `history` older watches at the start of 2030, and SQLite's steps to find it.
fn latest(history: u32, times: &[&str]) -> (String, u64) {
    let mut mailbox = empty_mailbox(FORMAT).unwrap();
    let add = "INSERT INTO watch_sessions (agent, started_at, last_seen)";
    let old = format!(
        "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {history})
         {add} SELECT 'a:a', '', strftime('%FT%T+02:00', '2029-12-31', -i || ' seconds') FROM n"
    );
    mailbox.execute_batch(&old).unwrap();
    for time in times {
        mailbox
            .execute(&format!("{add} VALUES ('a:a', '', ?)"), [time])
            .unwrap();
    }
    let steps = Arc::new(AtomicU64::new(0));
    let counter = steps.clone();
    mailbox
        .progress_handler(
            1,
            Some(move || counter.fetch_add(1, Ordering::Relaxed) == u64::MAX),
        )
        .unwrap();
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    let found = Tx::begin(&mailbox, "BEGIN")
        .unwrap()
        .latest_watch("a:a", true, "", now, 60.0)
        .unwrap();
    (found.unwrap().last_seen, steps.load(Ordering::Relaxed))
}

#[test]
fn the_latest_watch_is_the_latest_instant_at_a_flat_cost() {
    // The first time of each case is the latest.
    let cases: [&[&str]; 5] = [
        &[
            "2029-12-31T15:59:59.000000-08:00",
            "2030-01-01T08:59:58.000000+09:00",
            "2029-12-31T23:59:57Z",
        ],
        &[
            "2029-12-31T20:29:59.550000-03:30",
            "2029-12-31T23:59:59.5Z",
            "2029-12-31T23:59:59Z",
        ],
        &[
            "2029-12-31T23:59:59.100000+00:00",
            "2030-01-01T05:44:59+05:45",
        ],
        &[
            "2030-01-01T00:00:59Z",
            "2030-01-01T00:01:01Z",
            "2031-01-01T00:00:00+01:00",
        ],
        &[
            "2029-12-31T12:00:00Z",
            "then",
            "",
            "2029-12-31T23:99:00Z",
            "9999",
        ],
    ];
    for times in cases {
        let small = latest(10, times);
        assert_eq!(small.0, times[0]);
        assert_eq!(latest(1000, times), small);
    }
}

#[test]
fn the_sweep_removes_relay_versions_whose_message_is_gone() {
    let mailbox = empty_mailbox(FORMAT).unwrap();
    mailbox.execute_batch(relay::SCHEMA).unwrap();
    let rows = "INSERT INTO messages (seq, sender, recipient, subject, created) VALUES (2, 'a:a', '*', 's', '');
                INSERT INTO relay_versions VALUES (1, 'a:b', 0, 1), (2, 'a:b', 0, 1), (3, 'a:b', 0, 1), (3, 'a:c', 0, 1), (4, 'a:b', 0, 1)";
    mailbox.execute_batch(rows).unwrap();
    let (tx, mut progress) = (Tx::begin(&mailbox, "BEGIN").unwrap(), Default::default());
    while tx
        .sweep(
            Timestamp::UNIX_EPOCH,
            Timestamp::UNIX_EPOCH,
            &mut progress,
            3,
        )
        .unwrap()
    {}
    assert_eq!(
        tx.all("SELECT seq FROM relay_versions", [], |row| row
            .get::<_, i64>(0))
            .unwrap(),
        [2]
    );
}
