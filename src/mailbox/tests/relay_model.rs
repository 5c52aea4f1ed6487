//! Machines that share a stream, under skewed and stepping clocks, partitions, restores, duplicates and home moves:
//! no message is lost or doubled, and in the end every machine says the same of each.

use std::{collections::BTreeSet, time::Duration};

use proptest::prelude::*;
use rusqlite::{backup::Backup, types::Value};

use super::*;
use crate::{
    mail::{
        change::{Opened, Signer},
        error::Error,
    },
    mailbox::{
        delivery::lease::ReleaseRequest,
        messages::ack::Selection,
        sync::receive::{Arrived, Position},
        tasks::{cancel::CancelRequest, finish::FinishRequest},
        upkeep::cleanup::CleanupRequest,
    },
};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const LEAD: &str = "p:lead";
const WORKER: &str = "p:worker";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    Send,
    Broadcast,
    Give,
    Read,
    Ack,
    Archive,
    Delete,
    Claim,
    Complete,
    Release(bool),
    Retry,
    Finish(bool),
    Cancel,
    MoveHome,
    /// The Python tool's `ack`, in its own SQL.
    ForeignAck,
    StepClock(i64),
    /// The relay runs until it has nothing to do. A machine is cut off for as long as it does not.
    Sync,
    /// The relay reads one envelope.
    Receive,
    /// The relay is killed while it publishes, after the server has stored the envelope or before.
    DiePublishing(bool),
    /// The server stores an old envelope again.
    Duplicate,
    /// The server drops its envelopes once every machine has read them.
    Expire,
    BackUp,
    Restore,
}

/// The machine, which of its messages, and the operation.
type Move = (usize, usize, Operation);

fn moves() -> impl Strategy<Value = Vec<Move>> {
    use Operation::*;
    let mail = [
        Send, Send, Send, Broadcast, Give, Give, Read, Ack, Archive, Delete, Claim, Claim, Complete,
    ];
    let rare = [
        Release(false),
        Release(true),
        Retry,
        Finish(false),
        Finish(true),
        Cancel,
        ForeignAck,
    ];
    let homes = [MoveHome, MoveHome];
    let link = [
        Sync,
        Sync,
        Sync,
        Sync,
        Sync,
        Sync,
        Receive,
        DiePublishing(false),
        DiePublishing(true),
        Duplicate,
    ];
    let faults = [
        StepClock(-3600),
        StepClock(3600),
        StepClock(60),
        Expire,
        BackUp,
        Restore,
        Restore,
    ];
    let operation = prop::sample::select([&mail[..], &rare, &homes, &link, &faults].concat());
    prop::collection::vec((0..NAMES.len(), 0..3usize, operation), 0..90)
}

struct Machine {
    f: Fixture,
    backup: Connection,
    /// As in the file `relay.number`.
    last_number: i64,
    token: String,
}

impl Machine {
    fn new(name: &str, skew: i64) -> Self {
        let f = Fixture::new();
        f.mail.join_relay(name, &[], 0).unwrap();
        let mut machine = Self {
            f,
            backup: Connection::open_in_memory().unwrap(),
            last_number: 0,
            token: String::new(),
        };
        machine.step_clock(skew);
        machine.back_up();
        machine
    }

    fn step_clock(&self, seconds: i64) {
        self.f.pass(&format!("{seconds}s"));
    }

    fn back_up(&mut self) {
        copy_database(&self.f.outsider, &mut self.backup);
    }

    fn rows(&self, sql: &str) -> Vec<Vec<Value>> {
        let mut statement = self.f.outsider.prepare(sql).unwrap();
        let width = statement.column_count();
        statement
            .query_map([], |row| (0..width).map(|at| row.get(at)).collect())
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    fn ids(&self, sql: &str) -> Vec<String> {
        self.f.column(sql)
    }

    /// All that the machines must agree on. Each decides for itself whether to hide a `cancelled` notice.
    fn view(&self) -> [Vec<Vec<Value>>; 3] {
        [
            "SELECT id, folder, delivery, stamps, iif(delivery <> 'none', presentations, 0)
             FROM messages JOIN copies USING (seq) WHERE (NOT broadcast OR agent = 'p:worker' AND (stamps OR folder <> 'inbox' OR delivery <> 'none'))
               AND seq NOT IN (SELECT message FROM message_headers WHERE headers ->> 'notice' = 'cancelled')
             ORDER BY id",
            "SELECT id, state FROM tasks JOIN messages USING (id) ORDER BY id",
            "SELECT agent, machine, rank FROM relay_homes ORDER BY agent",
        ]
        .map(|sql| self.rows(sql))
    }
}

fn copy_database(from: &Connection, to: &mut Connection) {
    Backup::new(from, to)
        .unwrap()
        .run_to_completion(i32::MAX, Duration::ZERO, None)
        .unwrap();
}

#[derive(Default)]
struct Fleet {
    machines: Vec<Machine>,
    /// Each envelope's publisher and batch.
    stream: Vec<(usize, Vec<u8>)>,
    /// How many of those the server has dropped.
    expired: usize,
    /// The messages that must be on every machine in the end.
    sent: BTreeSet<String>,
    deleted: BTreeSet<String>,
    /// A machine was restored to a time before envelopes that have expired, and so lacks what they held.
    behind: BTreeSet<usize>,
}

impl Fleet {
    fn receive(&mut self, at: usize) -> bool {
        let mail = &self.machines[at].f.mail;
        let read = mail.stream_position().unwrap().seq as usize;
        if read < self.expired {
            self.behind.insert(at);
            mail.pass_over(self.expired as i64, 1).unwrap();
            return true;
        }
        let Some((from, payload)) = self.stream.get(read) else {
            return false;
        };
        let batch = serde_json::from_slice(payload).unwrap();
        let signer = Signer {
            machine: NAMES[*from].into(),
            key: NAMES[*from].into(),
        };
        let opened = if *from == at {
            Opened::Echo(batch)
        } else {
            Opened::Accepted(signer, batch)
        };
        let position = Position {
            seq: read as i64 + 1,
            time: Some(read as i64 + 1),
        };
        mail.receive(
            &[Arrived {
                position,
                payload,
                opened,
            }],
            0,
        )
        .unwrap();
        true
    }

