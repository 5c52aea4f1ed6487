//! Removing a member together with its guests: the machines that it invited, and theirs.

use std::{collections::BTreeSet, iter::successors, sync::mpsc, thread, time::Duration};

use super::{
    FleetError,
    members::{MAX_ENTRIES, Members},
    one_shot::with_connection,
    tracker::MemberTracker,
};
use crate::{
    mail::change::Signer,
    relay::{Keyring, settings::Settings},
};

/// How long the server may hold up the removal of a member that this machine knows, and the search for another.
const BRIEF_LOOK: Duration = Duration::from_secs(2);
const FULL_SEARCH: Duration = Duration::from_secs(60);

/// The members once the stream has been read past `position`, as a relay that is stopped or behind has not. The error
/// is why the server could not tell.
pub fn members_in_stream(
    settings: &Settings,
    keyring: Keyring,
    position: u64,
    name: &str,
) -> Result<Members, String> {
    // The position means nothing in a stream that has been replaced, so the search is from the start.
    let (next, limit) = match settings.members.named(name) {
        Some(_) => (position + 1, BRIEF_LOOK),
        None => (1, FULL_SEARCH),
    };
    let settings = settings.clone();
    let (sender, receiver) = mpsc::channel();
    let look = move || {
        let mut tracker = MemberTracker {
            keyring: &keyring,
            members: settings.members,
            next,
        };
        let end = with_connection(&settings.server, &settings.name, async |jetstream| {
            tracker.catch_up(jetstream).await
        });
        let _ = sender.send(end.map(|()| tracker.members));
    };
    thread::Builder::new()
        .spawn(look)
        .map_err(|error| error.to_string())?;
    receiver
        .recv_timeout(limit)
        .unwrap_or_else(|_| Err("it is too slow to answer".into()))
}

impl Members {
    /// Removes `target` on behalf of the machine named `own`, and gives the names of the guests that go with it.
    /// That machine, its chain of inviters and those named in `keep` stay, each with its own guests.
    pub fn untrust(
        &mut self,
        target: &Signer,
        own: &str,
        keep: &[String],
        at: i64,
    ) -> Result<Vec<String>, FleetError> {
        let mut kept = BTreeSet::new();
        for name in keep {
            let member = self.named(name).filter(|member| *member != target);
            let member = member.ok_or_else(|| FleetError::CannotKeep {
                name: name.clone(),
                choices: self.names(|member| member != target),
            })?;
            kept.insert(member.key.clone());
        }
        // The bound is for a circle of inviters, which a dishonest member could state.
        let chain: Vec<_> = successors(self.named(own), |member| self.inviter_of(&member.key))
            .take(MAX_ENTRIES)
            .take_while(|member| *member != target)
            .collect();
        let is_own_inviter = self.founder() == Some(target)
            || chain
                .last()
                .is_some_and(|last| self.inviter_of(&last.key) == Some(target));
        kept.extend(chain.iter().map(|member| member.key.clone()));

        let mut after = self.clone();
        after.remove_with_guests(&target.key, at, &kept);
        let guests = self.names(|member| member != target && !after.has(member));
        // A machine that built the fleet is more often retired than stolen, and a removal is final. So the user must say.
        if is_own_inviter && keep.is_empty() && !guests.is_empty() {
            return Err(FleetError::WouldRemoveGuests {
                name: target.machine.clone(),
                guests,
                own: own.into(),
            });
        }
        *self = after;
        Ok(guests)
    }

    /// The command that removes the member `name` alone, for advice about a machine that is not under suspicion.
    pub fn untrust_command(&self, name: &str) -> String {
        let host = self.named(name);
        let guests = self.names(|member| host.is_some() && self.inviter_of(&member.key) == host);
        if guests.is_empty() {
            format!("agent-mail relay untrust {name}")
        } else {
            format!(
                "agent-mail relay untrust {name} --keep {}",
                guests.join(" ")
            )
        }
    }

    fn names(&self, is_wanted: impl Fn(&Signer) -> bool) -> Vec<String> {
        self.current()
            .filter(|member| is_wanted(member))
            .map(|member| member.machine.clone())
            .collect()
    }
}
