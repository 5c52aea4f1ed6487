//! Any records that pass the check are stored whole and consistently.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    mail::record::Record,
    mailbox::{
        delivery::lease::ReleaseRequest, messages::ack::Selection, upkeep::transfer::Exported,
    },
};

const AGENTS: [&str; 4] = ["a:a", "a:b", "a:c", "*"];
const PLACES: [&str; 8] = [
    "inbox", "inbox", "inbox", "inbox", "own", "archived", "pending", "failed",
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

fn imported(records: &[Record]) -> Fixture {
    let f = Fixture::new();
    f.mail.import(records.iter().cloned().map(Ok)).unwrap();
    f
}

pub(super) fn exported(f: &Fixture) -> Vec<Record> {
    let mut records = Vec::new();
    let keep = |item| {
        if let Exported::Message(record) = item {
            records.push(*record);
        }
        Ok(())
    };
    f.mail.export(None, keep).unwrap();
    records
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 0, ..seeded(2) })]

    #[test]
    fn an_import_leaves_nothing_for_doctor_to_find(records in prop::collection::vec(any_record(), 1400)) {
        imported(&records).assert_consistent();
    }

    #[test]
    fn an_export_is_imported_as_it_was(records in prop::collection::vec(any_record(), 700)) {
        let first = exported(&imported(&records));
        let second = exported(&imported(&first));
        prop_assert_eq!(second.len(), first.len());
        for (again, record) in second.iter().zip(&first) {
            prop_assert_eq!(json!(again), json!(record));
        }
    }
}

#[test]
fn an_older_export_does_not_fail_a_task_that_has_been_retried() {
    let f = Fixture::new();
    let id = f.give("a:lead", "a:w", None);
    let token = f.claim("a:w", "c").delivery.unwrap().token;
    let failure = ReleaseRequest {
        fail: true,
        ..ReleaseRequest::default()
    };
    f.mail.release(&token, &failure).unwrap();
    let older = exported(&f);
    f.mail
        .retry(&address("a:w"), &Selection::Ids(vec![id]))
        .unwrap();
    f.mail.import(older.into_iter().map(Ok)).unwrap();
    assert_eq!(f.column("SELECT state FROM tasks"), ["started"]);
}
