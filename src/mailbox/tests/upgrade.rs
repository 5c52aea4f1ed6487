//! A generated history of format 2, written through that format's own triggers, opens whole.

use serde_json::{Value, json};

use super::{import::exported, *};
use crate::{mailbox::tasks::reassign::ReassignRequest, store::copy_of_empty_mailbox};

/// Every pairing of recipient, stamps, place and task state occurs, since their periods have no common factor.
const HISTORY: &str = r#"
WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
INSERT INTO messages (id, sender, recipient, subject, body, created, read_at, acked_at)
SELECT 'm' || i, 'a:' || (i % 3), iif(i % 11, 'a:' || (i % 4), '*'), 'subject ' || i, 'body', '2029-12-31T00:00:00Z',
  iif(i % 5 < 3 AND i % 11, 'read ' || i, NULL), iif(i % 5 = 0 AND i % 11, 'acked ' || i, NULL) FROM n;
INSERT INTO broadcast_acks SELECT id, 'a:' || (seq % 4), 'read', iif(seq % 3, NULL, 'acked') FROM messages WHERE recipient = '*' AND seq % 5;

INSERT INTO message_headers SELECT seq, iif(seq % 2, '{"task":{"state":"pending"}}', '{"priority":"urgent"}')
FROM messages WHERE seq % 13 < 5 AND recipient <> '*';
INSERT INTO tasks SELECT seq, id, sender, recipient, iif(ifnull(read_at, acked_at) ISNULL, 'pending', 'started'), 0, NULL, NULL, seq / 2 % 16, NULL
FROM messages CROSS JOIN message_headers ON message = seq WHERE headers -> 'task' NOT NULL;

UPDATE copies SET place = json_extract('["in_progress", "pending", "failed"]', '$[' || (seq % 7) || ']'), consumer = 'c' || seq,
  presentations = 2, first_presented = seq, due = iif(seq % 7 < 2, 1 << 50, NULL), reason = 'why'
WHERE seq % 7 < 3 AND place = 'inbox' AND stamps = 1;
UPDATE copies SET place = iif(seq % 7 = 3, 'archived', 'deleted') WHERE seq % 7 IN (3, 4) AND place = 'inbox' AND stamps = 3;
UPDATE messages SET acked_at = 'completed' WHERE seq % 17 = 0 AND seq IN (SELECT seq FROM copies WHERE place = 'in_progress' AND NOT broadcast);
UPDATE tasks SET alarm = NULL WHERE message % 19 < 9;
"#;

/// Each copy and each task as an export of format 2 has it.
const COPIES: &str = "
SELECT json_array(id, c.agent, place, iif(broadcast, a.read_at, m.read_at), iif(broadcast, a.acked_at, m.acked_at), consumer,
  presentations, first_presented, due, reason)
FROM messages AS m JOIN copies AS c USING (seq) LEFT JOIN broadcast_acks AS a ON broadcast AND message_id = id AND a.agent = c.agent
WHERE c.agent <> '*' AND NOT (broadcast AND place = 'own' AND stamps = 0) ORDER BY seq, c.agent";
const TASKS: &str = "
SELECT json_array(id, state, told & 1 > 0, told & 2 > 0, told & 4 > 0, state IN ('done', 'failed') AND alarm ISNULL, told & 8 > 0)
FROM tasks ORDER BY message";

fn format_2(history: &str) -> Fixture {
    let mut f = Fixture::unopened();
    copy_of_empty_mailbox(2, &mut f.outsider);
    f.sql(&format!("PRAGMA journal_mode = WAL; {history}"));
    f
}

fn rows(f: &Fixture, sql: &str) -> Vec<Value> {
    f.column(sql)
        .iter()
        .map(|row| serde_json::from_str(row).unwrap())
        .collect()
}

#[test]
fn every_copy_keeps_its_state() {
    let f = format_2(HISTORY);
    assert_eq!(f.column("SELECT DISTINCT place FROM copies").len(), 7);
    let before = rows(&f, COPIES);
    f.mail.open().unwrap();
    let mut after = Vec::new();
    for record in exported(&f) {
        after.extend(record.copies.iter().map(|copy| {
            json!([
                record.id,
                copy.agent,
                copy.place,
                copy.read_at,
                copy.acked_at,
                copy.consumer,
                copy.presentations,
                copy.first_presented_ms,
                copy.due_ms,
                copy.reason,
            ])
        }));
    }
    assert_eq!(after, before);
}

