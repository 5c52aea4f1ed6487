//! Finding the record of the conversation that a hook's event is about.

use super::{
    Attendance, Event,
    hook::Hook,
    identity,
    input::Input,
    variable::{Variable, free_windows},
};
use crate::{
    mail::{conversation::Conversation, error::Result},
    mailbox::{Mailbox, team::windows::OwnRecord},
    platform::host,
};

/// What is known of a conversation before its address is worked out.
pub(super) struct Lookup {
    /// The id of its record, if the event names a conversation.
    pub id: Option<String>,
    /// The record whose address it keeps: its own, or that of the conversation that it replaces.
    pub stored: Option<Conversation>,
    /// Its own record is live, in this process.
    pub is_running: bool,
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
                (host, Some(id), stored)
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
        let variable = match running {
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
        let attendance = runtime.attendance(input, &host);
        // Clearing gives the same window a new id, and its address goes along.
        let is_clearing =
            is_starting && input.has_source(&["clear"]) && runtime.has_one_conversation();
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
        if is_clearing {
            stored = stored.or(mailbox.succeed(&host, own_id)?);
        }
        Ok(Lookup {
            attendance,
            id,
            stored,
            is_running,
            host,
            variable,
        })
    }

    /// Whether `input`, a prompt, shows that its window has gone over from another conversation with no event.
    pub(super) fn has_resumed_silently(&self, mailbox: &Mailbox, input: &Input) -> Result<bool> {
        let (host, own) = self.find_record(mailbox, input.session().unwrap_or_default())?;
        Ok(self.runtime.resumes_silently(&host)
            && mailbox
                .conversation_in(&host)?
                .is_some_and(|shown| shown.id != own.id && shown.runtime == self.runtime.name()))
    }
}
