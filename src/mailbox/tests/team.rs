//! States, reservations and records of edits as time passes.

use std::path::PathBuf;

use super::*;
use crate::{
    mail::{conversation::Conversation, error::Result},
    mailbox::team::{
        membership::JoinRequest,
        reservations::{ReserveRequest, Reserved},
        state::AgentState,
        who::{WhoRequest, WhoRow},
    },
    platform::host,
};

impl Fixture {
    pub(super) fn reserve(
        &self,
        agent: &str,
        paths: &[&str],
        minutes: Option<f64>,
    ) -> Result<Reserved> {
        let paths = paths.iter().map(ToString::to_string).collect();
        self.mail.reserve(
            &address(agent),
            &ReserveRequest {
                paths,
                minutes,
                cwd: Some(self.folder.path().into()),
            },
        )
    }

    /// Starts a conversation in this process, with the agent's address as its id.
    pub fn begin(&self, agent: &str) {
        let id = agent.into();
        let agent = agent.into();
        let runtime = "claude".into();
        let host = host::own().into();
        self.mail
            .begin(
                &Conversation {
                    id,
                    agent,
                    runtime,
                    host,
                    ..Conversation::default()
                },
                false,
            )
            .unwrap();
    }

    pub(super) fn who(&self, agent: &str) -> WhoRow {
        self.mail
            .who(&WhoRequest {
                agent: Some(agent.into()),
                ..WhoRequest::default()
            })
            .unwrap()
            .remove(0)
    }

    fn roster(&self) -> Vec<String> {
        self.mail
            .who(&WhoRequest::default())
            .unwrap()
            .into_iter()
            .map(|row| row.agent)
            .collect()
    }

    fn rows_in(&self, table: &str) -> i64 {
        self.outsider
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                row.get(0)
            })
            .unwrap()
    }

    fn files(&self, name: &str) -> [PathBuf; 1] {
        [self.folder.path().join(name)]
    }
}

#[test]
fn a_reservation_lasts_an_hour_from_its_last_renewal() {
    let f = Fixture::new();
    f.reserve("a:a", &["src"], None).unwrap();
    f.pass("59m");
    f.reserve("a:a", &["src"], None).unwrap();
    f.pass("59m 59s 999ms");
    assert_eq!(
        f.reserve("a:b", &["src/a.rs"], None)
            .err()
            .map(|error| error.code()),
        Some("busy")
    );
    assert_eq!(f.who("a:a").reserved.len(), 1);
    f.pass("1ms");
    assert!(f.who("a:a").reserved.is_empty());
    assert!(
        f.mail
            .before_edit("a:b", &f.files("src/a.rs"))
            .unwrap()
            .is_empty()
    );
    f.reserve("a:b", &["src/a.rs"], None).unwrap();
    assert_eq!(f.rows_in("reservations"), 1);
}

#[test]
fn an_agent_is_working_only_until_its_lease_runs_out() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    f.claim("a:b", "c");
    f.pass("29m 59s");
    assert_eq!(f.who("a:b").state, AgentState::Working);
    f.pass("1s");
    assert_eq!(f.who("a:b").state, AgentState::Unknown);
}

#[test]
fn an_agent_leaves_the_roster_a_day_after_its_last_sign_unless_mail_waits() {
    let f = Fixture::new();
    f.send("a:sender", "a:awaited");
    for agent in ["a:joiner", "a:reader"] {
        f.mail
            .join(&address(agent), &JoinRequest::default())
            .unwrap();
    }
    f.pass("23h 59m");
    assert_eq!(
        f.roster(),
        ["a:awaited", "a:joiner", "a:reader", "a:sender"]
    );
    f.read("a:reader", ReadRequest::default());
    f.pass("1m");
    assert_eq!(f.roster(), ["a:awaited", "a:reader"]);
}

#[test]
fn an_agent_that_reads_after_its_watch_went_stale_is_not_gone() {
    let f = Fixture::new();
    f.sql(
        "INSERT INTO watch_sessions (id, agent, started_at, last_seen, state)
         VALUES ('w', 'a:b', '2030-01-01T00:00:00+00:00', '2030-01-01T00:00:00+00:00', 'armed')",
    );
    f.pass("59s");
    assert_eq!(f.who("a:b").state, AgentState::Idle);
    f.pass("2s");
    assert_eq!(f.who("a:b").state, AgentState::Gone);
    f.read("a:b", ReadRequest::default());
    assert_eq!(f.who("a:b").state, AgentState::Unknown);
}

#[test]
fn a_reservation_does_not_come_back_with_an_agent_that_sends_after_it_was_gone() {
    let f = Fixture::new();
    f.reserve("a:b", &["src"], None).unwrap();
    f.sql(
        "INSERT INTO watch_sessions (id, agent, started_at, last_seen, state)
         VALUES ('w', 'a:b', '2030-01-01T00:00:00+00:00', '2030-01-01T00:00:00+00:00', 'armed')",
    );
    f.pass("2m");
    assert_eq!(f.who("a:b").state, AgentState::Gone);
    f.send("a:b", "a:a");
    let row = f.who("a:b");
    assert_eq!((row.state, row.reserved.len()), (AgentState::Unknown, 0));
}

#[test]
fn an_edit_is_recent_for_ten_minutes() {
    let f = Fixture::new();
    f.begin("a:a");
    for name in ["early", "late"] {
        f.mail.after_edit("a:a", &f.files(name)).unwrap();
    }
    f.pass("9m 59s");
    assert_eq!(
        f.mail.after_edit("a:b", &f.files("early")).unwrap().len(),
        1
    );
    f.pass("1s");
    assert_eq!(f.mail.after_edit("a:b", &f.files("late")).unwrap().len(), 0);
}

#[test]
fn records_of_edits_do_not_accumulate() {
    let f = Fixture::new();
    f.begin("a:a");
    f.begin("a:b");
    // Each hour leaves two edits, a warning of the other's edit, and a warning of a reservation.
    let rows_after_a_day = |day: u32| {
        for hour in 0..24 {
            let name = format!("{day}-{hour}");
            f.pass("1h");
            f.reserve("a:a", &[&name], Some(5.0)).unwrap();
            f.mail.after_edit("a:a", &f.files(&name)).unwrap();
            assert_eq!(f.mail.before_edit("a:b", &f.files(&name)).unwrap().len(), 1);
            assert_eq!(f.mail.after_edit("a:b", &f.files(&name)).unwrap().len(), 1);
        }
        [f.rows_in("edits"), f.rows_in("reservations")]
    };
    let first = rows_after_a_day(0);
    assert_eq!([rows_after_a_day(1), rows_after_a_day(2)], [first, first]);
    f.pass("24h");
    f.mail.after_edit("a:a", &f.files("last")).unwrap();
    assert_eq!(f.rows_in("edits"), 1);
}
