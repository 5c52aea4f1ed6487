//! Recording what happens in a runtime's conversation, and finding what to tell it.

use jiff::Timestamp;

use super::{
    backlog::{Backlog, Kinds, is_active_here},
    brake::tell_if_newly_braked,
    membership::record_use,
    names,
    state::{end_conversation, record_deaths},
    turn_mail,
};
use crate::{
    mail::{
        agent_state::WAKING_MS,
        conversation::{Activity, Conversation, TurnEvent},
        copy::State,
        error::Result,
        message::Seq,
        task_progress::TaskEvent,
    },
    mailbox::{
        Mailbox,
        tasks::{
            due::{Poll, raise_notices},
            reminders,
        },
    },
    platform::host,
    store::{
        Tx,
        inbox::{Only, Page},
    },
};

/// How long a conversation counts as live after its last sign, if its process cannot be checked.
const UNCHECKED_LIFE_MS: i64 = 60 * 60 * 1000;

#[derive(Default)]
pub struct Begun {
    pub agent: String,
    pub unread: i64,
    pub open_tasks: i64,
    pub backlog: Backlog,
    /// Another live conversation has the same address.
    pub is_shared: bool,
}

/// What a conversation is to be told after an event.
pub struct News {
    pub agent: String,
    /// Its unread mail, if some of that is new to the conversation, or is urgent and due to be repeated.
    pub unread: Option<UnreadCounts>,
    /// What its address had in hand, at the first event after its start that can tell it.
    pub backlog: Option<Backlog>,
    /// The started tasks of which it is reminded as it stops.
    pub reminders: Vec<Seq>,
    pub needs_primer: bool,
    /// What a hook says of this event reaches the main agent.
    pub is_heard: bool,
}

impl News {
    fn is_empty(&self) -> bool {
        self.unread.is_none()
            && self.backlog.is_none()
            && self.reminders.is_empty()
            && !self.needs_primer
    }
}

/// What one event does to a conversation.
struct Step {
    news: News,
    before: Conversation,
    after: Conversation,
    is_progress_unrecorded: bool,
}

