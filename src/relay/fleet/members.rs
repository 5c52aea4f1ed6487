//! Who belongs to a fleet. The list only grows and a removal is final, so lists merge to the same result in any order.

use serde::{Deserialize, Serialize};

use super::{FleetError, invitation::JoinRequest};
use crate::{
    mail::{address::check_machine, change::Signer},
    platform::local_time::stamp_millis,
    relay::signing::is_public_key,
};

pub const MAX_MEMBERS: usize = 100;
/// With the removed ones. This bounds the size of a statement.
pub const MAX_ENTRIES: usize = 1000;
/// The time of removal of a machine that should never have been admitted.
const NEVER_ADMITTED: i64 = 0;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    #[serde(flatten)]
    pub signer: Signer,
    /// The server's time of its joining, in Unix milliseconds. It is 0 for the machine that founded the fleet.
    at: i64,
    /// The public key of the invitation that it used up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    invitation: Option<String>,
    /// When the member was removed. The envelopes that the server stored before then are still accepted, however
    /// late they are read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    removed: Option<i64>,
}

/// The members in the order of joining. The list is empty until the machine invites or joins.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Members(Vec<Member>);

impl From<Member> for Members {
    fn from(member: Member) -> Self {
        Self(vec![member])
    }
}

impl Members {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any machine besides the founder has ever asked to join.
    pub fn has_grown(&self) -> bool {
        self.0.len() > 1
    }

    pub fn founder(&self) -> Option<&Signer> {
        self.0
            .first()
            .filter(|member| member.at == 0)
            .map(|member| &member.signer)
    }

    /// The current member of this name.
    pub fn named(&self, name: &str) -> Option<&Signer> {
        self.current().find(|member| member.machine == name)
    }

    pub fn get(&self, key: &str) -> Option<&Member> {
        self.0.iter().find(|member| member.signer.key == key)
    }

    pub fn current(&self) -> impl Iterator<Item = &Signer> {
        self.0
            .iter()
            .filter(|member| member.removed.is_none())
            .map(|member| &member.signer)
    }

    /// The removed members with the time of each removal, the latest first.
    pub fn former(&self) -> Vec<(Signer, i64)> {
        let mut former: Vec<_> = self
            .0
            .iter()
            .filter_map(|member| Some((member.signer.clone(), member.removed?)))
            .collect();
        former.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        former
    }

    pub fn has(&self, signer: &Signer) -> bool {
        self.current().any(|member| member == signer)
    }

    pub fn is_removed(&self, key: &str) -> bool {
        self.get(key).is_some_and(|member| member.removed.is_some())
    }

    pub fn removals(&self) -> usize {
        self.0.len() - self.current().count()
    }

    /// This machine's entry. If it is in no fleet, it founds one.
    pub fn found(&mut self, own: &Signer) -> Result<Member, FleetError> {
        if self.is_empty() {
            self.0.push(Member {
                signer: own.clone(),
                at: 0,
                invitation: None,
                removed: None,
            });
        }
        self.get(&own.key)
            .filter(|member| member.removed.is_none())
            .cloned()
            .ok_or(FleetError::Removed)
    }

    /// Of several removals, the earliest counts.
    pub fn remove(&mut self, key: &str, at: i64) {
        for member in self.0.iter_mut().filter(|member| member.signer.key == key) {
            member.removed = Some(member.removed.map_or(at, |known| known.min(at)));
        }
    }

    /// Judges a request whose signatures are sound, which the server stored at `at`.
    pub(in crate::relay) fn admit(
        &mut self,
        joiner: &Signer,
        request: &JoinRequest,
        at: i64,
    ) -> Result<(), FleetError> {
        match self.get(&joiner.key) {
            Some(known) if known.removed.is_some() => return Err(FleetError::Removed),
            Some(known) if known.signer != *joiner => {
                return Err(FleetError::JoinedAs {
                    name: known.signer.machine.clone(),
                });
            }
            Some(_) => return Ok(()),
            None => {}
        }
        let ticket = &request.ticket;
        if !self.has(&ticket.inviter) {
            return Err(FleetError::InviterRemoved {
                inviter: ticket.inviter.machine.clone(),
            });
        }
        if let Some(user) = self
            .0
            .iter()
            .find(|member| member.invitation.as_ref() == Some(&ticket.key))
        {
            return Err(FleetError::Used {
                by: user.signer.machine.clone(),
            });
        }
        if at > ticket.expires {
            return Err(FleetError::Expired {
                at: stamp_millis(ticket.expires),
            });
        }
        if self.0.len() >= MAX_ENTRIES {
            return Err(FleetError::Full);
        }
        let refusal = if self
            .current()
            .any(|member| member.machine == joiner.machine)
        {
            Some(FleetError::NameTaken {
                name: joiner.machine.clone(),
            })
        } else {
            (self.current().count() >= MAX_MEMBERS).then_some(FleetError::Full)
        };
        // A name can become free and a full fleet can shrink, so the refusal is recorded. Reading the stream again
        // then gives the same verdict.
        let invitation = refusal.is_none().then(|| ticket.key.clone());
        let removed = refusal.is_some().then_some(NEVER_ADMITTED);
        self.merge(
            &Member {
                signer: joiner.clone(),
                at,
                invitation,
                removed,
            }
            .into(),
            at,
        );
        refusal.map_or(Ok(()), Err)
    }

    /// Takes in what another member knew when the server's clock was at `at`, which no removal can be later than.
    pub fn merge(&mut self, other: &Self, at: i64) {
        let is_sound =
            |Signer { machine, key }: &Signer| check_machine(machine).is_ok() && is_public_key(key);
        for member in &other.0 {
            if self.get(&member.signer.key).is_none() && is_sound(&member.signer) {
                self.0.push(member.clone());
            }
            if let Some(removed) = member.removed {
                self.remove(&member.signer.key, removed.min(at));
            }
        }
        self.0
            .sort_by(|one, other| (one.at, &one.signer.key).cmp(&(other.at, &other.signer.key)));
        // Members that missed part of the stream may each have admitted a machine for one name or invitation.
        for index in 0..self.0.len() {
            let earlier = &self.0[..index];
            let member = &self.0[index];
            let is_rival = |first: &Member| {
                (first.invitation.is_some() && first.invitation == member.invitation)
                    || (first.removed.is_none() && first.signer.machine == member.signer.machine)
            };
            if member.removed.is_none() && earlier.iter().any(is_rival) {
                self.0[index].removed = Some(NEVER_ADMITTED);
            }
        }
    }
}

#[test]
fn lists_that_disagree_merge_to_the_first_user_of_a_name_or_an_invitation() {
    let member = |name: &str, at: i64, invitation: &str| {
        let key = crate::relay::signing::SecretKey::parse(&format!("{at:064}"))
            .unwrap()
            .public();
        Member {
            signer: Signer {
                machine: name.into(),
                key,
            },
            at,
            invitation: Some(invitation.into()),
            removed: None,
        }
    };
    let mut one = Members(vec![
        member("a", 1, "x"),
        member("b", 4, "z"),
        member("c", 5, "w"),
    ]);
    let mut other = Members(vec![
        member("thief", 2, "x"),
        member("b", 3, "y"),
        member("c", 5, "w"),
    ]);
    other.remove(&member("c", 5, "w").signer.key, 6);
    let before = one.clone();
    one.merge(&other, 9);
    other.merge(&before, 9);
    assert!(one == other);
    assert_eq!(
        one.current().cloned().collect::<Vec<_>>(),
        [member("a", 1, "x").signer, member("b", 3, "y").signer]
    );
}
