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

impl Lookup {
    /// A conversation that starts keeps its earlier name only if it is being resumed, or has joined. And a joined name
    /// gives way to a live conversation that has it, and to the name of the window that this one is taking over.
    fn give_up_lapsed_name(
        &mut self,
        mailbox: &Mailbox,
        input: &Input,
        predecessor: &Option<Predecessor>,
    ) -> Result<()> {
        let Some(own) = self.stored.as_mut().filter(|_| !self.is_running) else {
            return Ok(());
        };
        // A record with no runtime is from a `join` that came before the start.
        let is_coming_back =
            own.joined && !own.runtime.is_empty() && self.attendance == Attendance::Interactive;
        let is_taking_over = matches!(predecessor, Some(Predecessor::InProcess));
        if is_coming_back && (is_taking_over || mailbox.is_address_taken(own)?) {
            mailbox.forget_join(&own.id)?;
            own.joined = false;
        }
        if !own.joined && !input.has_source(&["resume", "compact"]) {
            self.stored = None;
        }
        Ok(())
    }

    /// Ends the `predecessor`, and takes its name unless this conversation has one.
    fn succeed(&mut self, mailbox: &Mailbox, predecessor: Option<Predecessor>) -> Result<()> {
        let is_new = self.stored.is_none();
        let former = match predecessor {
            Some(Predecessor::InProcess) => {
                mailbox.predecessor_in(&self.host, self.id.as_deref().unwrap_or_default())?
            }
            Some(Predecessor::Moved(id)) if is_new => mailbox.latest_record(&id)?,
            Some(Predecessor::Forked(id)) if is_new && self.variable.windows.is_empty() => mailbox
                .conversation_for(&id, &self.host)?
                .filter(|former| former.live && former.host == self.host),
            _ => None,
        };
        let Some(former) = former else {
            return Ok(());
        };
        mailbox.end(&former.id, &former.host)?;
        if is_new {
            self.is_heir = true;
            self.variable.windows = former.windows.clone();
            self.stored = Some(former);
        }
        Ok(())
    }
}

impl Hook {
    /// The runtime's process, and its record of the conversation `id`.
    fn record_by_process(&self, mailbox: &Mailbox, id: &str) -> Result<(String, OwnRecord)> {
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

    /// As `record_by_process`, but a process that only passes the event on is no second window. Qwen Code runs some hooks
    /// through one, and a user can put one before any.
    pub(super) fn find_record(
        &self,
        mailbox: &Mailbox,
        input: &Input,
        event: &Event,
    ) -> Result<(String, OwnRecord)> {
        let session = input.session().unwrap_or_default();
        let (host, record) = self.record_by_process(mailbox, session)?;
        if record.stored.is_none()
            && record.id != session
            && self.runtime.attendance(input, &host) == Attendance::Interactive
        {
            let parent = host::lineage(&host).into_iter().nth(1).unwrap_or_default();
            // A second window has a record by the time of any other event.
            let may_be_new_window = matches!(
                event,
                Event::Start | Event::End | Event::Turn(TurnEvent::Prompt(_))
            );
            let own = mailbox.conversation_for(session, &parent)?;
            if let Some(own) = own.filter(|own| own.host == parent || !may_be_new_window) {
                let (host, id) = (own.host.clone(), own.id.clone());
                return Ok((
                    host,
                    OwnRecord {
                        id,
                        stored: Some(own),
                    },
                ));
            }
        }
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
            Some(_) => {
                let (host, record) = self.find_record(mailbox, input, event)?;
                (host, Some(record.id), record.stored)
            }
            None => (identity::host(runtime), None, None),
        };
        let live = stored.as_mut().filter(|stored| stored.live);
        // A hook in a sandbox cannot name the runtime's process, though the one at the start may have.
        if let Some(live) = live
            .as_ref()
            .filter(|live| !is_starting && live.host != host)
            && (host.is_empty() || host::is_running(&live.host) != Some(false))
        {
            host = live.host.clone();
        }
        let running = live.filter(|live| live.host == host);
        let is_running = running.is_some();
        let variable = match running {
            Some(running) if is_starting => {
                Variable::as_recorded(running).or_of_windows(running.windows.clone())
            }
            Some(running) => {
                follow_to_worktree(mailbox, running, input)?;
                Variable::as_recorded(running)
            }
            None => {
                let cwd = runtime.folder(input).unwrap_or(".".into());
                let id = id.as_deref().unwrap_or_default();
                let windows = free_windows(mailbox, runtime, &host, id, &cwd)?;
                Variable::in_process(&host).or_of_windows(windows)
            }
        };
        let attendance = if !is_running && runtime.is_aside(input) {
            Attendance::Hosted
        } else {
            runtime.attendance(input, &host)
        };
        let mut lookup = Lookup {
            id,
            stored,
            is_running,
            is_heir: false,
            host,
            attendance,
            variable,
        };
        if is_starting {
            let predecessor = runtime.predecessor(input, &lookup.host);
            input
                .replaces
                .iter()
                .try_for_each(|replaced| mailbox.end(replaced, &lookup.host))?;
            lookup.give_up_lapsed_name(mailbox, input, &predecessor)?;
            lookup.succeed(mailbox, predecessor)?;
        }
        Ok(lookup)
    }

    /// Records the start of the conversation that `input`, a prompt, is for, if its runtime has not reported that.
    pub(super) fn catch_up_on_start(
        &self,
        mailbox: &Mailbox,
        input: &Input,
        event: &Event,
    ) -> Result<()> {
        if input.session().is_none() {
            return Ok(());
        }
        let (host, own) = self.find_record(mailbox, input, event)?;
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
    // A subagent may have a worktree of its own.
    if input.agent_id.is_none() && entered.is_other_tree_than(stored.folder.as_ref()) {
        stored.folder = entered.top.to_string_lossy().into();
        stored.cwd = stored.folder.clone();
        mailbox.move_conversation(&stored.id, &stored.folder)?;
    }
    Ok(())
}