    /// Connects, and gives whether there was anything to read or to publish. `dies` is as in `DiePublishing`.
    fn sync(&mut self, at: usize, dies: Option<bool>) -> bool {
        let mut was_busy = false;
        let used = self.machines[at].last_number;
        while self.receive(at) {
            was_busy = true;
        }
        let machine = &mut self.machines[at];
        while let Some(batch) = machine.f.mail.outgoing(used, &[]).unwrap() {
            machine.last_number = batch.through;
            if dies != Some(false) {
                self.stream.push((at, serde_json::to_vec(&batch).unwrap()));
            }
            if dies.is_some() {
                break;
            }
            machine.f.mail.published(batch.through).unwrap();
            was_busy = true;
        }
        was_busy
    }

    fn settle(&mut self) {
        let is_quiet = |_: &u32| (0..NAMES.len()).filter(|at| self.sync(*at, None)).count() == 0;
        assert!(
            (0..20).find(is_quiet).is_some(),
            "the machines never fall silent"
        );
    }

    fn restore(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        let queued = "SELECT id FROM events WHERE kind = 'message' AND queued NOT NULL";
        let before = machine.ids(queued);
        copy_database(&machine.backup, &mut machine.f.outsider);
        // A restore undoes what had not left the machine.
        let kept = machine.ids(queued);
        let stream = &self.stream;
        let has_left = |id: &String| {
            stream
                .iter()
                .any(|(_, payload)| String::from_utf8_lossy(payload).contains(id))
        };
        for id in before
            .iter()
            .filter(|id| !kept.contains(id) && !has_left(id))
        {
            self.sent.remove(id);
        }
    }

    fn apply(&mut self, (at, pick, operation): Move) -> Result<(), Error> {
        let machine = &mut self.machines[at];
        let mail = &machine.f.mail;
        let worker = address(WORKER);
        let recent = machine
            .ids("SELECT id FROM messages WHERE sender = 'p:lead' ORDER BY seq DESC LIMIT 3");
        let id = recent
            .get(pick % recent.len().max(1))
            .cloned()
            .unwrap_or_default();
        let selection = Selection::Ids(vec![id.clone()]);
        match operation {
            Operation::Send => drop(self.sent.insert(machine.f.send(LEAD, WORKER))),
            Operation::Broadcast => drop(self.sent.insert(machine.f.send(LEAD, "*"))),
            Operation::Give => {
                let task = Draft {
                    task: true,
                    ..draft(LEAD, WORKER)
                };
                self.sent
                    .insert(mail.send(vec![task])?.receipts.remove(0).id);
            }
            Operation::Read => {
                let reading = mail.peek(&worker, &ReadRequest::default())?;
                mail.mark(&reading, reading.messages().len())?;
            }
            Operation::Ack => drop(mail.ack(&worker, &selection)?),
            Operation::Archive => drop(mail.archive(&worker, vec![id])?),
            Operation::Delete => self.deleted.extend(mail.delete(&worker, vec![id])?.ids),
            Operation::Claim => {
                let request = ClaimRequest {
                    consumer: Some(format!("c{pick}")),
                    lease_ms: None,
                };
                let claim = mail.claim(&Claimant::once(worker, request)?)?;
                machine.token = claim
                    .delivery
                    .map(|delivery| delivery.token)
                    .unwrap_or_default();
            }
            Operation::Complete => drop(mail.complete(&machine.token)?),
            Operation::Release(fail) => {
                drop(mail.release(
                    &machine.token,
                    &ReleaseRequest {
                        fail,
                        ..ReleaseRequest::default()
                    },
                )?);
            }
            Operation::Retry => drop(mail.retry(&worker, &selection)?),
            Operation::Finish(fail) => {
                let request = FinishRequest {
                    fail,
                    body: Some("b".into()),
                    ..FinishRequest::default()
                };
                drop(mail.finish(&worker, &id, request)?);
            }
            Operation::Cancel => {
                drop(mail.cancel(&address(LEAD), &id, &CancelRequest::default())?)
            }
            Operation::MoveHome => drop(mail.move_home(&worker, NAMES[at])?),
            Operation::ForeignAck => {
                mail.store.read(|tx| tx.homes().check(WORKER))?;
                let seq =
                    format!("(SELECT seq FROM messages WHERE id = '{id}' AND recipient <> '*')");
                machine.f.sql(&format!(
                    "UPDATE messages SET read_at = 'now', acked_at = 'now' WHERE seq = {seq}"
                ));
            }
            Operation::StepClock(seconds) => machine.step_clock(seconds),
            Operation::Sync => drop(self.sync(at, None)),
            Operation::Receive => drop(self.receive(at)),
            Operation::DiePublishing(is_stored) => drop(self.sync(at, Some(is_stored))),
            Operation::Duplicate => self
                .stream
                .extend(self.stream.iter().nth_back(pick).cloned()),
            Operation::Expire => {
                self.settle();
                self.expired = self.stream.len();
            }
            Operation::BackUp => machine.back_up(),
            Operation::Restore => self.restore(at),
        }
        Ok(())
    }