#[test]
fn every_task_keeps_its_state_and_what_has_been_said_of_it() {
    let f = format_2(HISTORY);
    assert_eq!(f.column("SELECT DISTINCT state FROM tasks").len(), 5);
    let before = rows(&f, TASKS);
    f.mail.open().unwrap();
    let after = "SELECT json_array(id, state, told_late, told_gone, told_quiet, told_outcome, reminded) FROM tasks ORDER BY message";
    assert_eq!(rows(&f, after), before);
}

#[test]
fn the_upgrade_leaves_nothing_for_doctor_to_find() {
    format_2(HISTORY).assert_consistent();
}

#[test]
fn urgent_mail_stays_urgent() {
    let f = format_2(HISTORY);
    let first = f
        .mail
        .peek(&address("a:2"), &ReadRequest::default())
        .unwrap();
    assert!(
        first
            .messages()
            .all(|stamped| !stamped.message.headers.priority.is_normal())
    );
    assert_eq!(first.messages().len(), 20);
}

#[test]
fn a_reassigned_task_is_linked_to_its_successor() {
    let f = format_2(
        r#"INSERT INTO messages (id, sender, recipient, subject, created, reply_to) VALUES
             ('aaaaaaaa', 'a:lead', 'a:w', 's', 'then', NULL), ('bbbbbbbb', 'a:lead', 'a:x', 's', 'then', 'aaaaaaaa');
           INSERT INTO message_headers SELECT seq, '{"task":{}}' FROM messages;
           INSERT INTO tasks SELECT seq, id, sender, recipient, iif(seq = 1, 'cancelled', 'pending'), 0, NULL, NULL, 0, NULL FROM messages"#,
    );
    let request = ReassignRequest {
        to: Some(To::One("a:x".into())),
        ..ReassignRequest::default()
    };
    let receipt = f
        .mail
        .reassign(&address("a:lead"), "aaaaaaaa", request)
        .unwrap();
    assert_eq!(receipt.id, "bbbbbbbb");
}

#[test]
fn a_table_of_the_users_with_a_name_that_we_need_stops_the_upgrade_and_is_kept() {
    for table in ["events", "machines"] {
        let f = format_2(&format!(
            "CREATE TABLE {table} (note); INSERT INTO {table} VALUES ('mine')"
        ));
        let error = f.mail.open().unwrap_err().to_string();
        assert!(
            error.contains(&format!("table {table} already exists")) && error.contains("RENAME TO"),
            "{error}"
        );
        assert_eq!(f.column(&format!("SELECT note FROM {table}")), ["mine"]);
    }
}

#[test]
fn a_users_table_with_a_name_that_only_a_relay_used_is_kept() {
    let f = format_2(
        "CREATE TABLE relay_projects (name, note); INSERT INTO relay_projects VALUES ('a', 'mine')",
    );
    f.mail.open().unwrap();
    assert_eq!(f.column("SELECT note FROM relay_projects"), ["mine"]);
}

#[test]
fn a_users_table_with_a_new_name_stops_the_upgrade_with_a_short_error() {
    let f = format_2("CREATE TABLE events (mine)");
    let error = f.mail.open().unwrap_err().to_string();
    let expected = "it cannot be upgraded (table events already exists). Give what";
    assert!(error.contains(expected), "{error}");
}

#[test]
fn tasks_follow_what_another_program_did_to_them_before_the_upgrade() {
    let f = format_2(
        r#"INSERT INTO messages (id, sender, recipient, subject, created) VALUES
             ('moved', 'a:lead', 'a:w', 's', 'then'), ('replaced', 'a:lead', 'a:w', 's', 'then');
           INSERT INTO message_headers SELECT seq, '{"task":{}}' FROM messages;
           INSERT INTO tasks SELECT seq, id, sender, recipient, 'pending', 0, NULL, NULL, 0, NULL FROM messages;
           UPDATE messages SET recipient = 'a:x' WHERE id = 'moved';
           REPLACE INTO messages (id, sender, recipient, subject, created) VALUES ('replaced', 'a:lead', 'a:w', 's', 'then')"#,
    );
    f.mail.open().unwrap();
    assert_eq!(
        f.column("SELECT recipient || ' ' || state FROM tasks ORDER BY message"),
        ["a:x pending", "a:w failed"]
    );
}
