//! A runtime's conversation: which agent it is, and what it has been told. Nothing here marks mail.

use jiff::Timestamp;

use super::{
    Mailbox, home,
    wait::{Goal, Look},
};
pub use crate::store::conversations::Conversation;
use crate::{
    mail::{
        address::Address,
        error::{Error, Result},
        message::{Seq, State},
        text::clip,
        token,
    },
    store::{Tx, inbox::Page},
    wake::host,
};

/// How long a conversation counts as live after its last sign, if its process cannot be checked.
const UNCHECKED_LIFE_MS: i64 = 60 * 60 * 1000;
const MAX_ID: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    AfterTool,
    Stop,
    Idle,
}

pub struct Begun {
    pub unread: i64,
    /// If another live conversation has the same address: a like one that none has.
    pub free_name: Option<String>,
}

fn is_live(conversation: &Conversation, now: Timestamp) -> bool {
    host::is_running(&conversation.host)
        .unwrap_or(now.as_millisecond() - conversation.seen < UNCHECKED_LIFE_MS)
}

/// The stored conversation with what `present` knows of it now. What it has been told is kept even
/// if the address differs: two hooks that disagree on that must not refuse its stop in turns for ever.
fn merged(tx: &Tx, present: &Conversation, now: Timestamp) -> Result<Conversation> {
    let stored = tx.conversation(&present.id)?.unwrap_or(present.clone());
    let Conversation { agent, joined, runtime, host, .. } = present.clone();
    Ok(Conversation { agent, joined, runtime, host, live: true, seen: now.as_millisecond(), ..stored })
}

/// How much is unread, and the newest of it.
fn unread(tx: &Tx, agent: &str) -> Result<(i64, Seq)> {
    if home::elsewhere(tx, agent)?.is_some() {
        return Ok((0, 0));
    }
    let inbox = tx.inbox(agent)?;
    let newest = tx.page(&inbox, &State::is_unread, &Page { newest_first: true, ..Page::oldest(1) })?;
    Ok((inbox.count(State::is_unread), newest.first().map_or(0, |(seq, _)| *seq)))
}

/// Whether a message as new as `newest` is still news on this occasion.
fn is_news(told: &Conversation, occasion: Occasion, newest: Seq) -> bool {
    newest
        > match occasion {
            Occasion::AfterTool => told.announced,
            Occasion::Stop => told.refused,
            Occasion::Idle => told.refused.max(told.woken),
        }
}

impl Mailbox {
    pub fn conversation(&self, id: &str) -> Result<Option<Conversation>> {
        self.store.read(|tx| tx.conversation(id))
    }

    /// The conversation `id`, or once that has ended, the one that took its place in the same process.
    pub fn conversation_or_heir(&self, id: &str) -> Result<Option<Conversation>> {
        self.store.read(|tx| match tx.conversation(id)? {
            Some(ended) if !ended.live => {
                Ok(tx.latest_conversation_in(&ended.host, id)?.filter(|it| it.live).or(Some(ended)))
            }
            other => Ok(other),
        })
    }

    /// Binds the conversation `id` to `agent` for good. Says whether another live one has that address.
    pub fn join(&self, agent: &Address, id: &str) -> Result<bool> {
        if !(1..=MAX_ID).contains(&id.len()) {
            return Err(Error::Invalid(format!(
                "Invalid --session: '{}'. Give the conversation's id, from the join command shown when it began.",
                clip(id)
            )));
        }
        let (former, shared) = self.change(|tx, now| {
            let mut it =
                tx.conversation(id)?.unwrap_or(Conversation { id: id.into(), ..Conversation::default() });
            let former = std::mem::replace(&mut it.agent, agent.to_string());
            if former != it.agent {
                it = Conversation { announced: 0, refused: 0, woken: 0, waiter: String::new(), ..it };
            }
            tx.put_conversation(&Conversation { joined: true, seen: now.as_millisecond(), ..it })?;
            tx.make_known(agent)?;
            Ok((
                former,
                tx.live_conversations(agent)?.iter().any(|other| other.id != id && is_live(other, now)),
            ))
        })?;
        self.ring(&former);
        Ok(shared)
    }

    /// Ends the conversation that `id` replaces in `host`, and gives it.
    pub fn succeed(&self, host: &str, id: &str) -> Result<Option<Conversation>> {
        let former = self.store.read(|tx| tx.latest_conversation_in(host, id))?;
        former.iter().try_for_each(|former| self.end(&former.id))?;
        Ok(former)
    }

