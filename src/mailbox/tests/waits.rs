use std::{
    sync::{atomic::Ordering, mpsc},
    time::Duration,
};

use super::*;
use crate::mailbox::{
    delivery::lease::ReleaseRequest,
    messages::watch::UnreadMail,
    team::presence::WatchState,
    wait::{Step, Wait, WaitCondition},
};

pub(super) fn step<G: WaitCondition>(
    f: &Fixture,
    wait: &mut Wait<G>,
) -> Result<G::Found, Duration> {
    match wait.step(&f.mail).unwrap() {
        Step::Ready(found) => Ok(found),
        Step::Sleep(time) | Step::Busy(time) => Err(time),
    }
}

pub(super) fn watch(f: &Fixture, agent: &str) -> (Wait<UnreadMail>, mpsc::Receiver<()>) {
    let (ring, rings) = mpsc::channel();
    let mut wait = Wait::new(&f.mail, UnreadMail(address(agent)), move || {
        ring.send(()).unwrap_or_default()
    });
    assert!(step(f, &mut wait).is_err());
    (wait, rings)
}

#[test]
fn a_send_rings_its_recipient_alone_and_a_broadcast_rings_all() {
    let f = Fixture::new();
    let [(_b, b), (_c, c), (_d, d)] = ["a:b", "a:c", "a:d"].map(|agent| watch(&f, agent));
    let rung = |rings: &mpsc::Receiver<()>| rings.recv_timeout(Duration::from_secs(30)).is_ok();
    // Rings arrive in order, so once d has had its own, c would have had any stray one.
    f.send("a:a", "a:b");
    f.send("a:a", "a:d");
    assert!(rung(&b) && rung(&d));
    assert!(c.try_recv().is_err());
    f.send("a:a", "*");
    assert!(rung(&c));
}

#[test]
fn a_watch_is_refreshed_every_5_seconds_and_fresh_for_60() {
    let f = Fixture::new();
    let (mut wait, _) = watch(&f, "a:b");
    let seen = || f.status("a:b").liveness.last_seen.unwrap();
    let first = seen();
    f.pass("4999ms");
    assert!(step(&f, &mut wait).is_err() && seen() == first);
    f.pass("1ms");
    assert!(step(&f, &mut wait).is_err() && seen() != first);

    let state = || {
        (
            f.status("a:b").liveness.watch_state,
            f.status("a:b").liveness.watching,
        )
    };
    f.pass("59s");
    assert_eq!(state(), (WatchState::Armed, true));
    f.pass("2s");
    assert_eq!(state(), (WatchState::Stale, false));
    wait.end(&f.mail, "timeout");
    assert_eq!(state(), (WatchState::Released, true));
}

#[test]
fn a_watch_stays_armed_when_the_clock_jumps() {
    let f = Fixture::new();
    let (_killed, _) = watch(&f, "a:b");
    let (mut wait, _) = watch(&f, "a:b");
    for jump in ["-2h", "48h"] {
        f.pass(jump);
        assert!(step(&f, &mut wait).is_err());
        assert_eq!(
            f.status("a:b").liveness.watch_state,
            WatchState::Armed,
            "{jump}"
        );
    }
}

