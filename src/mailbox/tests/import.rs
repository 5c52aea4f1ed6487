//! A large import turns the triggers off, and must leave what they would have left.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::mail::record::Record;

const AGENTS: [&str; 4] = ["a:a", "a:b", "a:c", "*"];
const PLACES: [&str; 8] = [
    "inbox", "inbox", "inbox", "inbox", "own", "archived", "pending", "failed",
];
const TABLES: [&str; 9] = [
    "messages",
    "broadcast_acks",
    "copies",
    "tally",
    "gaps",
    "agents",
    "message_headers",
    "tasks",
    "urgent",
];

fn any_record() -> impl Strategy<Value = Record> {
    let copy = (0..3_usize, 0..PLACES.len(), any::<[bool; 2]>());
    (0..5000, 0..5000, 0..4_usize, 0..4_usize, 0..8, prop::collection::vec(copy, 0..3)).prop_map(
        |(id, reply_to, from, to, kind, copies)| {
            let copy = |(agent, place, stamps): (usize, usize, [bool; 2])| {
                let [read_at, acked_at] = stamps.map(|is_set| is_set.then_some("then"));
                let agent = AGENTS[if to == 3 { agent } else { to }];
                json!({ "agent": agent, "place": PLACES[place], "read_at": read_at, "acked_at": acked_at })
            };
            let headers = match kind {
                0 if to < 3 => json!({ "task": { "state": "pending" } }),
                1 => json!({ "priority": "urgent" }),
                2 => json!({ "outcome": "done" }),
                _ => json!({}),
            };
            let record = json!({
                "id": format!("m{id}"), "from": AGENTS[from], "to": AGENTS[to], "subject": "s", "body": "", "date": "then",
                "reply_to": format!("m{reply_to}"), "headers": headers, "copies": copies.into_iter().map(copy).collect::<Vec<_>>(),
            });
            serde_json::from_value(record).unwrap()
        },
    )
}

fn rows(f: &Fixture, table: &str) -> Vec<String> {
    let mut select = f
        .outsider
        .prepare(&format!("SELECT * FROM {table}"))
        .unwrap();
    let rows = select.query_map([], |row| Ok(format!("{row:?}"))).unwrap();
    let mut rows: Vec<_> = rows.map(Result::unwrap).collect();
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 0, ..seeded(2) })]

    #[test]
    fn a_bulk_import_leaves_the_same_rows_as_one_through_the_triggers(records in prop::collection::vec(any_record(), 1400)) {
        let [bulk, triggered] = [Fixture::new(), Fixture::new()];
        triggered.sql("CREATE TABLE seen (id); CREATE TRIGGER users_own AFTER INSERT ON messages BEGIN INSERT INTO seen VALUES (NEW.id); END");
        prop_assert_eq!([&bulk, &triggered].map(|f| f.mail.store.read(|tx| Ok(tx.bulk()?.is_some())).unwrap()), [true, false]);
        for f in [&bulk, &triggered] {
            // The first part is small, so it gives the second some gaps and counts to add to.
            for part in [&records[..100], &records[100..]] {
                f.mail.import(part.iter().cloned().map(Ok)).unwrap();
            }
        }
        for table in TABLES {
            prop_assert!(!rows(&bulk, table).is_empty() && rows(&bulk, table) == rows(&triggered, table), "{}", table);
        }
        prop_assert_eq!(rows(&triggered, "seen").len(), rows(&bulk, "messages").len());
        // The triggers are on again.
        let unread = bulk.status("a:b").unread;
        bulk.send("a:a", "a:b");
        prop_assert_eq!(bulk.status("a:b").unread, unread + 1);
    }
}
