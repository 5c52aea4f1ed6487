//! Confirming who is a member, after a gap in the stream that may have held a removal.
//!
//! The machine's statement gives each other member a random challenge in place of keys, and each repeats its challenge
//! in a statement of its own. All must answer, since the one that was removed would vouch for itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    members::{MAX_ENTRIES, Members},
    statement::Statement,
};
use crate::{
    mail::{change::Signer, error::Result},
    relay::{
        Keyring,
        runner::{Disconnect, POLL_INTERVAL, Runner},
        settings::Settings,
        signing::random_key,
    },
};

const CHALLENGE_BYTES: usize = 16;

/// A challenge for each of some machines, by public key.
pub(super) type Challenges = BTreeMap<String, String>;

/// The content of `relay.roll-call`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::relay) struct RollCall {
    /// Whether this machine is waiting for answers.
    is_open: bool,
    asked: Challenges,
    answered: BTreeSet<String>,
    /// The latest challenge from each other machine. Every statement repeats these, in case an earlier one is lost.
    heard: Challenges,
    /// The server's time, in Unix milliseconds, up to which a gap needs no further roll call.
    pub(super) covers: i64,
    /// Whether this machine has looked for a roll call that was open on its inviter when it joined.
    pub(super) has_checked_inviter: bool,
}

impl RollCall {
    /// What stands in for a damaged record.
    pub fn opened() -> Self {
        Self {
            is_open: true,
            ..Self::default()
        }
    }

    /// Earlier answers stop counting, since the new gap may hold a removal that came after them.
    pub(super) fn reopen(&mut self, covers: i64) {
        self.is_open = true;
        self.asked.clear();
        self.answered.clear();
        self.covers = covers;
    }
}

impl Keyring {
    /// While this holds, nothing is to be encrypted or granted. The connection ends when it changes.
    pub(in crate::relay) fn is_in_doubt(&self) -> bool {
        self.roll_call.borrow().is_open
    }

    /// The names of the members that have yet to answer. A machine that has been removed waits for none.
    pub(in crate::relay) fn waiting_for(&self) -> Vec<String> {
        let call = self.roll_call.borrow();
        self.trusted
            .iter()
            .filter(|member| {
                call.is_open && !self.is_removed() && !call.answered.contains(&member.key)
            })
            .map(|member| member.machine.clone())
            .collect()
    }

    fn is_removed(&self) -> bool {
        self.former.iter().any(|(signer, _)| *signer == self.own)
    }

    fn has_all_answers(&self) -> bool {
        self.is_in_doubt() && !self.is_removed() && self.waiting_for().is_empty()
    }

    /// The challenges that this machine's statement makes, and those that it answers.
    pub(super) fn challenges(&self, members: &Members) -> (Challenges, Challenges) {
        let RollCall {
            asked, mut heard, ..
        } = self.roll_call.borrow().clone();
        heard.retain(|key, _| members.is_current(key));
        (asked, heard)
    }
}

/// The problem that `names` have yet to answer, and its fix.
pub(in crate::relay) fn about_waiting(names: &[String], members: &Members) -> (String, String) {
    let list = names.join(", ");
    let commands: Vec<_> = names
        .iter()
        .map(|name| format!("`{}`", members.untrust_command(name)))
        .collect();
    (
        format!(
            "The stream has had a gap that may hide a removal, so mail from here queues until this machine hears who \
             is a member from {list}."
        ),
        format!(
            "Run `agent-mail relay run` on {list}. If one will not return, first untrust here any machine that \
             should be no member, and then run: {}",
            commands.join(" or ")
        ),
    )
}

impl Runner<'_> {
    /// Any change is on disk when this returns, and so before the position in the stream moves on.
    pub(super) fn change_roll_call(
        &self,
        keyring: &Keyring,
        change: impl FnOnce(&mut RollCall),
    ) -> Result<()> {
        let mut changed = keyring.roll_call.borrow().clone();
        change(&mut changed);
        if changed != *keyring.roll_call.borrow() {
            self.folder.save_roll_call(&changed)?;
            keyring.roll_call.replace(changed);
        }
        Ok(())
    }

    /// Closes the roll call if all have answered. Otherwise makes a challenge for each member that has none.
    pub(super) fn advance_roll_call(&self, keyring: &Keyring) -> Result<()> {
        let has_all_answers = keyring.has_all_answers();
        self.change_roll_call(keyring, |call| {
            if has_all_answers {
                call.is_open = false;
                call.asked.clear();
                call.answered.clear();
            } else if call.is_open {
                for member in &keyring.trusted {
                    call.asked
                        .entry(member.key.clone())
                        .or_insert_with(|| HEXLOWER.encode(&random_key()[..CHALLENGE_BYTES]));
                }
            }
        })
    }

    /// Members that are learnt of from a machine in doubt are in doubt here too, since they may have been removed.
    pub(super) fn inherit_doubt(&self, statement: &Statement, keyring: &Keyring) -> Result<()> {
        self.change_roll_call(keyring, |call| call.is_open |= statement.is_in_doubt())
    }

    /// Takes the challenge and the answer that a statement has for this machine. Its `members` must be merged already.
    pub(super) fn follow_roll_call(
        &self,
        (signer, statement): (&Signer, &Statement),
        keyring: &Keyring,
        members: &Members,
    ) -> Result<()> {
        let own = &keyring.own.key;
        let challenge = statement
            .asks
            .get(own)
            .filter(|challenge| challenge.len() == 2 * CHALLENGE_BYTES);
        self.change_roll_call(keyring, |call| {
            let answer = statement.answers.get(own);
            if answer.is_some() && answer == call.asked.get(&signer.key) {
                call.answered.insert(signer.key.clone());
            }
            // A stranger's is kept too, since this machine may have missed its joining.
            if let Some(challenge) = challenge {
                if call.heard.len() >= MAX_ENTRIES {
                    call.heard.retain(|key, _| members.is_current(key));
                }
                call.heard.insert(signer.key.clone(), challenge.clone());
            }
        })?;
        // A removed machine gets no answer, but learns of its removal if the stream has this machine's statement.
        if challenge.is_some() && members.get(&signer.key).is_some() {
            keyring.challenged.notify_one();
        }
        Ok(())
    }

    /// Ends the connection once all have answered, so that the next starts by granting keys.
    pub(super) async fn wait_for_answers(
        &self,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<Infallible, Disconnect> {
        loop {
            sleep(POLL_INTERVAL).await;
            self.check_settings(settings)?;
            if keyring.has_all_answers() {
                return Err(Disconnect::SettingsChanged);
            }
            let names = keyring.waiting_for();
            self.mailbox.note_waiting_for(&names)?;
            if !names.is_empty() {
                let (problem, fix) = about_waiting(&names, &settings.members);
                self.warn_once(format!("{problem} {fix}"));
            }
        }
    }
}
