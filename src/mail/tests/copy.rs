use crate::mail::copy::{CopyEvent, CopyEvent::*, RecipientCopy, Stamps};

const NOW: i64 = 100;
pub const PRESENT: CopyEvent = Present {
    token: "token",
    consumer: "c",
    lease_ms: 5,
};
pub const FAIL: CopyEvent = Fail { reason: "why" };
pub const OUTSIDE_ACK: CopyEvent = Observe(Stamps::BOTH);

fn after(events: &[CopyEvent]) -> RecipientCopy {
    events.iter().fold(RecipientCopy::default(), |copy, event| {
        copy.after(*event, NOW, false)
    })
}

#[test]
fn each_sequence_of_events_gives_its_status_and_due_time() {
    let release = Release {
        delay_ms: 7,
        reason: None,
    };
    let cases: [(&[CopyEvent], &str, Option<i64>); 14] = [
        (&[], "pending", None),
        (&[Mark(Stamps::READ)], "read", None),
        (&[Mark(Stamps::BOTH), Mark(Stamps::READ)], "acked", None),
        (&[PRESENT], "in_progress", Some(105)),
        (&[PRESENT, Extend { lease_ms: 9 }], "in_progress", Some(109)),
        (&[PRESENT, release], "pending", Some(107)),
        (&[PRESENT, Complete], "acked", None),
        (&[PRESENT, OUTSIDE_ACK], "acked", None),
        (&[PRESENT, FAIL], "failed", None),
        (&[PRESENT, FAIL, Retry], "pending", Some(100)),
        (&[PRESENT, release, Archive], "archived", None),
        (&[Recall { is_seen: false }], "cancelled", None),
        (&[Recall { is_seen: false }, Reveal], "acked", None),
        (&[PRESENT, Recall { is_seen: true }], "acked", None),
    ];
    for (events, status, due) in cases {
        let copy = after(events);
        assert_eq!(copy.state.status().name(), status, "{events:?}");
        assert_eq!(copy.due, due, "{events:?}");
    }
}

#[test]
fn presentations_count_on_until_a_retry() {
    assert_eq!(after(&[PRESENT, PRESENT]).presentations, 2);
    assert_eq!(
        after(&[PRESENT, PRESENT, FAIL, Retry, PRESENT]).presentations,
        1
    );
}

#[test]
fn unclaiming_leaves_no_trace() {
    let before = after(&[]);
    assert_eq!(after(&[PRESENT, Unclaim(&before)]), before);
}