impl Step {
    fn take(tx: &Tx, present: &Conversation, event: &TurnEvent, minds_mail: bool) -> Result<Self> {
        let now = tx.now_ms();
        let before = merged(tx, present)?;
        let mail = if minds_mail {
            unread(tx, &before.agent)?
        } else {
            UnreadCounts::default()
        };
        let mut after = before.clone();
        let is_news = after.follow(event, mail.newest, now);
        let is_told = (mail.urgent > 0 && after.tell_of_urgent(event, is_news, now)) || is_news;
        let is_stopping = minds_mail && *event == TurnEvent::Stop;
        let reminders = if is_stopping {
            reminders::reminders(tx, &after.agent)?
        } else {
            Vec::new()
        };
        let is_heard = after.is_listening_after(event);
        let backlog = (before.owes_backlog && minds_mail && (is_heard || is_stopping))
            .then(|| Backlog::of(tx, &after.agent))
            .transpose()?
            .filter(|backlog| {
                is_heard || (backlog.needs_turn() && reminders.is_empty() && !before.is_braked())
            });
        after.owes_backlog &= !is_heard && *event != TurnEvent::Stop;
        let is_held_for_backlog = is_stopping && backlog.is_some();
        after.wakeups += i64::from(is_held_for_backlog && !is_told);
        if is_held_for_backlog || !reminders.is_empty() {
            after.set_activity(Activity::Continuing, now);
        }
        let needs_primer = after.needs_primer && is_heard;
        after.needs_primer &= !needs_primer;
        let news = News {
            agent: after.agent.clone(),
            unread: is_told.then(|| mail.sorted(tx, &after.agent)).transpose()?,
            backlog,
            reminders,
            needs_primer,
            is_heard,
        };
        Ok(Self {
            is_progress_unrecorded: event.is_progress()
                && tx.agents().is_progress_unrecorded(&after.agent)?,
            news,
            before,
            after,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct UnreadCounts {
    pub count: i64,
    pub urgent: i64,
    /// The newest of the messages that may wake the agent.
    pub(in crate::mailbox) newest: Seq,
    /// Empty until `sorted`, since most hooks have nothing to tell.
    pub kinds: Kinds,
}

impl UnreadCounts {
    pub(super) fn sorted(self, tx: &Tx, agent: &str) -> Result<Self> {
        let kinds = Kinds::of(tx, agent, &State::is_unread)?;
        Ok(Self { kinds, ..self })
    }
}

pub(super) fn is_live(conversation: &Conversation, now: Timestamp) -> bool {
    host::is_running(&conversation.host)
        .unwrap_or(now.as_millisecond() - conversation.seen < UNCHECKED_LIFE_MS)
}

/// Returns the stored conversation, updated from `present`, which is a hook's view of it. A name from `join`
/// is kept, since the hook may have read the name before the join. The record of what the conversation has
/// been told is kept even if the address differs, or else two hooks that disagree on the address would take
/// turns to refuse its stop for ever.
pub(in crate::mailbox) fn merged(tx: &Tx, present: &Conversation) -> Result<Conversation> {
    let mut conversation = tx
        .sessions()
        .conversation(&present.id)?
        .unwrap_or(present.clone());
    if !conversation.joined {
        conversation.joined = present.joined;
        conversation.naming = present.naming.clone();
        conversation.agent = match &present.naming {
            Some(naming) => names::choose(tx, present, naming, |name| {
                Ok(!names::is_taken(tx, name, present)?)
            })?,
            None => present.agent.clone(),
        };
    }
    // A hook in a sandbox cannot name the runtime's process, though the one at the start may have.
    if !present.host.is_empty() || !conversation.live {
        conversation.host = present.host.clone();
    }
    if conversation.folder.is_empty() || !conversation.live {
        conversation.folder = present.folder.clone();
        conversation.cwd = present.cwd.clone();
    }
    conversation.inherited_address = present.inherited_address.clone();
    conversation.windows = present.windows.clone();
    Ok(Conversation {
        runtime: present.runtime.clone(),
        live: true,
        seen: tx.now_ms(),
        ..conversation
    })
}

/// Stores a conversation that `merged` has given, and remembers any name that was chosen for it.
pub(super) fn save(tx: &Tx, conversation: &Conversation) -> Result<()> {
    conversation
        .naming
        .iter()
        .try_for_each(|naming| names::remember_chosen(tx, conversation, naming))?;
    if conversation.joined
        && tx
            .sessions()
            .conversation(&conversation.id)?
            .is_some_and(|stored| stored.folder.is_empty())
    {
        // `join` came before the first hook, and so did not know the working tree.
        names::remember_joined(tx, conversation, "")?;
    }
    tell_if_newly_braked(tx, conversation)?;
    tx.sessions().put_conversation(conversation)
}

/// As `merged`, for a conversation that is starting. Its start hook and its waiter run together and both
/// call this, so it forgets the turn and the waiter only of a run that has ended or was another process's.
pub(in crate::mailbox) fn started(tx: &Tx, present: &Conversation) -> Result<Conversation> {
    let stored = tx.sessions().conversation(&present.id)?;
    let is_running = stored
        .as_ref()
        .is_some_and(|conversation| conversation.live && conversation.host == present.host);
    let mut conversation = Conversation {
        wakes: present.wakes,
        is_one_shot: present.is_one_shot,
        ..merged(tx, present)?
    };
    if stored.is_some_and(|stored| stored.agent != conversation.agent) {
        conversation.refused = 0;
        conversation.woken = 0;
    }
    if !is_running {
        conversation.set_activity(Activity::Unreported, tx.now_ms());
        conversation.since = tx.now_ms();
        conversation = Conversation {
            host: present.host.clone(),
            waiter: String::new(),
            subagents: 0,
            wakeups: 0,
            wakeups_without_work: 0,
            read_in_turn: Default::default(),
            limit: None,
            // At a shared address, the work is the other conversation's.
            owes_backlog: !Backlog::of(tx, &conversation.agent)?.is_empty()
                && !names::is_taken(tx, &conversation.agent, &conversation)?,
            ..conversation
        };
    }
    // Stored at once, so that the address does not count as having left, which would end its reservations.
    if present.is_heir {
        save(tx, &conversation)?;
    }
    Ok(conversation)
}

pub(in crate::mailbox) fn unread(tx: &Tx, agent: &str) -> Result<UnreadCounts> {
    let inbox = tx.inbox(agent)?;
    let count = inbox.count(State::is_unread);
    if count == 0 || !is_active_here(tx, agent)? {
        return Ok(UnreadCounts::default());
    }
    let page = |only, limit| {
        tx.page(
            &inbox,
            &State::is_unread,
            &Page {
                only,
                newest_first: true,
                ..Page::oldest(limit)
            },
        )
    };
    let urgent = if tx.may_have_urgent(agent)? {
        page(Only::Urgent, i64::MAX)?.len() as i64
    } else {
        0
    };
    let newest = page(Only::NotFyi, 1)?.first().map_or(0, |(seq, _)| *seq);
    Ok(UnreadCounts {
        count,
        urgent,
        newest,
        kinds: Kinds::default(),
    })
}

impl Mailbox {
    pub fn conversation(&self, id: &str) -> Result<Option<Conversation>> {
        self.store.read(|tx| tx.sessions().conversation(id))
    }

    /// The address that `present` would get, without giving it. With `may_share`, that is its working tree's
    /// first address, whoever has it now.
    pub fn prospective_name(&self, present: &Conversation, may_share: bool) -> Result<String> {
        let Some(naming) = &present.naming else {
            return Ok(present.agent.clone());
        };
        self.store.read(|tx| {
            names::choose(tx, present, naming, |name| {
                Ok(may_share || !names::is_taken(tx, name, present)?)
            })
        })
    }

    /// With `announces`, the caller tells the conversation how much is unread, and no notice repeats that.
    pub fn begin(&self, present: &Conversation, announces: bool) -> Result<Begun> {
        let agent = self.store.read(|tx| merged(tx, present))?.agent;
        let work = self.work_for_notices(Poll::SomeRecipientsOf(&agent))?;
        self.change(|tx| {
            let mut conversation = started(tx, present)?;
            record_deaths(tx, &conversation.agent)?;
            // Compacting a conversation repeats its start, and does not bring back an agent that has retired.
            if conversation.activity == Activity::Unreported
                || !tx.agents().get(&conversation.agent)?.is_known
            {
                record_use(tx, &conversation.agent)?;
            }
            raise_notices(tx, Poll::SomeRecipientsOf(&conversation.agent), &work)?;
            let UnreadCounts {
                count: unread,
                newest,
                ..
            } = unread(tx, &conversation.agent)?;
            conversation.announced = if announces { newest } else { 0 };
            conversation.needs_primer = present.needs_primer;
            save(tx, &conversation)?;
            let open_tasks = tx.tasks().count_open(&conversation.agent)?;
            let is_shared = names::is_taken(tx, &conversation.agent, &conversation)?;
            Ok(Begun {
                unread,
                open_tasks,
                backlog: Backlog::of(tx, &conversation.agent)?,
                is_shared,
                agent: conversation.agent,
            })
        })
    }

    /// Ends the conversation `id` if the process `host` still has it, since another may have resumed it by now.
    /// Its address is kept for a later resume.
    pub fn end(&self, id: &str, host: &str) -> Result<()> {
        let agent = self.store.write_derived(|tx| {
            let Some(conversation) = tx
                .sessions()
                .conversation(id)?
                .filter(|conversation| conversation.live && conversation.host == host)
            else {
                return Ok(None);
            };
            let agent = conversation.agent.clone();
            end_conversation(tx, conversation).map(|()| Some(agent))
        })?;
        self.ring_each(&agent);
        Ok(())
    }

    /// Records that waking the conversation has failed, so that from now on it is told to watch.
    pub fn give_up_waking(&self, id: &str) -> Result<()> {
        self.amend(id, |conversation| {
            conversation.wakes = false;
            conversation.woken = 0;
            conversation.set_activity(Activity::Idle, self.now().as_millisecond());
        })
    }

    /// Records when the limit that the conversation `id` has just met resets, in Unix milliseconds.
    pub fn record_reset(&self, id: &str, at: i64) -> Result<()> {
        self.amend(id, |conversation| {
            if let Some(limit) = &mut conversation.limit {
                limit.resets_at = Some(at);
            }
        })
    }

    /// Changes a stored conversation, and rings so that its waiter notices.
    pub(in crate::mailbox) fn amend(
        &self,
        id: &str,
        change: impl FnOnce(&mut Conversation),
    ) -> Result<()> {
        let agent = self.store.write_derived(|tx| {
            let Some(mut conversation) = tx.sessions().conversation(id)? else {
                return Ok(None);
            };
            change(&mut conversation);
            tx.sessions()
                .put_conversation(&conversation)
                .map(|()| Some(conversation.agent))
        })?;
        agent.inspect(|agent| self.ring(agent));
        Ok(())
    }

    /// Records `event`, and gives what the conversation then counts as having been told. Without `minds_mail`
    /// it is told of no mail. If there is nothing to record, this takes no lock.
    pub fn follow(
        &self,
        present: &Conversation,
        event: &TurnEvent,
        minds_mail: bool,
    ) -> Result<News> {
        let step = |tx: &Tx| Step::take(tx, present, event, minds_mail);
        let unlocked = self.read_with_some_notices(Poll::SomeRecipientsOf(&present.agent), step)?;
        let is_change = unlocked.before != unlocked.after || !unlocked.news.reminders.is_empty();
        if !is_change && !event.is_from_person() && *event != TurnEvent::CallingMail {
            if unlocked.is_progress_unrecorded {
                self.write_progress(&unlocked.after.agent);
            }
            return Ok(unlocked.news);
        }
        // The event is applied again under the lock, since the hooks of parallel tool calls run together.
        let settles_mail =
            *event == TurnEvent::Stop && !unlocked.before.read_in_turn.messages.is_empty();
        let record = |tx: &Tx| {
            let locked = step(tx)?;
            if settles_mail {
                turn_mail::acknowledge(tx, &locked.before)?;
            }
            for task in &locked.news.reminders {
                tx.tasks().apply(*task, TaskEvent::Reminded)?;
            }
            if event.is_from_person() {
                tx.duties()
                    .forget_questions_for_people(&locked.after.agent)?;
            }
            if locked.is_progress_unrecorded {
                tx.agents().note_progress(&locked.after.agent)?;
            }
            save(tx, &locked.after).map(|()| locked)
        };
        let written = if settles_mail {
            self.write_and_ring(record, |_| ())
        } else {
            self.write_derived_and_ring(record)
        };
        let Step {
            news,
            before,
            after,
            ..
        } = match written {
            // With nothing to tell, only a state is lost, and the next event records it.
            Err(error) if error.retryable() && unlocked.news.is_empty() => return Ok(unlocked.news),
            written => written?,
        };
        if !before.waiter.is_empty()
            && (before.activity, &before.waiter) != (after.activity, &after.waiter)
        {
            self.ring(&after.agent);
        }
        Ok(news)
    }
}

pub(in crate::mailbox) fn has_live_conversation(tx: &Tx, agent: &str) -> Result<bool> {
    Ok(tx
        .sessions()
        .live_conversations(agent)?
        .iter()
        .any(|conversation| is_live(conversation, tx.now)))
}

/// The conversations for which a waiter will be armed when the present turn ends. Between turns, only an armed one counts.
pub(in crate::mailbox) fn soon_waiting(tx: &Tx, agent: &str) -> Result<Vec<Conversation>> {
    let now = tx.now;
    let has_turn = |conversation: &Conversation| match conversation.activity {
        Activity::Idle | Activity::Failed | Activity::Limited => false,
        Activity::Waking => now.as_millisecond() - conversation.since < WAKING_MS,
        _ => true,
    };
    let mut conversations = tx.sessions().live_conversations(agent)?;
    conversations.retain(|conversation| {
        conversation.wakes && has_turn(conversation) && is_live(conversation, now)
    });
    Ok(conversations)
}
