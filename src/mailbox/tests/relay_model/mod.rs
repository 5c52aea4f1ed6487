//! Machines that share a stream, under skewed and stepping clocks, partitions, restores, duplicates, home moves and a
//! server that loses envelopes: no message that any machine has is lost or doubled, in the end every machine says the
//! same of each, each task has one outcome, heard once, and a task waits for just as long as it has to.

mod fleet;

use std::collections::BTreeSet;

use proptest::prelude::*;

use self::fleet::{Fleet, NAMES};
use super::*;
use crate::{
    mail::error::Error,
    mailbox::{
        delivery::lease::ReleaseRequest,
        messages::ack::Selection,
        tasks::{cancel::CancelRequest, finish::FinishRequest},
        upkeep::cleanup::CleanupRequest,
    },
};

const LEAD: &str = "p:lead";
const WORKER: &str = "p:worker";

/// The tasks with more than one `done` notice.
const HEARD_TWICE: &str = "SELECT reply_to FROM messages JOIN message_headers ON message = seq
    WHERE headers ->> 'notice' = 'done' GROUP BY 1 HAVING count(*) > 1";
/// The tasks whose outcome no reply or notice has told.
const UNHEARD: &str = "SELECT id FROM tasks AS t WHERE state IN ('done', 'failed') AND NOT EXISTS (
    SELECT 1 FROM messages JOIN message_headers ON message = seq
    WHERE reply_to = t.id AND t.state IN (headers ->> 'notice', headers ->> 'outcome'))";

/// The tasks that were released although one that they waited for is not done, or that wait although all are.
const OUT_OF_TURN: &str = "SELECT t.id FROM tasks AS t JOIN message_headers AS h USING (message)
    JOIN tasks AS earlier ON earlier.id = headers ->> '$.after[0].id'
    WHERE iif(earlier.state = 'done', t.state = 'waiting', headers ->> '$.task.released' NOT NULL)";
/// The tasks that wait for one that has failed or been cancelled, with no notice of that.
const STRANDED_UNHEARD: &str = "SELECT t.id FROM tasks AS t JOIN prerequisites AS p ON waiting = t.message
    JOIN tasks AS earlier ON earlier.id = p.id WHERE earlier.state IN ('failed', 'cancelled') AND NOT EXISTS (
    SELECT 1 FROM messages JOIN message_headers ON message = seq WHERE reply_to = t.id AND headers ->> 'notice' = 'stranded')";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    Send,
    Broadcast,
    Give,
    /// A task that waits for one of the latest, and is for whoever is free if true.
    GiveAfter(bool),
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
    /// The worker's home, or if true the lead's.
    MoveHome(bool),
    /// The lead reads, which also raises the notices that are due.
    Hear,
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
    /// The server drops its envelopes, read or not.
    Purge,
    /// A power cut takes this many of the latest envelopes.
    LoseTail(usize),
    /// The server starts with an empty store.
    Replace,
    BackUp,
    Restore,
    /// The relay's settings go back with the mailbox, as with a snapshot of the whole machine.
    RestoreAll,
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
        Finish(false),
        GiveAfter(false),
        GiveAfter(false),
        GiveAfter(true),
        Cancel,
        ForeignAck,
    ];
    let homes = [MoveHome(false), MoveHome(false), MoveHome(true), Hear, Hear];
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
        Purge,
        LoseTail(2),
        LoseTail(7),
        Replace,
        BackUp,
        Restore,
        Restore,
    ];
    let operation = prop::sample::select([&mail[..], &rare, &homes, &link, &faults].concat());
    prop::collection::vec((0..NAMES.len(), 0..3usize, operation), 0..90)
}

struct Model {
    fleet: Fleet,
    /// The messages that must be on every machine in the end.
    sent: BTreeSet<String>,
    deleted: BTreeSet<String>,
    has_restored: bool,
}

impl Model {
    /// A restore can take the last copy of a message, at once or when the server loses its own.
    fn forget_what_nobody_has(&mut self) {
        let Fleet { machines, server } = &self.fleet;
        let held: BTreeSet<_> = machines
            .iter()
            .flat_map(|machine| machine.ids("SELECT id FROM messages"))
            .collect();
        self.sent
            .retain(|id| held.contains(id) || server.has_message(id));
    }

