//! Mail that could not cross to another machine, or whose answer could not, because a project is not relayed.

use super::{MAX_NAME_HINTS, Prepared};
use crate::{
    mail::{
        address::{EVERYONE, project_of},
        bad_input::BadInput,
        change::is_in_projects,
        copy::CopyEvent,
        error::Result,
        message::Message,
        task::POSTMASTER,
        task_progress::TaskEvent,
        unrelayed::{REPLY_NOT_RELAYED, Unrelayed},
    },
    store::{Tx, relay::Residence},
};

/// None if the agent's project is relayed, or the mailbox has no relay.
fn unrelayed(tx: &Tx, agent: &str) -> Result<Option<Unrelayed>> {
    if tx.machine().is_none() || tx.relay().has_address(agent)? {
        return Ok(None);
    }
    Ok(Some(Unrelayed {
        agent: agent.into(),
        relayed: tx.relay().projects()?,
    }))
}

/// An unrelayed address has no home. It is elsewhere if its last message came from there, and it has not been used here.
fn is_known_only_elsewhere(tx: &Tx, agent: &str) -> Result<bool> {
    Ok(tx.agents().last_sent_elsewhere(agent)?
        && tx.agents().get(agent)?.seen.is_none()
        && !tx.sessions().has_had_any(agent)?
        && tx.inbox(agent)?.addressed().count(|state| state.read) == 0)
}

impl Prepared {
    /// Refuses the recipients that the draft could not reach, or whose answer could not come back. With `any`, they
    /// are only left out, as long as another remains.
    pub(super) fn check_projects(&mut self, tx: &Tx, recipients: &mut Vec<String>) -> Result<()> {
        // The answer to a piece of work is stored in any case, with a warning.
        if tx.machine().is_none() || self.settles_original() || self.checked.from.is_none() {
            return Ok(());
        }
        let mut reachable = Vec::new();
        let mut obstacles = Vec::new();
        for to in recipients.iter() {
            match self.obstacle(tx, to)? {
                Some(obstacle) => obstacles.push(obstacle),
                None => reachable.push(to.clone()),
            }
        }
        if self.draft.any && !reachable.is_empty() {
            *recipients = reachable;
        } else {
            let named = obstacles.into_iter().take(MAX_NAME_HINTS);
            self.problems.extend(named.map(Into::into));
        }
        Ok(())
    }

    fn obstacle(&self, tx: &Tx, to: &str) -> Result<Option<BadInput>> {
        let residence = tx.homes().residence(to)?;
        if let Residence::Away(home) = &residence {
            let relayed = tx.machines().projects(home)?;
            if !is_in_projects(to, &relayed) {
                let agent = to.into();
                return Ok(Some(BadInput::DroppedAtHome {
                    recipient: Unrelayed { agent, relayed }.into(),
                    home: home.clone(),
                }));
            }
        }
        if let Some(recipient) = self.out_of_reach(tx, to)? {
            return Ok(Some(BadInput::OutOfReach(recipient)));
        }
        let awaits_answer = (self.draft.task || self.draft.given.must_be_sent) && to != EVERYONE;
        let Some(sender) = unrelayed(tx, self.sender())?.filter(|_| awaits_answer) else {
            return Ok(None);
        };
        let home = match residence {
            Residence::Here => return Ok(None),
            Residence::Unclaimed(_) => None,
            Residence::Away(home) => Some(home),
        };
        Ok(Some(BadInput::NoWayBack {
            sender: sender.into(),
            to: to.into(),
            home,
        }))
    }

    /// The recipient `to`, if it is on another machine to which its mail does not go. An unrelayed project's own mail
    /// is meant to stay.
    fn out_of_reach(&self, tx: &Tx, to: &str) -> Result<Option<Unrelayed>> {
        if [EVERYONE, POSTMASTER].contains(&to) || project_of(to) == project_of(self.sender()) {
            return Ok(None);
        }
        let Some(recipient) = unrelayed(tx, to)? else {
            return Ok(None);
        };
        let is_elsewhere = match &self.original {
            Some(original) if original.from == to => {
                original.origin.is_some() && tx.relay().has_message(original)?
            }
            _ => is_known_only_elsewhere(tx, to)?,
        };
        Ok(is_elsewhere.then_some(recipient))
    }

    /// For a message that has been stored: gives a warning if it will not reach all that it is for. If it finishes a
    /// task that other machines have, they get the outcome without it.
    pub(super) fn follow_unrelayed(&self, tx: &Tx, message: &Message) -> Result<Option<String>> {
        if message.is_broadcast() {
            return Ok(unrelayed(tx, &message.from)?.map(|sender| sender.broadcast_stays()));
        }
        if !self.settles_original() || unrelayed(tx, &message.to)?.is_none() {
            return Ok(None);
        }
        let mut result = "it will not get this reply";
        if let Some(task) = &self.original
            && message.headers.outcome.is_some()
            && tx.relay().has_message(task)?
        {
            tx.tasks().apply(task.seq, TaskEvent::ReplyStays)?;
            let event = CopyEvent::Explain {
                reason: REPLY_NOT_RELAYED,
            };
            tx.copies().apply(task, &task.to, event)?;
            result = "it will be told the outcome, but will not get this reply";
        }
        let recipient = self.out_of_reach(tx, &message.to)?;
        Ok(recipient.map(|recipient| recipient.out_of_reach(result)))
    }
}
