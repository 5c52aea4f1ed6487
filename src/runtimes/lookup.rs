//! Finding the record of the conversation that a hook's event is about.

use super::{
    Attendance, Event, Predecessor,
    hook::Hook,
    identity,
    input::Input,
    variable::{Variable, free_windows},
};
use crate::{
    mail::{
        conversation::{Conversation, TurnEvent},
        error::Result,
    },
    mailbox::{Mailbox, team::windows::OwnRecord},
    platform::{host, repository::Checkout},
};

/// What is known of a conversation before its address is worked out.
pub(super) struct Lookup {
    /// The id of its record, if the event names a conversation.
    pub id: Option<String>,
    /// The record whose address it keeps: its own, or that of the conversation that it replaces.
    pub stored: Option<Conversation>,
    /// Its own record is live, in this process.
    pub is_running: bool,
    /// It has just taken the place of `stored`.
    pub is_heir: bool,
    pub host: String,
    pub attendance: Attendance,
    pub variable: Variable,
}

impl Hook {
    /// The runtime's process, and its record of the conversation `id`.
    pub(super) fn find_record(&self, mailbox: &Mailbox, id: &str) -> Result<(String, OwnRecord)> {
        let runtime = self.runtime;
        let first = mailbox.conversation(id)?;
        let known = first.as_ref().filter(|first| first.live);
        let host = match known.map(|known| known.host.clone()) {
            // Naming the runtime's process takes several files of /proc, which most hooks can do without.
            Some(known) if host::has_runtime_pid(&known, runtime.pid()) => known,
            Some(known)
                if runtime.starts_hooks_elsewhere() && host::is_running(&known) == Some(true) =>
            {
                known
            }
            _ => identity::host(runtime),
        };
        let record = mailbox.own_record(id, first, &host)?;
        Ok((host, record))
    }

    /// At a start, this also ends the conversation that the new one replaces.
    pub(super) fn look_up(
        &self,
        mailbox: &Mailbox,
        input: &Input,
        event: &Event,
    ) -> Result<Lookup> {
        let runtime = self.runtime;
        let is_starting = *event == Event::Start;
        let (mut host, id, mut stored) = match input.session() {
            Some(session) => {
                let (host, OwnRecord { id, stored }) = self.find_record(mailbox, session)?;
                // A second window has a record from its start or its first prompt. So any other event with none has come
                // through a process of the runtime's that only runs the hook, as some of Qwen Code's do.
                let is_passed_on = stored.is_none()
                    && id != session
                    && !matches!(event, Event::Start | Event::Turn(TurnEvent::Prompt(_)))
                    && runtime.attendance(input, &host) == Attendance::Interactive;
                let parent = is_passed_on
                    .then(|| host::lineage(&host).into_iter().nth(1).unwrap_or_default());
                match parent.map_or(Ok(None), |parent| {
                    mailbox.conversation_for(session, &parent)
                })? {
                    Some(own) => (own.host.clone(), Some(own.id.clone()), Some(own)),
                    None => (host, Some(id), stored),
                }
            }
            None => (identity::host(runtime), None, None),
        };
        let own_id = id.as_deref().unwrap_or_default();
        let live = stored.as_ref().filter(|stored| stored.live);
        // A hook in a sandbox cannot name the runtime's process, though the one at the start may have.
        if let Some(live) = live.filter(|live| !is_starting && live.host != host)
            && (host.is_empty() || host::is_running(&live.host) != Some(false))
        {
            host = live.host.clone();
        }
        let running = live.filter(|live| live.host == host);
        let is_running = running.is_some();
        let mut variable = match running {
            Some(running) if !is_starting => Variable::as_recorded(running),
            Some(running) => Variable::as_recorded(running).or_of_windows(running.windows.clone()),
            None => {
                let cwd = runtime.folder(input).unwrap_or(".".into());
                let windows = free_windows(mailbox, runtime, &host, own_id, &cwd)?;
                Variable::in_process(&host).or_of_windows(windows)
            }
        };
        if let Some(replaced) = input.replaces.as_ref().filter(|_| is_starting) {
            mailbox.end(replaced)?;
        }
        let attendance = if !is_running && runtime.is_aside(input) {
            Attendance::Hosted
        } else {
            runtime.attendance(input, &host)
        };
        let predecessor = is_starting
            .then(|| runtime.predecessor(input, &host))
            .flatten();
        let is_clearing = matches!(predecessor, Some(Predecessor::InProcess));
        // A record with no runtime is from a `join` that came before the start.
        let is_resuming = is_starting && !is_running && attendance == Attendance::Interactive;
        if let Some(own) = stored
            .as_mut()
            .filter(|own| is_resuming && own.joined && !own.runtime.is_empty())
            && (is_clearing || mailbox.is_address_taken(own)?)
        {
            mailbox.forget_join(own_id)?;
            own.joined = false;
        }
        if is_starting && !input.has_source(&["resume", "compact"]) {
            stored = stored.filter(|stored| stored.joined || is_running);
        }
        let former = match predecessor {
            Some(Predecessor::InProcess) => mailbox.predecessor_in(&host, own_id)?,
            Some(Predecessor::Moved(id)) if stored.is_none() => mailbox.latest_record(&id)?,
            Some(Predecessor::Forked(id)) if stored.is_none() && variable.windows.is_empty() => {
                mailbox
                    .conversation_for(&id, &host)?
                    .filter(|former| former.live && former.host == host)
            }
            _ => None,
        };
        let is_heir = former.is_some() && stored.is_none();
        if let Some(former) = former {
            mailbox.end(&former.id)?;
            if is_heir {
                variable.windows = former.windows.clone();
                stored = Some(former);
            }
        }
        if let Some(stored) = stored
            .as_mut()
            .filter(|_| is_running && input.agent_id.is_none())
        {
            follow_to_worktree(mailbox, stored, input)?;
        }
        Ok(Lookup {
            attendance,
            id,
            stored,
            is_running,
            is_heir,
            host,
            variable,
        })
    }

    /// Records the start of the conversation that `input`, a prompt, is for, if its runtime has not reported that.
    pub(super) fn catch_up_on_start(&self, mailbox: &Mailbox, input: &Input) -> Result<()> {
        let Some(session) = input.session() else {
            return Ok(());
        };
        let (host, own) = self.find_record(mailbox, session)?;
        let is_running = own
            .stored
            .is_some_and(|own| own.live && (own.host == host || host.is_empty()));
        if !is_running
            && self.runtime.starts_silently(&host)
            && self.runtime.attendance(input, &host) == Attendance::Interactive
        {
            let start = input.as_clearing();
            let mut call = self.call(self.open()?, &start, &Event::Start)?;
            call.present.needs_primer = true;
            call.mailbox.begin(&call.present, false)?;
        }
        Ok(())
    }
}

/// Records that the conversation has gone over to another working tree of its repository, if `input` shows that.
fn follow_to_worktree(mailbox: &Mailbox, stored: &mut Conversation, input: &Input) -> Result<()> {
    let Some(cwd) = input
        .cwd
        .as_deref()
        .filter(|cwd| cwd.is_absolute() && **cwd != *stored.cwd)
    else {
        return Ok(());
    };
    let entered = Checkout::containing(cwd);
    if entered.is_other_tree_than(stored.folder.as_ref()) {
        stored.folder = entered.top.to_string_lossy().into();
        stored.cwd = stored.folder.clone();
        mailbox.move_conversation(&stored.id, &stored.folder)?;
    }
    Ok(())
}
