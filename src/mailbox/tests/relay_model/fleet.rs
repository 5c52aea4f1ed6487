//! Machines, a server that can lose envelopes, and the steps of a relay between the two.

use std::time::Duration;

use rusqlite::{Connection, backup::Backup, types::Value};

use crate::{
    mail::change::{Batch, Inventory, OWN_KEY, Opened, Signer},
    mailbox::{
        sync::receive::{Arrived, Position},
        tests::Fixture,
    },
};

/// Each is also its machine's key.
pub const NAMES: [&str; 4] = ["a", "b", "c", "d"];

pub struct Machine {
    pub f: Fixture,
    /// The mailbox, and `last_number`.
    backup: (Connection, i64),
    /// As in the file `relay.number`.
    last_number: i64,
    pub token: String,
}

impl Machine {
    fn new(name: &str, skew: i64) -> Self {
        let f = Fixture::new();
        f.mail.join_relay(name, &[], 0).unwrap();
        let others = NAMES.into_iter().filter(|other| *other != name);
        f.mail
            .set_machines(&Vec::from_iter(others.map(signer)))
            .unwrap();
        let mut machine = Self {
            f,
            backup: (Connection::open_in_memory().unwrap(), 0),
            last_number: 0,
            token: String::new(),
        };
        machine.step_clock(skew);
        machine.back_up();
        machine
    }

    pub fn step_clock(&self, seconds: i64) {
        self.f.pass(&format!("{seconds}s"));
    }

    pub fn back_up(&mut self) {
        copy_database(&self.f.outsider, &mut self.backup.0);
        self.backup.1 = self.last_number;
    }