    fn apply(&mut self, (at, pick, operation): Move) -> Result<(), Error> {
        let machine = &mut self.fleet.machines[at];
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
            Operation::GiveAfter(any) => {
                let task = Draft {
                    any,
                    ..plans::waiting(LEAD, WORKER, &[&id])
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
            Operation::MoveHome(false) => drop(mail.move_home(&worker, NAMES[at])?),
            Operation::MoveHome(true) => drop(mail.move_home(&address(LEAD), NAMES[at])?),
            Operation::Hear => {
                let reading = mail.peek(&address(LEAD), &ReadRequest::default())?;
                mail.mark(&reading, reading.messages().len())?;
            }
            Operation::ForeignAck => {
                mail.store.read(|tx| tx.homes().check(WORKER))?;
                let seq =
                    format!("(SELECT seq FROM messages WHERE id = '{id}' AND recipient <> '*')");
                machine.f.sql(&format!(
                    "UPDATE messages SET read_at = 'now', acked_at = 'now' WHERE seq = {seq}"
                ));
            }
            Operation::StepClock(seconds) => machine.step_clock(seconds),
            Operation::Sync => drop(self.fleet.sync(at, None)),
            Operation::Receive => drop(self.fleet.receive(at)),
            Operation::DiePublishing(is_stored) => drop(self.fleet.sync(at, Some(is_stored))),
            Operation::Duplicate => self.fleet.server.duplicate(pick),
            Operation::Purge => self.fleet.server.purge(),
            Operation::LoseTail(count) => self.fleet.server.lose_tail(count),
            Operation::Replace => self.fleet.server.lose_tail(usize::MAX),
            Operation::BackUp => machine.back_up(),
            Operation::Restore | Operation::RestoreAll => {
                machine.restore(operation == Operation::RestoreAll);
                self.has_restored = true;
            }
        }
        if self.has_restored {
            self.forget_what_nobody_has();
        }
        Ok(())
    }

    fn check(&mut self) {
        self.fleet.settle();
        self.fleet
            .machines
            .iter()
            .for_each(|machine| machine.f.look());
        self.fleet.settle();
        let machines = &self.fleet.machines;
        for machine in machines {
            let ids = machine.ids("SELECT id FROM messages");
            let lost: Vec<_> = self
                .sent
                .iter()
                .filter(|id| !ids.contains(id) && !self.deleted.contains(*id))
                .collect();
            assert!(
                lost.is_empty(),
                "lost on {:?}: {lost:?}",
                machine.f.mail.machine()
            );
            assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
            assert_eq!(machine.view(), machines[0].view());
            assert_eq!(machine.f.mail.count_waiting().unwrap(), 0);
            assert_eq!(machine.ids(HEARD_TWICE), [""; 0]);
            assert_eq!(machine.ids(UNHEARD), [""; 0]);
            assert_eq!(machine.ids(OUT_OF_TURN), [""; 0]);
            assert_eq!(machine.ids(STRANDED_UNHEARD), [""; 0]);
            machine.f.assert_consistent();
        }
    }
}

fn play(skews: [i64; 4], moves: &[Move]) -> Fleet {
    let mut model = Model {
        fleet: Fleet::new(skews),
        sent: BTreeSet::new(),
        deleted: BTreeSet::new(),
        has_restored: false,
    };
    for next in moves {
        // Most moves are refused: the address is at home elsewhere, or the message is in no state for them.
        if let Err(error) = model.apply(*next) {
            assert_ne!(error.code(), "storage", "{error}");
        }
    }
    model.check();
    model.fleet
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn machines_lose_nothing_and_converge(skews in [-1..2i64, -1..2i64, -1..2i64, -1..2i64], moves in moves()) {
        play(skews, &moves);
    }

    /// Nothing on such a machine knows which numbers it has used, so this relies on a clock that goes on.
    #[test]
    fn machines_converge_when_one_is_restored_with_its_settings(moves in moves()) {
        let whole = moves.into_iter().flat_map(|(at, pick, operation)| {
            let operation = match operation {
                Operation::Restore | Operation::StepClock(_) => Operation::RestoreAll,
                other => other,
            };
            let ticks = (0..NAMES.len()).map(|at| (at, 0, Operation::StepClock(1)));
            ticks.chain([(at, pick, operation)])
        });
        play([0; 4], &Vec::from_iter(whole));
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
    let purged = [Send, Sync, BackUp, Send, Sync, Purge, Restore, Send];
    for (operations, count) in [(&stepped_back[..], 2), (&stepped_twice, 3), (&purged, 2)] {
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
fn a_restored_machine_takes_back_what_it_had_sent_again_after_the_others_asked() {
    use Operation::*;
    let missed = [Send, Sync, Send, Purge, Sync].map(|operation| (3, 0, operation));
    let asked = [2, 1, 0, 3].map(|at| (at, 0, Sync));
    let fleet = play([0; 4], &[&missed[..], &asked, &[(3, 0, Restore)]].concat());
    assert_eq!(fleet.machines[3].ids("SELECT id FROM messages").len(), 2);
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