#[test]
fn a_locked_mailbox_neither_ends_a_watch_nor_hides_its_mail() {
    let f = Fixture::new();
    let (mut wait, _) = watch(&f, "a:b");
    f.sql("BEGIN IMMEDIATE");
    f.pass("6s");
    assert!(step(&f, &mut wait).is_err());
    f.sql("INSERT INTO messages (id, sender, recipient, subject, created) VALUES ('1', 'a:a', 'a:b', 's', 'c');
           COMMIT; BEGIN IMMEDIATE");
    assert_eq!(step(&f, &mut wait).unwrap().messages.len(), 1);
    f.mail
        .with_busy_timeout(Duration::ZERO, || wait.end(&f.mail, "delivered"));
    assert!(!f.mail.next_steps(&address("a:b")).unwrap().reachable);
    f.sql("COMMIT");
    assert!(f.mail.release_watches());
    assert_eq!(f.status("a:b").liveness.watch_state, WatchState::Released);
}

#[test]
fn an_idle_tick_reads_no_table() {
    let mut f = Fixture::new();
    f.send("a:a", "a:b");
    let mut wait = Wait::new(
        &f.mail,
        f.mail.arrivals(address("a:b"), None).unwrap(),
        || (),
    );
    assert!(step(&f, &mut wait).is_ok() && step(&f, &mut wait).is_err());
    let steps = f.mail.store.steps();
    f.mail.store.version().unwrap();
    let pragma = steps.swap(0, Ordering::Relaxed);
    for _ in 0..100 {
        assert!(step(&f, &mut wait).err().unwrap() <= Duration::from_secs(1));
    }
    assert!(steps.load(Ordering::Relaxed) <= 100 * pragma);
}

#[test]
fn a_listener_holds_one_batch_however_far_behind_it_is() {
    let f = Fixture::new();
    let sent = f
        .mail
        .send((0..250).map(|_| draft("a:a", "a:b")).collect())
        .unwrap();
    let mut wait = Wait::new(
        &f.mail,
        f.mail.arrivals(address("a:b"), None).unwrap(),
        || (),
    );
    let batches: Vec<_> = std::iter::from_fn(|| step(&f, &mut wait).ok()).collect();
    assert_eq!(
        batches.iter().map(Vec::len).collect::<Vec<_>>(),
        [100, 100, 50]
    );
    assert!(
        batches
            .iter()
            .flatten()
            .map(|arrival| &arrival.envelope.id)
            .eq(sent.receipts.iter().map(|sent| &sent.id))
    );
}

#[test]
fn a_waiting_consumer_wakes_when_a_lease_or_a_delay_ends() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    f.claim("a:b", "dead");
    let claimant = Claimant::renewing(address("a:b"), ClaimRequest::default()).unwrap();
    let mut wait = Wait::new(&f.mail, claimant, || ());
    let mut wake_after = |almost: &str| {
        assert!(step(&f, &mut wait).is_err());
        f.pass(almost);
        assert_eq!(step(&f, &mut wait).err(), Some(Duration::from_millis(10)));
        f.pass("10ms");
        step(&f, &mut wait).unwrap().delivery.unwrap()
    };
    let second = wake_after("29m 59s 990ms");
    f.mail
        .release(
            &second.token,
            &ReleaseRequest {
                delay_ms: Some(5000),
                ..ReleaseRequest::default()
            },
        )
        .unwrap();
    assert_eq!(wake_after("4990ms").presentation, 3);
}

#[cfg(unix)]
#[test]
fn a_wait_fails_when_its_file_is_deleted_or_replaced() {
    let f = Fixture::new();
    let (mut wait, _) = watch(&f, "a:b");
    let path = f.folder.path().join("mail.db");
    std::fs::rename(&path, path.with_extension("old")).unwrap();
    assert!(
        wait.step(&f.mail)
            .err()
            .unwrap()
            .to_string()
            .contains("deleted or replaced")
    );
    std::fs::write(&path, "").unwrap();
    assert_eq!(
        f.mail.send(vec![draft("a:a", "a:b")]).err().unwrap().code(),
        "storage"
    );
}

#[test]
fn a_consumer_is_on_record_before_it_takes_its_first_lease() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    // Another writer may take the lock straight after the claim, so a record made afterwards could be missing.
    f.sql("CREATE TRIGGER too_late BEFORE INSERT ON watch_sessions
         WHEN EXISTS (SELECT 1 FROM messages WHERE read_at IS NOT NULL) BEGIN SELECT RAISE(IGNORE); END");
    let claimant = Claimant::renewing(address("a:b"), ClaimRequest::default()).unwrap();
    let mut wait = Wait::new(&f.mail, claimant, || ());
    assert!(step(&f, &mut wait).is_ok_and(|claim| claim.delivery.is_some()));
    assert_eq!(f.status("a:b").liveness.watch_state, WatchState::Armed);
}
