//! Choosing the address of a conversation that was given none, and remembering it for its working tree.

use std::path::Path;

use super::conversation::is_live;
use crate::{
    mail::{
        address::is_for_conversation,
        conversation::{Conversation, Naming},
        copy::State,
        error::{Error, Result},
    },
    store::{Tx, agents::Agent},
};

/// Whether a live conversation other than `present` has the address `name`.
pub fn is_taken(tx: &Tx, name: &str, present: &Conversation) -> Result<bool> {
    Ok(tx
        .sessions()
        .live_conversations(name)?
        .iter()
        .any(|other| other.id != present.id && is_live(other, tx.now)))
}

fn is_numbered(name: &str, naming: &Naming) -> bool {
    let suffix = name.strip_prefix(&naming.default);
    suffix.is_some_and(|suffix| {
        suffix.is_empty()
            || suffix
                .strip_prefix('-')
                .is_some_and(|number| number.parse::<u32>().is_ok())
    })
}

/// Whether `name` is another working tree's. A tree that has been removed keeps a numbered name while mail
/// waits there. It gives up the plain one, since a repository that was moved looks just the same.
fn is_remembered_elsewhere(
    tx: &Tx,
    name: &str,
    present: &Conversation,
    naming: &Naming,
) -> Result<bool> {
    let Some(folder) = tx
        .agents()
        .get(name)?
        .folder
        .filter(|folder| *folder != present.folder)
    else {
        return Ok(false);
    };
    Ok(Path::new(&folder).exists()
        || (name != naming.default && tx.inbox(name)?.addressed().count(State::is_unacked) > 0))
}

/// The first name for which `is_free` holds: the conversation's own, then those that are remembered for its
/// working tree, then `app:claude`, `app:claude-2` and so on.
pub fn choose(
    tx: &Tx,
    present: &Conversation,
    naming: &Naming,
    is_free: impl Fn(&str) -> Result<bool>,
) -> Result<String> {
    let is_free = |name: &str| Ok::<_, Error>(is_for_conversation(name) && is_free(name)?);
    // A start hook and its waiter run together, and the second keeps what the first has chosen.
    let running = tx
        .sessions()
        .conversation(&present.id)?
        .filter(|stored| stored.live && is_numbered(&stored.agent, naming));
    // A name that was made up lapses when the folder holds another repository, or the mailbox gains a relay.
    let remembered = tx
        .agents()
        .remembered_for(&present.folder, &present.runtime)?
        .into_iter();
    let remembered = remembered
        .filter(|agent| agent.joined || is_numbered(&agent.name, naming))
        .map(|agent| agent.name);
    for name in running
        .map(|stored| stored.agent)
        .into_iter()
        .chain(naming.former.clone())
        .chain(remembered)
    {
        if is_free(&name)? {
            return Ok(name);
        }
    }
    let mut name = naming.default.clone();
    let mut number = 1;
    while !is_free(&name)? || is_remembered_elsewhere(tx, &name, present, naming)? {
        number += 1;
        name = format!("{}-{number}", naming.default);
    }
    Ok(name)
}

/// Remembers a name that `choose` has made up.
pub fn remember_chosen(tx: &Tx, conversation: &Conversation, naming: &Naming) -> Result<()> {
    let agent = tx.agents().get(&conversation.agent)?;
    if !is_numbered(&conversation.agent, naming)
        || agent.folder.as_ref() == Some(&conversation.folder)
        || is_remembered_elsewhere(tx, &conversation.agent, conversation, naming)?
    {
        return Ok(());
    }
    // A role that was set in another working tree is another agent's.
    let is_unused = agent.folder.is_none() && !tx.sessions().was_given_up(&conversation.agent)?;
    let role = agent.role.clone().filter(|_| is_unused);
    remember(
        tx,
        conversation,
        Agent {
            role,
            joined: false,
            ..agent
        },
        tx.now.as_microsecond(),
    )
}

/// Remembers the name that the conversation has joined, in the place of its `former` one.
pub fn remember_joined(tx: &Tx, conversation: &Conversation, former: &str) -> Result<()> {
    if conversation.folder.is_empty() {
        return Ok(());
    }
    let former = tx.agents().get(former)?;
    let mut rank = None;
    // A conversation joins under the name that it was given in order to set a role, which is no choice of name.
    let joined = former.joined
        || former.name != conversation.agent
        || former.folder.as_ref() != Some(&conversation.folder);
    if former.folder.as_ref() == Some(&conversation.folder)
        && !is_taken(tx, &former.name, conversation)?
    {
        rank = former.rank;
        tx.agents().put(&Agent {
            folder: None,
            runtime: None,
            rank: None,
            ..former
        })?;
    }
    remember(
        tx,
        conversation,
        Agent {
            joined,
            ..tx.agents().get(&conversation.agent)?
        },
        rank.unwrap_or(tx.now.as_microsecond()),
    )
}

fn remember(tx: &Tx, conversation: &Conversation, agent: Agent, rank: i64) -> Result<()> {
    tx.agents().put(&Agent {
        folder: Some(conversation.folder.clone()),
        runtime: Some(conversation.runtime.clone()),
        rank: Some(rank),
        ..agent
    })
}
