use super::copy::{FAIL, OUTSIDE_ACK, PRESENT};
use crate::mail::{
    copy::{CopyEvent, RecipientCopy, Stamps},
    task::{Notice, TaskState, TaskState::*},
    task_progress::{TaskEvent, TaskProgress},
};

const DONE: TaskEvent = TaskEvent::Replied {
    outcome: Done,
    reply: "done",
};
const FAILED: TaskEvent = TaskEvent::Replied {
    outcome: Failed,
    reply: "failed",
};

fn after_copy(events: &[CopyEvent]) -> TaskProgress {
    let mut copy = RecipientCopy::default();
    let mut task = TaskProgress::default();
    for cause in events.iter().copied() {
        let before = copy.state;
        copy = copy.after(cause, 0, false);
        task = task.after(TaskEvent::CopyChanged {
            cause,
            before,
            after: copy.state,
            has_check: false,
        });
    }
    task
}

fn after(events: &[TaskEvent]) -> TaskProgress {
    events
        .iter()
        .fold(TaskProgress::default(), |task, event| task.after(*event))
}

#[test]
fn a_task_follows_its_copy() {
    let ack = CopyEvent::Mark(Stamps::BOTH);
    let untouched = RecipientCopy::default();
    let cases: [(&[CopyEvent], TaskState); 10] = [
        (&[CopyEvent::Mark(Stamps::READ)], Started),
        (&[OUTSIDE_ACK], Started),
        (&[PRESENT, CopyEvent::Unclaim(&untouched)], Pending),
        (&[PRESENT, ack], Started),
        (&[PRESENT, CopyEvent::Complete], Done),
        (&[PRESENT, OUTSIDE_ACK], Done),
        (&[PRESENT, FAIL], Failed),
        (&[PRESENT, FAIL, ack], Failed),
        (&[PRESENT, FAIL, CopyEvent::Retry], Started),
        (&[CopyEvent::Recall { is_seen: false }], Cancelled),
    ];
    for (events, state) in cases {
        assert_eq!(after_copy(events).state, state, "{events:?}");
    }
}

#[test]
fn of_two_outcomes_a_reply_wins_and_then_done() {
    let cases = [
        ([TaskEvent::Cancelled, FAILED], Failed),
        ([FAILED, TaskEvent::Cancelled], Failed),
        ([FAILED, DONE], Done),
        ([DONE, FAILED], Done),
        ([TaskEvent::Cancelled, TaskEvent::Erased], Cancelled),
    ];
    for (events, state) in cases {
        assert_eq!(after(&events).state, state, "{events:?}");
    }
}

#[test]
fn an_outcome_with_no_reply_is_due_to_be_told_until_it_has_been() {
    assert_eq!(after(&[TaskEvent::Erased]).check_at, Some(0));
    assert_eq!(
        after(&[TaskEvent::Erased, TaskEvent::Told(Notice::Failed)]).check_at,
        None
    );
    assert_eq!(after(&[DONE]).check_at, None);
}

#[test]
fn a_deadline_is_checked_until_its_notice_has_been_sent() {
    let task = TaskProgress {
        due: Some(5),
        ..TaskProgress::default()
    };
    let checked = TaskEvent::Checked { next: Some(9) };
    assert_eq!(task.after(checked).check_at, Some(5));
    assert_eq!(
        task.after(TaskEvent::Told(Notice::Late))
            .after(checked)
            .check_at,
        Some(9)
    );
}
