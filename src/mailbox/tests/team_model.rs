//! Random comings, goings and reservations, against a small model held in memory.

use std::{collections::BTreeMap, path::Path};

use proptest::prelude::*;

use super::*;
use crate::mailbox::team::{
    membership::JoinRequest, reservations::UnreserveRequest, state::AgentState, who::WhoRequest,
};

const AGENTS: [&str; 3] = ["a:a", "a:b", "a:c"];
const PATHS: [&str; 5] = ["docs", "src", "src/a", "src/a/b", "src2"];

#[derive(Debug, Clone)]
enum Operation {
    Join(Option<&'static str>),
    Retire,
    Begin,
    End,
    Read,
    Send(&'static str),
    SendToProject,
    Reserve(Vec<&'static str>, u32),
    Unreserve(&'static str),
}

fn operations() -> impl Strategy<Value = Vec<(&'static str, Operation)>> {
    let agent = || prop::sample::select(&AGENTS[..]);
    let path = || prop::sample::select(&PATHS[..]);
    let operation = prop_oneof![
        1 => prop::option::of(prop::sample::select(&["", "lead", "tester"][..])).prop_map(Operation::Join),
        4 => prop::sample::select(vec![Operation::Retire, Operation::Begin, Operation::End, Operation::Read, Operation::SendToProject]),
        1 => agent().prop_map(Operation::Send),
        3 => (prop::collection::vec(path(), 1..3), 1..12u32).prop_map(|(paths, minutes)| Operation::Reserve(paths, minutes)),
        1 => path().prop_map(Operation::Unreserve),
    ];
    prop::collection::vec((agent(), operation), 0..60)
}

#[derive(Default)]
struct Member {
    is_known: bool,
    is_retired: bool,
    is_in_conversation: bool,
    is_gone: bool,
    role: Option<&'static str>,
    unread: i64,
    /// The minutes that are left of each reservation.
    reserved: BTreeMap<&'static str, u32>,
}

type Team = BTreeMap<&'static str, Member>;

impl Member {
    fn state(&self) -> AgentState {
        match self {
            Self {
                is_retired: true, ..
            } => AgentState::Retired,
            Self {
                is_in_conversation: true,
                ..
            } => AgentState::Away,
            Self { is_gone: true, .. } => AgentState::Gone,
            _ => AgentState::Unknown,
        }
    }

    fn is_listed(&self) -> bool {
        self.is_known || self.unread > 0
    }

    fn come_back(&mut self) {
        self.is_known = true;
        self.is_retired = false;
        self.is_gone = false;
    }
}

fn is_inside(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

/// `recipients` is empty if the send must be refused.
fn send(f: &Fixture, team: &mut Team, from: &'static str, to: &str, recipients: &[&'static str]) {
    let receipts = f
        .mail
        .send(vec![draft(from, to)])
        .map(|sent| sent.receipts)
        .unwrap_or_default();
    assert_eq!(
        receipts
            .iter()
            .map(|receipt| receipt.to.as_str())
            .collect::<Vec<_>>(),
        recipients
    );
    let mut warns_of_sender = team[from].is_retired;
    for (receipt, recipient) in receipts.iter().zip(recipients) {
        let member = team.entry(recipient).or_default();
        let warns_of_recipient = !(member.is_known && member.state() == AgentState::Unknown);
        let expected =
            usize::from(std::mem::take(&mut warns_of_sender)) + usize::from(warns_of_recipient);
        assert_eq!(receipt.warnings.len(), expected);
        member.unread += 1;
        let sender = team.entry(from).or_default();
        sender.is_known = true;
        sender.is_gone = false;
    }
}

fn apply(f: &Fixture, team: &mut Team, agent: &'static str, operation: Operation) {
    let mut me = team.remove(agent).unwrap();
    let mut mail = None;
    match operation {
        Operation::Join(role) => {
            f.mail
                .join(
                    &address(agent),
                    &JoinRequest {
                        role: role.map(Into::into),
                        ..JoinRequest::default()
                    },
                )
                .unwrap();
            me.come_back();
            me.role = role.or(me.role).filter(|role| !role.is_empty());
        }
        Operation::Retire => {
            let unread = f
                .mail
                .retire(&address(agent))
                .ok()
                .map(|retired| retired.unread);
            assert_eq!(unread, me.is_listed().then_some(me.unread));
            me.is_retired = me.is_listed();
        }
        Operation::Begin => {
            f.begin(agent);
            me.come_back();
            me.is_in_conversation = true;
        }
        Operation::End => {
            f.end(agent);
            me.is_gone |= std::mem::take(&mut me.is_in_conversation);
        }
        Operation::Read => {
            let read = f.read(
                agent,
                ReadRequest {
                    limit: Some(100),
                    ..ReadRequest::default()
                },
            );
            assert_eq!(read.len() as i64, std::mem::take(&mut me.unread));
            me.come_back();
        }
        Operation::Send(to) => {
            mail = team
                .get(to)
                .map(|member| (to, if member.is_retired { vec![] } else { vec![to] }))
        }
        Operation::SendToProject => {
            let members = team
                .iter()
                .filter(|(_, member)| member.is_known && !member.is_retired);
            mail = Some(("a:*", members.map(|(name, _)| *name).collect()));
        }
        Operation::Reserve(paths, minutes) => {
            let mut held = team.values().flat_map(|other| other.reserved.keys());
            let is_taken = held.any(|held| {
                paths
                    .iter()
                    .any(|path| is_inside(path, held) || is_inside(held, path))
            });
            let refusal = f.reserve(agent, &paths, Some(minutes.into())).err();
            assert_eq!(
                refusal.map(|error| error.code()),
                is_taken.then_some("busy")
            );
            if !is_taken {
                me.come_back();
                me.reserved
                    .extend(paths.into_iter().map(|path| (path, minutes)));
            }
        }
        Operation::Unreserve(path) => {
            let request = UnreserveRequest {
                paths: vec![path.into()],
                all: false,
                cwd: Some(f.folder.path().into()),
            };
            let ended: Vec<_> = me
                .reserved
                .keys()
                .filter(|held| is_inside(held, path))
                .map(ToString::to_string)
                .collect();
            let is_part = ended.is_empty() && me.reserved.keys().any(|held| is_inside(path, held));
            assert_eq!(
                f.mail
                    .unreserve(&address(agent), &request)
                    .ok()
                    .map(|ended| ended.paths),
                (!is_part).then_some(ended)
            );
            me.reserved.retain(|held, _| !is_inside(held, path));
        }
    }
    if me.state().has_left() {
        me.reserved.clear();
    }
    team.insert(agent, me);
    if let Some((to, recipients)) = mail {
        send(f, team, agent, to, &recipients);
    }
}

fn compare(f: &Fixture, team: &Team) {
    let rows = f
        .mail
        .who(&WhoRequest {
            all: true,
            ..WhoRequest::default()
        })
        .unwrap();
    let actual = rows.iter().map(|row| {
        let reserved: Vec<_> = row.reserved.iter().map(String::as_str).collect();
        (
            row.agent.as_str(),
            row.state,
            row.role.as_deref(),
            row.unread,
            reserved,
        )
    });
    let expected = team
        .iter()
        .filter(|(_, member)| member.is_listed())
        .map(|(agent, member)| {
            (
                *agent,
                member.state(),
                member.role,
                member.unread,
                member.reserved.keys().copied().collect::<Vec<_>>(),
            )
        });
    assert_eq!(actual.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    #[cfg_attr(windows, ignore = "a runtime's process cannot be seen there")]
    fn the_team_follows_the_model(operations in operations()) {
        let f = Fixture::new();
        let mut team = Team::from(AGENTS.map(|agent| (agent, Member::default())));
        std::fs::write(f.folder.path().join(".git"), "gitdir: hidden").unwrap();
        for (agent, operation) in operations {
            apply(&f, &mut team, agent, operation);
            f.pass("1m");
            for member in team.values_mut() {
                member.reserved.retain(|_, minutes| {
                    *minutes -= 1;
                    *minutes > 0
                });
            }
            compare(&f, &team);
        }
    }
}