    fn check(&mut self) {
        self.settle();
        let whole: Vec<_> = (0..NAMES.len())
            .filter(|at| !self.behind.contains(at))
            .map(|at| &self.machines[at])
            .collect();
        for machine in &whole {
            let ids = machine.ids("SELECT id FROM messages");
            let lost: Vec<_> = self
                .sent
                .iter()
                .filter(|id| !ids.contains(id) && !self.deleted.contains(*id))
                .collect();
            assert!(lost.is_empty(), "lost: {lost:?}");
            assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
            assert_eq!(machine.view(), whole[0].view());
            machine.f.assert_consistent();
        }
    }
}

fn play(skews: [i64; 4], moves: &[Move]) -> Fleet {
    let machines = NAMES
        .iter()
        .zip(skews)
        .map(|(name, hours)| Machine::new(name, hours * 3600))
        .collect();
    let mut fleet = Fleet {
        machines,
        ..Fleet::default()
    };
    for next in moves {
        // Most moves are refused: the address is at home elsewhere, or the message is in no state for them.
        if let Err(error) = fleet.apply(*next) {
            assert_ne!(error.code(), "storage", "{error}");
        }
    }
    fleet.check();
    fleet
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn machines_lose_nothing_and_converge(skews in [-1..2i64, -1..2i64, -1..2i64, -1..2i64], moves in moves()) {
        play(skews, &moves);
    }
}

#[test]
fn mail_sent_after_a_restore_arrives_whatever_the_clock_has_done() {
    use Operation::*;
    let stepped_back = [BackUp, Send, Sync, StepClock(-3600), Restore, Send];
    let stepped_twice = [
        StepClock(3600),
        Send,
        Sync,
        StepClock(-3600),
        BackUp,
        Send,
        Sync,
        Restore,
        Send,
    ];
    let expired = [Send, Sync, BackUp, Send, Expire, Restore, Send];
    for (operations, count) in [(&stepped_back[..], 2), (&stepped_twice, 3), (&expired, 3)] {
        let fleet = play(
            [0; 4],
            &operations
                .iter()
                .map(|operation| (0, 0, *operation))
                .collect::<Vec<_>>(),
        );
        assert_eq!(
            fleet.machines[1].ids("SELECT id FROM messages").len(),
            count
        );
    }
}

#[test]
fn a_later_change_wins_over_one_from_a_clock_that_is_ahead() {
    use Operation::*;
    let moves = [
        (0, 0, Send),
        (0, 0, ForeignAck),
        (0, 0, Sync),
        (1, 0, Sync),
        (1, 0, Archive),
    ];
    assert_eq!(
        play([1, 0, 0, 0], &moves).machines[0].ids("SELECT folder FROM copies"),
        ["archive"]
    );
}

#[test]
fn the_cost_of_cleanup_grows_in_step_with_a_backlog_that_it_spares() {
    use std::sync::atomic::Ordering;

    let [small, large] = [1000, 8000].map(|size| {
        let mut f = Fixture::new();
        f.mail.join_relay("a", &[], 0).unwrap();
        f.sql(&format!(
            "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {size})
             INSERT INTO messages (id, sender, recipient, subject, body, created, read_at)
             SELECT 'm' || i, 'a:b', 'a:c', 'subject', 'body', '2001-01-01T00:00:00Z', 'then' FROM n"
        ));
        let steps = f.mail.store.steps();
        let request = CleanupRequest {
            older_than_days: Some(1),
            ..CleanupRequest::default()
        };
        assert_eq!(f.mail.cleanup(&request).unwrap().count, 0);
        steps.load(Ordering::Relaxed)
    });
    assert!(large < small * 9, "{small} steps, and then {large}");
}