    pub fn restore(&mut self, with_settings: bool) {
        copy_database(&self.backup.0, &mut self.f.outsider);
        if with_settings {
            self.last_number = self.backup.1;
        }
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

    pub fn ids(&self, sql: &str) -> Vec<String> {
        self.f.column(sql)
    }

    /// All that the machines must agree on. Each decides for itself whether to hide a `cancelled` notice.
    pub fn view(&self) -> [Vec<Vec<Value>>; 3] {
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

fn signer(name: &str) -> Signer {
    Signer {
        machine: name.into(),
        key: name.into(),
    }
}

/// The key by which the mailbox of the machine `at` knows the machine `name`.
fn key_at(at: usize, name: &str) -> &str {
    if name == NAMES[at] { OWN_KEY } else { name }
}

#[derive(Clone)]
enum Content {
    Batch(String),
    Inventory(Inventory),
}

#[derive(Clone)]
struct Stored {
    publisher: usize,
    time: i64,
    content: Content,
}

#[derive(Default)]
pub struct Server {
    stream: Vec<Stored>,
    /// How many of those have been dropped from the front.
    purged: usize,
    clock: i64,
}

impl Server {
    fn store(&mut self, publisher: usize, content: Content) {
        self.clock += 1;
        self.stream.push(Stored {
            publisher,
            time: self.clock,
            content,
        });
    }

    pub fn duplicate(&mut self, back: usize) {
        if let Some(old) = self.stream.iter().nth_back(back).cloned() {
            self.store(old.publisher, old.content);
        }
    }

    pub fn purge(&mut self) {
        self.purged = self.stream.len();
    }

    pub fn lose_tail(&mut self, count: usize) {
        self.stream
            .truncate(self.stream.len().saturating_sub(count));
        self.purged = self.purged.min(self.stream.len());
    }

    pub fn has_message(&self, id: &str) -> bool {
        let arrival = format!(r#""message":{{"id":"{id}""#);
        let holds = |stored: &Stored| matches!(&stored.content, Content::Batch(json) if json.contains(&arrival));
        self.stream[self.purged..].iter().any(holds)
    }
}

pub struct Fleet {
    pub machines: Vec<Machine>,
    pub server: Server,
}

impl Fleet {
    /// `skews` are how many hours each machine's clock is off.
    pub fn new(skews: [i64; 4]) -> Self {
        let machines = NAMES.iter().zip(skews);
        Self {
            machines: Vec::from_iter(
                machines.map(|(name, hours)| Machine::new(name, hours * 3600)),
            ),
            server: Server::default(),
        }
    }

    /// The relay takes one step in reading, and gives false at the stream's end.
    pub fn receive(&self, at: usize) -> bool {
        let mail = &self.machines[at].f.mail;
        let Server { stream, purged, .. } = &self.server;
        let Position { seq, time } = mail.stream_position().unwrap();
        let read = seq as usize;
        let is_other = |last: &Stored| time.is_some_and(|time| time != last.time);
        if read > *purged && stream.get(read - 1).is_none_or(is_other) {
            return mail.rewind(true).map(|_| true).unwrap();
        }
        if read < *purged {
            return mail.pass_over(*purged as i64, 1).map(|_| true).unwrap();
        }
        let Some(stored) = stream.get(read) else {
            return false;
        };
        let publisher = signer(NAMES[stored.publisher]);
        let opened = match &stored.content {
            Content::Inventory(_) if stored.publisher == at => Opened::NotMail,
            Content::Inventory(theirs) => {
                let entry = |name| {
                    let numbers = theirs.get(key_at(stored.publisher, name)).cloned();
                    (key_at(at, name).to_owned(), numbers.unwrap_or_default())
                };
                Opened::Inventory(publisher, NAMES.map(entry).into())
            }
            Content::Batch(json) => {
                let batch: Batch = serde_json::from_str(json).unwrap();
                match batch.of.as_ref().unwrap_or(&publisher).key == NAMES[at] {
                    true => Opened::Echo(batch),
                    false => Opened::Accepted(publisher, batch),
                }
            }
        };
        let arrived = Arrived {
            position: Position {
                seq: seq + 1,
                time: Some(stored.time),
            },
            payload: b"",
            opened,
        };
        mail.receive(&[arrived], 0).map(|_| true).unwrap()
    }

    fn next_batch(&self, at: usize) -> Option<Batch> {
        let mail = &self.machines[at].f.mail;
        while let Some((key, numbers)) = mail.wanted().unwrap().pop_first() {
            if let Some(batch) = mail.resend(&key, numbers[0], &[]).unwrap() {
                let of = (key != OWN_KEY).then(|| signer(&key));
                return Some(Batch { of, ..batch });
            }
        }
        mail.outgoing(&[]).unwrap()
    }

    /// The relay connects, and runs until it has nothing to do. Gives whether it has published a batch. If it `dies`,
    /// that is while it publishes its first, which the server then has or has not stored.
    pub fn sync(&mut self, at: usize, dies: Option<bool>) -> bool {
        let Machine { f, last_number, .. } = &self.machines[at];
        f.mail.note_used_numbers(*last_number).unwrap();
        // No use is to wait for the clock, which stands still here.
        f.sql("UPDATE relay SET restored_at = NULL");
        while self.receive(at) {}
        f.mail.skip_used_numbers(*last_number).unwrap();
        let inventory = f.mail.inventory().unwrap();
        self.server.store(at, Content::Inventory(inventory));
        let mut has_published = false;
        while let Some(batch) = self.next_batch(at) {
            let machine = &mut self.machines[at];
            if !batch.again {
                machine.f.mail.log_outgoing(&batch).unwrap();
                machine.last_number = batch.through;
            }
            if dies != Some(false) {
                let json = serde_json::to_string(&batch).unwrap();
                self.server.store(at, Content::Batch(json));
            }
            if dies.is_some() {
                break;
            }
            has_published = true;
            while self.receive(at) {}
        }
        has_published
    }

    /// One round without a batch is not enough, since a machine may have asked after the others had their turn.
    pub fn settle(&mut self) {
        let mut quiet_rounds = 0;
        for _ in 0..20 {
            let busy = (0..NAMES.len()).filter(|at| self.sync(*at, None)).count();
            quiet_rounds = if busy == 0 { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == 2 {
                return;
            }
        }
        panic!("the machines never fall silent");
    }
}
