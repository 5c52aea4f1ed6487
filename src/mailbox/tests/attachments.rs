//! How long a relayed message waits for its file, and what is reported meanwhile.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{
    mail::{
        attachment::CHUNK_BYTES,
        change::{Opened, Signer},
    },
    mailbox::sync::receive::{Arrived, Position},
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn report(f: &Fixture) -> Value {
    json!(f.mail.relay_report(&[]).unwrap().unwrap().files)
}

#[test]
fn only_time_spent_asking_while_connected_ends_the_wait_for_a_file() {
    let [a, b] = ["a", "b"].map(|name| {
        let f = Fixture::new();
        f.mail.join_relay(name, &[], 0).unwrap();
        f
    });
    let file = a.folder.path().join("file");
    let size = CHUNK_BYTES + 1;
    std::fs::write(&file, vec![7; size]).unwrap();
    let attaching = Draft {
        attach: vec![file.to_str().unwrap().into()],
        ..draft("p:a", "p:b")
    };
    let id = a.mail.send(vec![attaching]).unwrap().receipts.remove(0).id;
    assert_eq!(report(&b), Value::Null);
    let opened = Opened::Accepted(
        Signer {
            machine: "a".into(),
            key: "a".into(),
        },
        a.mail.outgoing(&[]).unwrap().unwrap(),
    );
    b.mail
        .receive(
            &[Arrived {
                position: Position {
                    seq: 1,
                    time: Some(1),
                },
                payload: b"",
                opened,
            }],
            0,
        )
        .unwrap();
    let sending = json!({ "size": size, "done": 0, "stalled_seconds": 0 });
    assert_eq!(
        report(&a),
        json!({ "held": 0, "sending": [sending], "receiving": [], "missing": [] })
    );

    let next = |f: &Fixture| f.mail.tend_transfers().unwrap().remove(0);
    assert!(
        b.mail
            .chunks_received(
                &next(&b),
                &a.mail.chunks_to_send(&next(&a), 1, &[]).unwrap()
            )
            .unwrap()
    );
    b.pass("1000h");
    b.mail.note_connection(Some("offline")).unwrap();
    assert!((0..3).all(|_| b.mail.stall(&next(&b), DAY, None).unwrap()));
    b.mail.note_connection(None).unwrap();
    assert!(b.mail.stall(&next(&b), DAY, Some("refused")).unwrap());
    let receiving = json!({ "from": "a", "size": size, "done": CHUNK_BYTES, "stalled_seconds": 86_400, "error": "refused" });
    assert_eq!(
        report(&b),
        json!({ "held": 1, "sending": [], "receiving": [receiving], "missing": [] })
    );

    assert!(!b.mail.stall(&next(&b), Duration::ZERO, None).unwrap());
    b.mail.give_up(&next(&b)).unwrap();
    assert!(b.mail.tend_transfers().unwrap().is_empty());
    assert_eq!(
        report(&b),
        json!({ "held": 0, "sending": [], "receiving": [], "missing": [id] })
    );
}
