//! Choosing the address of a conversation that was given none, and remembering it for its working tree.

use std::path::Path;

use jiff::Timestamp;

use super::conversation::is_live;
use crate::{
    mail::{
        address::is_for_conversation,
        conversation::{Conversation, Naming},
        error::{Error, Result},
        message::State,
    },
    store::{Tx, members::Member},
};

/// Whether a live conversation other than `present` has the address `name`.
pub fn is_taken(tx: &Tx, name: &str, present: &Conversation, now: Timestamp) -> Result<bool> {
    Ok(tx
        .live_conversations(name)?
        .iter()
        .any(|other| other.id != present.id && is_live(other, now)))
}

/// The id of the ended conversation that stays at `name` when a live one takes another address.
pub fn left_id(name: &str) -> String {
    format!("left {name}")
}

fn is_numbered(name: &str, naming: &Naming) -> bool {
    let suffix = name.strip_prefix(&naming.default);
    suffix.is_some_and(|it| {
        it.is_empty()
            || it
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
        .member(name)?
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
        .conversation(&present.id)?
        .filter(|it| it.live && is_numbered(&it.agent, naming));
    // A name that was made up lapses when the folder holds another repository, or the mailbox gains a relay.
    let remembered = tx
        .members_of_folder(&present.folder, &present.runtime)?
        .into_iter();
    let remembered = remembered
        .filter(|it| it.joined || is_numbered(&it.agent, naming))
        .map(|it| it.agent);
    for name in running
        .map(|it| it.agent)
        .into_iter()
        .chain(naming.former.clone())
        .chain(remembered)
    {
        if is_free(&name)? {
            return Ok(name);
        }
    }
    let (mut name, mut number) = (naming.default.clone(), 1);
    while !is_free(&name)? || is_remembered_elsewhere(tx, &name, present, naming)? {
        number += 1;
        name = format!("{}-{number}", naming.default);
    }
    Ok(name)
}

/// Remembers a name that `choose` has made up.
pub fn remember_chosen(tx: &Tx, it: &Conversation, naming: &Naming, now: Timestamp) -> Result<()> {
    let member = tx.member(&it.agent)?;
    if !is_numbered(&it.agent, naming)
        || member.folder.as_ref() == Some(&it.folder)
        || is_remembered_elsewhere(tx, &it.agent, it, naming)?
    {
        return Ok(());
    }
    // A role that was set in another working tree is another agent's.
    let is_unused = member.folder.is_none() && tx.conversation(&left_id(&it.agent))?.is_none();
    let role = member.role.clone().filter(|_| is_unused);
    remember(
        tx,
        it,
        Member {
            role,
            joined: false,
            ..member
        },
        now.as_microsecond(),
    )
}

/// Remembers the name that the conversation has joined, in the place of its `former` one.
pub fn remember_joined(tx: &Tx, it: &Conversation, former: &str, now: Timestamp) -> Result<()> {
    if it.folder.is_empty() {
        return Ok(());
    }
    let (former, mut rank) = (tx.member(former)?, None);
    // A conversation joins under the name that it was given in order to set a role, which is no choice of name.
    let joined =
        former.joined || former.agent != it.agent || former.folder.as_ref() != Some(&it.folder);
    if former.folder.as_ref() == Some(&it.folder) && !is_taken(tx, &former.agent, it, now)? {
        rank = former.rank;
        tx.put_member(&Member {
            folder: None,
            runtime: None,
            rank: None,
            ..former
        })?;
    }
    remember(
        tx,
        it,
        Member {
            joined,
            ..tx.member(&it.agent)?
        },
        rank.unwrap_or(now.as_microsecond()),
    )
}

fn remember(tx: &Tx, it: &Conversation, member: Member, rank: i64) -> Result<()> {
    tx.put_member(&Member {
        folder: Some(it.folder.clone()),
        runtime: Some(it.runtime.clone()),
        rank: Some(rank),
        ..member
    })
}
