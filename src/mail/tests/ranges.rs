use proptest::prelude::*;

use crate::{mail::ranges::Ranges, mailbox::tests::seeded};

fn pairs() -> impl Strategy<Value = Vec<(i64, i64)>> {
    prop::collection::vec((0..30i64, 0..30i64), 0..6)
}

fn is_in(pairs: &[(i64, i64)], n: i64) -> bool {
    pairs
        .iter()
        .any(|(after, through)| *after < n && n <= *through)
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn ranges_add_and_subtract_as_sets_of_numbers_do(one in pairs(), other in pairs()) {
        let (left, right) = (Ranges::from(one.clone()), Ranges::from(other.clone()));
        for n in 0..=30 {
            assert_eq!(left.with(&right).has(n), is_in(&one, n) || is_in(&other, n));
            assert_eq!(left.without(&right).has(n), is_in(&one, n) && !is_in(&other, n));
        }
    }
}

#[test]
fn ranges_that_touch_are_one() {
    assert_eq!(*Ranges::from(vec![(5, 9), (0, 5)]), [(0, 9)]);
}

#[test]
fn a_shortened_set_keeps_its_start_and_its_end() {
    let ranges = Ranges::from(vec![(0, 1), (2, 3), (4, 5), (6, 7)]);
    assert_eq!(*ranges.shortened(2), [(0, 1), (2, 3), (6, 7)]);
}
