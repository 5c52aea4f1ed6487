use super::*;
use crate::mailbox::{
    delivery::lease::{ExtendRequest, ReleaseRequest},
    messages::ack::Selection,
    upkeep::cleanup::CleanupRequest,
};

fn token(claim: Claim) -> String {
    claim.delivery.unwrap().token
}

fn cleanup(fixture: &Fixture, days: i64) -> i64 {
    fixture
        .mail
        .cleanup(&CleanupRequest {
            older_than_days: Some(days),
            dry_run: false,
            unread: true,
        })
        .unwrap()
        .count
}

#[test]
fn a_rival_gets_the_message_only_when_the_lease_has_run_out() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    let first = token(f.claim("a:b", "one"));
    f.pass("29m 59s");
    assert!(f.claim("a:b", "two").delivery.is_none());
    f.mail
        .extend(
            &first,
            &ExtendRequest {
                lease_ms: Some(60_000),
            },
        )
        .unwrap();
    f.pass("59s");
    assert!(f.claim("a:b", "two").delivery.is_none());
    f.pass("1s");
    assert_eq!(f.claim("a:b", "two").delivery.unwrap().presentation, 2);
    assert_eq!(
        f.mail.complete(&first).err().unwrap().code(),
        "stale_delivery"
    );
}

#[test]
fn an_expired_lease_still_completes_and_no_longer_blocks_an_ack() {
    let f = Fixture::new();
    let ids = [f.send("a:a", "a:b"), f.send("a:a", "a:b")];
    let first = token(f.claim("a:b", "one"));
    f.claim("a:b", "two");
    let ack = || {
        f.mail
            .ack(&address("a:b"), &Selection::Ids(vec![ids[1].clone()]))
    };
    assert_eq!(ack().err().unwrap().code(), "busy");
    f.pass("31m");
    assert_eq!(f.mail.complete(&first).unwrap().id, ids[0]);
    ack().unwrap();
    assert_eq!(
        (f.status("a:b").in_progress, f.status("a:b").unacked),
        (0, 0)
    );
}

#[test]
fn a_presentation_is_allowed_at_24_hours_and_not_after() {
    let f = Fixture::new();
    let old = f.send("a:a", "a:b");
    let next = f.send("a:a", "a:b");
    f.pass("100h");
    f.claim("a:b", "c");
    f.pass("24h");
    assert_eq!(f.claim("a:b", "c").delivery.unwrap().presentation, 2);
    f.pass("1ms");
    let claim = f.claim("a:b", "c");
    assert_eq!(
        (&claim.failed[0].id, claim.failed[0].presentations),
        (&old, 2)
    );
    assert_eq!(claim.delivery.unwrap().message.id, next);

    f.mail.retry(&address("a:b"), &Selection::All).unwrap();
    let again = f.claim("a:b", "d").delivery.unwrap();
    assert_eq!((again.message.envelope.id, again.presentation), (old, 1));
}

#[test]
fn backing_off_doubles_the_delay_and_lets_other_mail_by() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    let back_off = ReleaseRequest {
        back_off: true,
        reason: Some("boom".into()),
        ..ReleaseRequest::default()
    };
    for almost in ["999ms", "1999ms", "3999ms", "7999ms"] {
        f.mail
            .release(&token(f.claim("a:b", "c")), &back_off)
            .unwrap();
        f.pass(almost);
        let other = f.send("a:a", "a:b");
        assert_eq!(
            f.mail.complete(&token(f.claim("a:b", "c"))).unwrap().id,
            other
        );
        f.pass("1ms");
    }
    f.mail
        .release(&token(f.claim("a:b", "c")), &back_off)
        .unwrap();
    assert_eq!(
        f.claim("a:b", "c").failed[0].reason,
        "not completed in 5 presentations; last release: boom"
    );
}

#[test]
fn cleanup_spares_unfinished_and_failed_deliveries() {
    let f = Fixture::new();
    for to in ["*", "a:b", "a:b", "a:b", "a:b"] {
        f.send("a:a", to);
    }
    let [_held, released, failed, done] =
        ["1", "2", "3", "4"].map(|consumer| token(f.claim("a:b", consumer)));
    f.mail
        .release(&released, &ReleaseRequest::default())
        .unwrap();
    f.mail
        .release(
            &failed,
            &ReleaseRequest {
                fail: true,
                ..ReleaseRequest::default()
            },
        )
        .unwrap();
    f.mail.complete(&done).unwrap();
    f.pass("23h 59m");
    assert_eq!(cleanup(&f, 1), 0);
    f.pass("2m");
    assert_eq!(cleanup(&f, 1), 2);
    let status = f.status("a:b");
    assert_eq!(
        (status.in_progress, status.unacked, status.failed),
        (1, 2, 1)
    );
}

#[test]
fn a_key_outlives_its_message_for_180_days() {
    let f = Fixture::new();
    let send = || {
        f.mail
            .send(vec![Draft {
                key: Some("k".into()),
                ..draft("a:a", "a:b")
            }])
            .unwrap()
            .receipts
            .remove(0)
    };
    let first = send();
    f.pass("4320h");
    assert_eq!(cleanup(&f, 1), 1);
    assert_eq!((send().id, send().duplicate), (first.id, true));
    f.pass("1s");
    cleanup(&f, 1);
    assert!(!send().duplicate);
}

#[test]
fn a_pool_too_busy_to_renew_does_not_take_its_own_message_again() {
    let f = Fixture::new();
    f.send("a:a", "a:b");
    let pool = Claimant::renewing(address("a:b"), ClaimRequest::default()).unwrap();
    let running = token(f.mail.claim(&pool).unwrap());
    f.pass("1h");
    assert!(f.mail.claim(&pool).unwrap().delivery.is_none());
    f.mail.complete(&running).unwrap();
}

#[test]
fn a_clock_that_jumps_back_reorders_nothing_and_fails_nothing() {
    let f = Fixture::new();
    let first = f.send("a:a", "a:b");
    f.claim("a:b", "c");
    f.pass("-1000h");
    let later = [f.send("a:a", "a:b"), f.send("a:a", "*")];
    assert_eq!(cleanup(&f, 1), 0);
    assert_eq!(f.read("a:b", ReadRequest::default()), later);
    let again = f.claim("a:b", "c").delivery.unwrap();
    assert_eq!(f.mail.complete(&again.token).unwrap().id, first);
}