    pub fn begin(&self, present: &Conversation) -> Result<Begun> {
        self.change(|tx, now| {
            let (unread, newest) = unread(tx, &present.agent)?;
            tx.put_conversation(&Conversation {
                announced: newest,
                wakes: present.wakes,
                ..merged(tx, present, now)?
            })?;
            tx.make_known(&present.agent)?;
            let is_taken = |name: &str| {
                let (live, dead): (Vec<_>, _) =
                    tx.live_conversations(name)?.into_iter().partition(|it| is_live(it, now));
                dead.into_iter()
                    .try_for_each(|it| tx.put_conversation(&Conversation { live: false, ..it }))?;
                Ok::<_, Error>(live.iter().any(|other| other.id != present.id))
            };
            let (mut name, mut number) = (present.agent.clone(), 1);
            while is_taken(&name)? {
                number += 1;
                name = format!("{}-{number}", present.agent);
            }
            Ok(Begun { unread, free_name: (number > 1).then_some(name) })
        })
    }

    /// Its address is kept, for when it is resumed.
    pub fn end(&self, id: &str) -> Result<()> {
        self.dismiss_waiter(id, |it| it.live = false)
    }

    /// A turn has begun, so mail is now announced after tool calls instead.
    pub fn resume_work(&self, id: &str) -> Result<()> {
        if self.conversation(id)?.is_none_or(|it| it.waiter.is_empty()) {
            return Ok(());
        }
        self.dismiss_waiter(id, |_| ())
    }

    /// Waking it has failed, so from now on it is told to watch.
    pub fn give_up_waking(&self, id: &str) -> Result<()> {
        self.dismiss_waiter(id, |it| (it.wakes, it.woken) = (false, 0))
    }

    fn dismiss_waiter(&self, id: &str, change: impl FnOnce(&mut Conversation)) -> Result<()> {
        let agent = self.store.write_derived(|tx| {
            let Some(mut it) = tx.conversation(id)? else { return Ok(None) };
            change(&mut it);
            it.waiter.clear();
            tx.put_conversation(&it).map(|()| Some(it.agent))
        })?;
        agent.inspect(|agent| self.ring(agent));
        Ok(())
    }

    /// The unread count, if there is mail that the conversation has not been told of on such an
    /// occasion; it then counts as told. With no such mail this writes nothing.
    pub fn news(&self, present: &Conversation, occasion: Occasion) -> Result<Option<i64>> {
        let look = |tx: &Tx| {
            let (count, newest) = unread(tx, &present.agent)?;
            let told = (count > 0).then(|| merged(tx, present, self.now())).transpose()?;
            Ok(told.filter(|told| is_news(told, occasion, newest)).map(|told| (told, count, newest)))
        };
        if self.store.read(look)?.is_none() {
            return Ok(None);
        }
        // Again under the lock, since the hooks of parallel tool calls run together.
        self.store.write_derived(|tx| {
            let Some((mut told, count, newest)) = look(tx)? else { return Ok(None) };
            match occasion {
                Occasion::AfterTool => told.announced = newest,
                Occasion::Stop => (told.announced, told.refused) = (newest, newest),
                Occasion::Idle => told.woken = newest,
            }
            tx.put_conversation(&told).map(|()| Some(count))
        })
    }

    /// Makes the caller the conversation's one waiter; any earlier one ends.
    pub fn idle_waiter(&self, present: Conversation) -> Result<IdleWaiter> {
        let (agent, name) = (Address::parse(&present.agent)?, token::random());
        self.store.write_derived(|tx| {
            tx.put_conversation(&Conversation { waiter: name.clone(), ..merged(tx, &present, self.now())? })
        })?;
        self.ring(&agent);
        Ok(IdleWaiter { agent, present, name })
    }

    pub(super) fn has_live_conversation(&self, tx: &Tx, agent: &str) -> Result<bool> {
        Ok(tx.live_conversations(agent)?.iter().any(|it| is_live(it, self.now())))
    }

    pub(super) fn will_be_woken(&self, tx: &Tx, agent: &str) -> Result<bool> {
        Ok(tx.live_conversations(agent)?.iter().any(|it| it.wakes && is_live(it, self.now())))
    }
}

/// Waits for news while a conversation is idle. It finds the unread count, or None once replaced.
pub struct IdleWaiter {
    agent: Address,
    present: Conversation,
    name: String,
}

impl Goal for IdleWaiter {
    type Found = Option<i64>;

    fn agent(&self) -> &Address {
        &self.agent
    }

    fn look(&mut self, mailbox: &Mailbox) -> Result<Look<Option<i64>>> {
        if mailbox.conversation(&self.present.id)?.is_none_or(|stored| stored.waiter != self.name) {
            return Ok(Look::Found(None));
        }
        Ok(mailbox
            .news(&self.present, Occasion::Idle)?
            .map_or(Look::Nothing(None), |count| Look::Found(Some(count))))
    }
}
