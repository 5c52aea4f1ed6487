//! Who asks for a file, who answers, and what a message that lacks one does when it comes.

use std::{cell::Cell, time::Duration};

use serde_json::{Value, json};

use super::{import::exported, *};
use crate::{
    mail::{
        attachment::CHUNK_BYTES,
        change::{Batch, Change, Numbered, Opened, Signer},
        record::Record,
    },
    mailbox::sync::{
        files::Transfer,
        receive::{Arrived, Position},
    },
    store::copy_of_empty_mailbox,
};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
static CONTENT: [u8; 2 * CHUNK_BYTES + 1] = [7; _];

struct Machine {
    f: Fixture,
    name: &'static str,
    position: Cell<i64>,
}

/// A machine's name, and changes of its own as they are on the wire.
struct Published(&'static str, Vec<Value>);

impl Published {
    fn steps(&self) -> Vec<&str> {
        let steps = self.1.iter().filter_map(|change| change["step"].as_str());
        steps.collect()
    }
}

impl Machine {
    fn new(name: &'static str) -> Self {
        let f = Fixture::new();
        f.mail.join_relay(name, &[], 0).unwrap();
        f.mail.note_connection(None).unwrap();
        Self {
            f,
            name,
            position: Cell::new(0),
        }
    }

    fn send(&self, to: &str) -> String {
        let file = self.f.folder.path().join("file");
        std::fs::write(&file, CONTENT).unwrap();
        let attaching = Draft {
            attach: vec![file.to_str().unwrap().into()],
            ..draft("p:a", to)
        };
        let sent = self.f.mail.send(vec![attaching]).unwrap();
        sent.receipts[0].id.clone()
    }

    fn publish(&self) -> Published {
        let Some(batch) = self.f.mail.outgoing(&[]).unwrap() else {
            return Published(self.name, Vec::new());
        };
        self.f.mail.log_outgoing(&batch).unwrap();
        let changes = batch.changes.iter().map(|change| json!(change));
        Published(self.name, changes.collect())
    }

    fn read(&self, Published(name, changes): &Published) {
        for change in changes {
            let change: Numbered = serde_json::from_value(change.clone()).unwrap();
            let batch = Batch {
                after: change.n - 1,
                through: change.n,
                changes: vec![change],
                ..Batch::default()
            };
            let signer = Signer {
                machine: (*name).into(),
                key: (*name).into(),
            };
            self.position.set(self.position.get() + 1);
            let arrived = Arrived {
                position: Position {
                    seq: self.position.get(),
                    time: Some(self.position.get()),
                },
                payload: b"",
                opened: Opened::Accepted(signer, batch),
            };
            self.f.mail.receive(&[arrived], 0).unwrap();
        }
    }

    fn transfers(&self) -> Vec<Transfer> {
        self.f.mail.tend_transfers().unwrap()
    }

    fn upload(&self, chunks: u32) {
        let upload = &self.transfers()[0];
        self.f.mail.chunks_sent(upload, chunks).unwrap();
    }

    fn download(&self, count: usize) {
        let download = self.transfers().pop().unwrap();
        let rest = CONTENT.chunks(CHUNK_BYTES).skip(download.next_chunk() as _);
        let chunks: Vec<_> = rest.take(count).map(Vec::from).collect();
        assert!(self.f.mail.chunks_received(&download, &chunks).unwrap());
        self.transfers();
    }

    fn give_up(&self) {
        self.f.mail.give_up(&self.transfers()[0]).unwrap();
        self.transfers();
    }

    fn ask_after(&self, time: &str) -> Published {
        self.f.pass(time);
        self.f.mail.ask_for_files().unwrap();
        self.publish()
    }

    /// The stream has only the chunks in `stored`.
    fn answer_after(&self, time: &str, stored: &[u32]) -> Published {
        self.f.pass(time);
        for answer in self.f.mail.due_answers(&NAMES.map(Into::into)).unwrap() {
            let is_lost = answer.upload.as_ref().is_some_and(|upload| {
                let chunks = answer.chunks_to_check(upload);
                chunks.iter().any(|chunk| !stored.contains(chunk))
            });
            self.f.mail.answer(&answer, is_lost).unwrap();
        }
        self.publish()
    }

    /// The chunk at which each unfinished transfer stands.
    fn progress(&self) -> Vec<u32> {
        self.transfers().iter().map(Transfer::next_chunk).collect()
    }

    /// Checks the message as it is stored, since one of our readers would write its file.
    #[track_caller]
    fn assert_opens(&self, id: &str) {
        let sql = format!("SELECT refs ->> 0 FROM messages WHERE id = '{id}'");
        assert!(std::fs::read(&self.f.column(&sql)[0]).unwrap() == CONTENT);
        let message = self.f.mail.store.read(|tx| tx.get(id)).unwrap();
        assert!(!message.headers.attachments[0].missing);
        let report = self.f.mail.relay_report(&[]).unwrap().unwrap();
        assert_ne!(json!(report.files)["missing"][0], id);
    }
}

/// `a` has uploaded a file, which `b` waits for, and `c` and `d` have. Gives the message's id too.
fn fleet() -> ([Machine; 4], String) {
    let [a, b, c, d] = NAMES.map(Machine::new);
    let id = a.send("p:w");
    let message = a.publish();
    a.upload(3);
    for machine in [&b, &c, &d] {
        machine.read(&message);
    }
    c.download(3);
    d.download(3);
    ([a, b, c, d], id)
}

#[test]
fn a_missing_file_opens_however_its_content_comes() {
    let ways: [fn(&Machine, &Machine); 5] = [
        |_, b| drop(b.send("p:other")),
        |a, b| {
            a.send("p:other");
            b.read(&a.publish());
            b.download(3);
        },
        |a, b| drop(b.f.mail.import(exported(&a.f).into_iter().map(Ok))),
        |a, b| {
            let other = Record {
                id: "other".into(),
                ..exported(&a.f).remove(0)
            };
            b.f.mail.import([Ok(other)].into_iter()).unwrap();
        },
        |a, b| {
            a.read(&b.ask_after("5s"));
            b.read(&a.answer_after("0s", &[]));
            b.download(3);
        },
    ];
    for bring in ways {
        let ([a, b, ..], id) = fleet();
        b.give_up();
        bring(&a, &b);
        b.assert_opens(&id);
    }
}

#[test]
fn the_sender_answers_at_once_and_the_others_then_do_not() {
    let ([a, b, c, d], _) = fleet();
    let request = b.ask_after("5s");
    for machine in [&a, &c, &d] {
        machine.read(&request);
    }
    let offer = a.answer_after("0s", &[]);
    assert_eq!((offer.steps(), a.progress()), (vec!["offered"], vec![0]));
    for machine in [c, d] {
        assert!(machine.answer_after("4s", &[]).1.is_empty());
        machine.read(&offer);
        assert!(machine.answer_after("1h", &[]).1.is_empty());
    }
}

#[test]
fn one_other_machine_answers_for_a_sender_that_is_off() {
    let ([_, b, c, d], id) = fleet();
    let request = b.ask_after("5s");
    c.read(&request);
    d.read(&request);
    assert!(d.answer_after("9s", &[]).1.is_empty());
    b.read(&c.answer_after("5s", &[]));
    assert_eq!(b.transfers()[1].machine.as_deref(), Some("c"));
    b.download(3);
    b.assert_opens(&id);
}

#[test]
fn an_upload_goes_back_only_if_a_chunk_is_lost_and_only_so_far() {
    for (stored, progress) in [(&[0, 1, 2][..], &[][..]), (&[0, 2], &[1]), (&[0, 1], &[1])] {
        let ([a, b, ..], _) = fleet();
        b.download(1);
        a.read(&b.ask_after("5s"));
        a.answer_after("0s", stored);
        assert_eq!(a.progress(), progress, "{stored:?}");
    }
}

#[test]
fn a_slow_upload_goes_on_and_is_asked_for_ever_less() {
    let [a, b] = ["a", "b"].map(Machine::new);
    a.send("p:w");
    b.read(&a.publish());
    a.upload(1);
    b.download(1);
    let mut requests = 0;
    for _ in 0..120 {
        let request = b.ask_after("5s");
        requests += request.1.len();
        a.read(&request);
        b.read(&a.answer_after("5s", &[0]));
    }
    assert_eq!(
        (requests, a.progress(), b.progress()),
        (6, vec![1], vec![1])
    );
}

#[test]
fn requests_that_nobody_answers_die_down() {
    let ([_, b, ..], _) = fleet();
    let requests = (0..365).map(|_| b.ask_after("24h").1.len());
    assert_eq!(requests.sum::<usize>(), 9);
}

#[test]
fn a_request_that_has_been_met_is_not_answered_in_either_order() {
    let ([_, b, c, d], _) = fleet();
    let request = b.ask_after("5s");
    b.download(3);
    let received = b.publish();
    for (machine, order) in [(c, [&request, &received]), (d, [&received, &request])] {
        order.into_iter().for_each(|change| machine.read(change));
        assert!(machine.answer_after("1h", &[]).1.is_empty());
    }
}

#[test]
fn a_request_from_long_before_a_machine_joined_is_not_answered() {
    let ([_, b, c, _], _) = fleet();
    c.f.pass("48h");
    let joined = c.f.mail.now().as_microsecond();
    c.f.mail.join_relay("c", &[], joined).unwrap();
    c.read(&b.ask_after("5s"));
    assert!(c.answer_after("1h", &[]).1.is_empty());
}

#[test]
fn a_request_is_answered_by_a_machine_that_gets_the_file_later() {
    let [a, b, c] = ["a", "b", "c"].map(Machine::new);
    a.send("p:w");
    let message = a.publish();
    b.read(&message);
    c.read(&message);
    c.read(&b.ask_after("5s"));
    assert!(c.answer_after("1h", &[]).1.is_empty());
    c.download(3);
    assert_eq!(c.answer_after("5s", &[]).steps(), ["offered"]);
}

#[test]
fn a_machine_whose_chunks_are_refused_leaves_the_answer_to_others() {
    let [a, b] = ["a", "b"].map(Machine::new);
    a.send("p:w");
    b.read(&a.publish());
    let upload = &a.transfers()[0];
    a.f.mail.stall(upload, Duration::ZERO, Some("no")).unwrap();
    a.read(&b.ask_after("5s"));
    assert!(a.answer_after("1h", &[]).1.is_empty());
}

#[test]
fn the_file_of_a_deleted_message_is_not_offered() {
    let ([a, b, ..], id) = fleet();
    a.read(&b.ask_after("5s"));
    a.f.mail.delete(&address("p:w"), vec![id]).unwrap();
    assert!(a.answer_after("1h", &[]).steps().is_empty());
}

#[test]
fn naming_the_hash_of_a_file_in_another_project_does_not_get_it() {
    let [a, b, c] = ["a", "b", "c"].map(Machine::new);
    c.f.mail.join_relay("c", &["p".into()], 0).unwrap();
    c.send("private:w");
    a.send("p:w");
    let message = a.publish();
    b.read(&message);
    c.read(&message);
    c.transfers();
    c.read(&b.ask_after("5s"));
    assert!(c.answer_after("1h", &[]).1.is_empty());
}

#[test]
fn a_request_does_not_leave_for_a_project_that_is_not_relayed() {
    let ([_, b, ..], _) = fleet();
    b.f.pass("5s");
    b.f.mail.ask_for_files().unwrap();
    let leaving = |project: &str| {
        let batch = b.f.mail.outgoing(&[project.into()]).unwrap();
        batch.unwrap().changes.len()
    };
    assert_eq!((leaving("p"), leaving("other")), (1, 0));
}

#[test]
fn a_message_with_no_usable_ticket_is_held_and_its_file_asked_for() {
    let spoil: [fn(&mut Value); 2] = [
        |tickets| *tickets = json!([]),
        |tickets| tickets[0]["machine"] = json!("a.>"),
    ];
    for spoil in spoil {
        let [a, b] = ["a", "b"].map(Machine::new);
        let id = a.send("p:w");
        let mut message = a.publish();
        spoil(&mut message.1[0]["message"]["tickets"]);
        b.read(&message);
        assert!(b.transfers()[0].ticket.is_stand_in());
        assert!(b.f.column("SELECT id FROM messages").is_empty());
        a.read(&b.ask_after("5s"));
        b.read(&a.answer_after("0s", &[]));
        assert_eq!(b.progress(), [0]);
        b.download(3);
        b.assert_opens(&id);
    }
}

#[test]
fn publishing_a_message_again_starts_no_upload() {
    let ([a, _, c, _], _) = fleet();
    for (machine, uploaders) in [(a, &["a"][..]), (c, &[])] {
        let message = exported(&machine.f).remove(0).into();
        let change = Change::Message { message };
        let mut changes = [Numbered { n: 1, change }];
        machine.f.mail.issue_tickets(&mut changes).unwrap();
        let tickets = json!(changes)[0]["message"]["tickets"].take();
        let tickets = tickets.as_array().into_iter().flatten();
        let named: Vec<_> = tickets.map(|ticket| ticket["machine"].clone()).collect();
        assert_eq!(named, uploaders);
        assert!(machine.progress().is_empty());
    }
}

#[test]
fn files_that_format_2_waited_for_or_gave_up_are_wanted() {
    let mut f = Fixture::unopened();
    copy_of_empty_mailbox(2, &mut f.outsider);
    f.sql(
        r#"PRAGMA journal_mode = WAL;
        CREATE TABLE IF NOT EXISTS attachment_uses (message, sha256, file);
        CREATE TABLE IF NOT EXISTS attachment_transfers (id, key, sha256, size, machine, send, remaining, stalled_ms, problem);
        CREATE TABLE IF NOT EXISTS held_changes (n INTEGER PRIMARY KEY, message, behind, finishes, origin, change);
        INSERT INTO messages (id, sender, recipient, subject, body, created, from_machine) VALUES ('shown', 'p:a', 'p:w', '', '', '', 'a');
        INSERT INTO message_headers SELECT seq, '{"attachments":[{"sha256":"1","size":10,"missing":true}]}' FROM messages;
        INSERT INTO held_changes (message, change) VALUES ('held', '{"message":{"from":"q:a","to":"*"}}');
        INSERT INTO attachment_transfers (id, key, sha256, size, machine, remaining) VALUES ('', '', '2', 20, 'a', 1);
        INSERT INTO attachment_uses VALUES ('shown', '1', ''), ('held', '2', '2')"#,
    );
    f.mail.open().unwrap();
    assert_eq!(
        f.column("SELECT sha256 || ' ' || size || ' ' || agent FROM wanted_files"),
        ["1 10 p:w", "2 20 q:a"]
    );
}
