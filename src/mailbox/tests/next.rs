//! Following `next` always ends, and never settles unseen mail.

use std::collections::HashSet;

use proptest::prelude::*;

use super::*;
use crate::mailbox::messages::{ack::Selection, next::Next};

const AGENT: &str = "a:b";

struct Follower<'a> {
    f: &'a Fixture,
    seen: HashSet<String>,
    /// How many messages fit in the output.
    room: usize,
}

impl Follower<'_> {
    fn read(&mut self, options: ReadRequest) -> Vec<Next> {
        let reading = self.f.mail.peek(&address(AGENT), &options).unwrap();
        let shown = reading.messages().len().min(self.room);
        self.seen.extend(
            reading
                .messages()
                .take(shown)
                .map(|message| message.message.id.clone()),
        );
        self.f.mail.mark(&reading, shown).unwrap();
        reading.next_steps(shown).next
    }

    fn ack(&self, selection: Selection) -> Vec<Next> {
        let acked = self.f.mail.ack(&address(AGENT), &selection).unwrap();
        assert!(
            acked.ids.iter().all(|id| self.seen.contains(id)),
            "settled unseen mail"
        );
        acked.next_steps.next
    }

    fn run(&mut self, step: Next) -> Option<Vec<Next>> {
        match step {
            Next::Read => Some(self.read(ReadRequest::default())),
            Next::ReadUnacked => Some(self.read(ReadRequest {
                unacked: true,
                ..ReadRequest::default()
            })),
            Next::Ack(ids) => Some(self.ack(Selection::Ids(ids))),
            Next::AckAll => Some(self.ack(Selection::All)),
            Next::Watch => None,
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    /// The agent has just restarted, so it has seen none of the mail that an earlier run read.
    #[test]
    fn a_restarted_agent_sees_everything_before_settling_it(
        mail in prop::collection::vec((any::<bool>(), 0..5u8), 0..50),
        (all, unacked, mark_read, limit) in (any::<bool>(), any::<bool>(), any::<bool>(), 0..30i64),
        room in 1..25usize,
    ) {
        let f = Fixture::new();
        let mut held = 0;
        let mut open = HashSet::new();
        for (at, (broadcast, fate)) in mail.iter().enumerate() {
            let id = f.send("a:a", if *broadcast { "*" } else { AGENT });
            open.insert(id.clone());
            match fate {
                0 => drop(f.read(AGENT, ReadRequest { limit: Some(1), ..ReadRequest::default() })),
                1 if at % 3 == 0 => {
                    open.remove(&f.claim(AGENT, &at.to_string()).delivery.unwrap().message.id);
                    held += 1;
                }
                _ => {}
            }
        }
        let mut agent = Follower { f: &f, seen: HashSet::new(), room };
        let unacked = unacked && !all;
        let mark_read = Some(mark_read);
        let limit = Some(limit);
        let mut next = agent.read(ReadRequest { all, unacked, mark_read, limit, ..ReadRequest::default() });
        for round in 0.. {
            prop_assert!(round <= 2 * mail.len() + 2, "it does not end");
            match next.into_iter().filter_map(|step| agent.run(step)).fold(None, |_, latest| Some(latest)) {
                Some(latest) => next = latest,
                None => break,
            }
        }
        prop_assert_eq!(agent.seen, open);
        let left = f.mail.status(&StatusRequest::default()).unwrap().into_iter().find(|row| row.agent == AGENT);
        prop_assert_eq!(left.map_or((0, 0), |row| (row.unread, row.unacked)), (0, held));
    }
}
