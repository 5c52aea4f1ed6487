//! Answering a runtime's hook: its event in on stdin, and its form of reply out.

use std::{
    env,
    io::{self, IsTerminal},
    path::Path,
    time::Duration,
};

use serde_json::Value;

use super::{
    Attendance, Event, Priming, Runtime,
    error::RuntimeError,
    identity::{self, Identity, IdentitySources},
    input::Input,
    lookup::Lookup,
    primer::{Primer, Waking, notice, reminder},
};
use crate::{
    mail::{
        conversation::{Conversation, TurnEvent},
        error::Result,
        text::shell_word,
    },
    mailbox::{
        Durability, Mailbox,
        location::{self, Location},
        team::conversation::Begun,
    },
    process::invocation::{self, path_word},
};

/// A hook holds up its agent, so it gives up on a locked mailbox sooner than a command does.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// One run of the `hook` command.
pub struct Hook {
    pub runtime: &'static dyn Runtime,
    pub agent: Option<String>,
    pub mailbox: Option<String>,
    pub wait: bool,
    /// The user has asked for a way of waking that is experimental.
    pub wake: bool,
    /// The conversation of a waiter that the model has started, which gets no event.
    pub session: Option<String>,
}

pub enum Reply {
    Nothing,
    Json(Value),
    Text(String),
    /// Text for stderr, with exit code 2.
    Rewake(String),
    /// No output, with exit code 1.
    Abstain,
}

/// One event, with the conversation that it is about.
pub(super) struct HookCall<'a> {
    pub hook: &'a Hook,
    pub input: &'a Input,
    pub mailbox: Mailbox,
    /// The conversation as this event shows it.
    pub present: Conversation,
    /// The conversation has a default address, which nobody chose.
    is_default: bool,
    /// Nobody attends it, and its address is a live conversation's.
    is_intruding: bool,
    pub attendance: Attendance,
}

impl Hook {
    pub fn answer(&self) -> Result<Reply> {
        if let Some(session) = &self.session {
            let input = Input {
                session_id: Some(session.clone()),
                ..Input::default()
            };
            return self.wait_for_model(&input);
        }
        if io::stdin().is_terminal() {
            return Err(RuntimeError::StdinIsTerminal.into());
        }
        let input = &Input::read(io::stdin())?;
        if self.runtime.must_abstain(Some(input)) {
            return Ok(Reply::Abstain);
        }
        if let Some(approval) = self.runtime.approval(input) {
            return Ok(Reply::Json(approval));
        }
        if let Some(approval) = self.approval_of_read(input)? {
            return Ok(Reply::Json(approval));
        }
        let Some(event) = self.runtime.event(input) else {
            return Ok(Reply::Nothing);
        };
        let mailbox = self.open()?;
        if matches!(event, Event::Turn(TurnEvent::Prompt(_))) && mailbox.path().exists() {
            self.catch_up_on_start(&mailbox, input, &event)?;
        }
        match event {
            _ if self.wait => self.call(mailbox, input, &event)?.wait(&event),
            Event::Start => {
                let text = match self
                    .call(mailbox, input, &event)
                    .and_then(|call| call.start())
                {
                    Err(error) if ["storage", "newer_format"].contains(&error.code()) => {
                        format!("agent-mail is not working. {error}")
                    }
                    primer => primer?,
                };
                Ok(Reply::Json(self.runtime.context(input, text)))
            }
            _ if !mailbox.path().exists() => Ok(Reply::Nothing),
            Event::End => {
                let (_, own) = self.find_record(&mailbox, input, &event)?;
                if let Some(stored) = own.stored {
                    mailbox.end(&stored.id, &stored.host)?;
                }
                Ok(Reply::Nothing)
            }
            Event::SystemPrompt => {
                let primer = self.call(mailbox, input, &event)?.later_primer()?;
                Ok(Reply::Json(self.runtime.context(input, primer)))
            }
            Event::Turn(ref turn) => {
                let lookup = self.look_up(&mailbox, input, &event)?;
                // A one-shot run at a default address is neither recorded nor told of mail. Working out that address would read
                // git's files at each of its tool calls, for nothing.
                if lookup.attendance == Attendance::OneShot
                    && identity::chosen_address(
                        lookup.stored.as_ref(),
                        self.agent.as_deref(),
                        &lookup.variable,
                    )
                    .is_none()
                    && !self.runtime.lacks_primer(input)
                {
                    return Ok(Reply::Nothing);
                }
                self.identify(mailbox, input, &event, lookup)?
                    .follow(turn, false)
            }
            Event::BeforeEdit => self.call(mailbox, input, &event)?.before_edit(),
            Event::AfterEdit(ref turn) => self.call(mailbox, input, &event)?.follow(turn, true),
        }
    }

    pub(super) fn open(&self) -> Result<Mailbox> {
        let location = Location::usual(
            self.mailbox
                .clone()
                .map(Into::into)
                .or_else(|| env::var_os(location::VARIABLE)),
        )?;
        Ok(Mailbox::new(
            location.refusing_link(),
            Durability::Power,
            BUSY_TIMEOUT,
        ))
    }

    pub(super) fn call<'a>(
        &'a self,
        mailbox: Mailbox,
        input: &'a Input,
        event: &Event,
    ) -> Result<HookCall<'a>> {
        let lookup = self.look_up(&mailbox, input, event)?;
        self.identify(mailbox, input, event, lookup)
    }

    fn identify<'a>(
        &'a self,
        mailbox: Mailbox,
        input: &'a Input,
        event: &Event,
        lookup: Lookup,
    ) -> Result<HookCall<'a>> {
        let runtime = self.runtime;
        let Lookup {
            id,
            stored,
            is_running,
            is_heir,
            host,
            mut attendance,
            variable,
        } = lookup;
        let sources = IdentitySources {
            stored,
            flag: self.agent.as_deref(),
            variable,
            runtime: runtime.name(),
            cwd: &runtime.folder(input).unwrap_or(".".into()),
            is_starting: *event == Event::Start,
        };
        let Identity {
            conversation,
            is_default,
        } = identity::resolve(&mailbox, sources)?;

        let conversation = Conversation {
            id: id.unwrap_or_else(|| format!("{} {}", runtime.name(), conversation.agent)),
            ..conversation
        };
        // An agent that starts a run from its shell hands its own address down.
        let is_intruding = attendance != Attendance::Interactive
            && !is_default
            && !is_running
            && mailbox.is_address_taken(&conversation)?;
        if is_intruding {
            attendance = Attendance::OneShot;
        }

        let has_waker = runtime
            .waker()
            .is_some_and(|waker| self.wake || !waker.is_opt_in());
        let present = Conversation {
            host,
            is_heir,
            wakes: has_waker && attendance != Attendance::OneShot,
            is_one_shot: attendance == Attendance::OneShot,
            needs_primer: *event == Event::Start && runtime.priming(input) == Priming::Repeated,
            ..conversation
        };
        Ok(HookCall {
            hook: self,
            input,
            mailbox,
            present,
            is_default,
            is_intruding,
            attendance,
        })
    }
}

impl HookCall<'_> {
    /// A run that nobody attends has a task of its own, and the mail at a default address is meant for
    /// whoever works in that repository. So such a run is told of mail only at an address that is its own.
    pub fn gets_notices(&self) -> bool {
        self.attendance == Attendance::Interactive || !(self.is_default || self.is_intruding)
    }

    /// How the agent's shell runs this program on this mailbox.
    pub fn command(&self) -> String {
        command(&self.mailbox)
    }

    /// The id by which the agent's commands name this conversation.
    fn session(&self) -> Option<&str> {
        self.input.session().and(Some(&self.present.id))
    }

    /// The waiter's command, if the model must run it.
    pub fn waiter_command(&self) -> Option<String> {
        self.hook
            .runtime
            .waker()
            .filter(|waker| waker.is_started_by_model())?;
        let mailbox = self.hook.mailbox.as_ref().map(|_| self.mailbox.path());
        let prefix = model_waiter_prefix(&env::current_exe().ok()?, self.hook.runtime, mailbox);
        Some(format!("{prefix} {}", shell_word(self.session()?)))
    }

    fn primer(&self, begun: Begun) -> String {
        let waking = match self.waiter_command() {
            _ if self.is_intruding => Waking::ForAnother,
            _ if !self.gets_notices() => Waking::NotTold,
            _ if !self.present.wakes => Waking::Never,
            Some(command) => Waking::ByCommand(command),
            None => Waking::Automatic,
        };
        let primer = Primer {
            command: &self.command(),
            session: self.session(),
            begun: if self.gets_notices() {
                begun
            } else {
                Begun {
                    agent: begun.agent,
                    is_shared: begun.is_shared,
                    ..Begun::default()
                }
            },
            waking,
        };
        primer.text()
    }

    /// A one-shot run at an address that is not its own is not recorded. If it were, it would keep that address and its mail
    /// from a real conversation.
    fn is_unrecorded(&self) -> bool {
        self.attendance == Attendance::OneShot && !self.gets_notices()
    }

    fn start(&self) -> Result<String> {
        if self.is_unrecorded() {
            return self.later_primer();
        }
        let announces =
            self.gets_notices() && self.hook.runtime.priming(self.input) == Priming::AtStart;
        Ok(self.primer(self.mailbox.begin(&self.present, announces)?))
    }

    /// The conversation's address, or the one that it would get if it is not recorded.
    pub fn address(&self) -> Result<String> {
        self.mailbox
            .prospective_name(&self.present, self.is_unrecorded())
    }

    /// The primer for any event but a start. It has no count of mail, so that it stays the same from one request to
    /// the next.
    fn later_primer(&self) -> Result<String> {
        Ok(self.primer(Begun {
            agent: self.address()?,
            ..Begun::default()
        }))
    }

    fn follow(&self, event: &TurnEvent, has_edited: bool) -> Result<Reply> {
        let runtime = self.hook.runtime;
        let is_stop = *event == TurnEvent::Stop;
        if self.is_unrecorded() {
            let overlaps = if has_edited {
                self.after_edit(&self.address()?)
            } else {
                None
            };
            let is_heard = self.present.is_listening_after(event);
            let primer = (is_heard && runtime.lacks_primer(self.input))
                .then(|| self.later_primer())
                .transpose()?;
            let text = primer
                .into_iter()
                .chain(overlaps)
                .reduce(|primer, overlaps| primer + "\n" + &overlaps);
            return Ok(text.map_or(Reply::Nothing, |text| {
                Reply::Json(runtime.context(self.input, text))
            }));
        }
        if is_stop && runtime.is_stop_after_failure(self.input) {
            self.mailbox.keep_turns_mail(&self.present.id)?;
        }
        let can_speak = !is_stop || runtime.stop_refusal(self.input, String::new()).is_some();
        let news = self
            .mailbox
            .follow(&self.present, event, can_speak && self.gets_notices())?;
        // The limit is recorded first, or else the waiter would take the silence meanwhile for an interruption.
        if *event == TurnEvent::Limited(None)
            && let Some(reset) = runtime.late_reset(self.input)
        {
            self.mailbox.record_reset(&self.present.id, reset)?;
        }
        let needs_primer = news.needs_primer || (news.is_heard && runtime.lacks_primer(self.input));
        let primer = needs_primer.then(|| self.later_primer()).transpose()?;
        // A primer that has reached the model from the conversation's start has the same counts.
        let is_counted = runtime.priming(self.input) == Priming::AtStart && !needs_primer;
        let backlog = news.backlog.filter(|_| is_stop || !is_counted);
        let notice = notice(|| self.command(), &news.agent, news.unread, backlog);
        let reminder = (!news.reminders.is_empty())
            .then(|| reminder(&self.command(), &news.agent, news.reminders.len()));
        let overlaps = has_edited.then(|| self.after_edit(&news.agent)).flatten();
        let text = primer
            .into_iter()
            .chain(overlaps)
            .chain(notice)
            .chain(reminder)
            .collect::<Vec<_>>()
            .join("\n");
        Ok(match is_stop {
            _ if text.is_empty() => Reply::Nothing,
            true => runtime
                .stop_refusal(self.input, text)
                .map_or(Reply::Nothing, Reply::Json),
            false => Reply::Json(runtime.context(self.input, text)),
        })
    }
}

/// How an agent's shell runs this program on `mailbox`.
pub(super) fn command(mailbox: &Mailbox) -> String {
    let program = invocation::unless_on_path().unwrap_or("agent-mail".into());
    match Location::usual(env::var_os(location::VARIABLE)) {
        Ok(usual) if usual.path == mailbox.path() => program,
        _ => invocation::on_mailbox(&program, mailbox.path()),
    }
}

/// How the command begins with which a model starts its waiter. `setup` allows exactly this beginning.
pub(super) fn model_waiter_prefix(
    executable: &Path,
    runtime: &dyn Runtime,
    mailbox: Option<&Path>,
) -> String {
    let db = mailbox
        .map(|path| format!(" --db {}", path_word(path)))
        .unwrap_or_default();
    format!(
        "{} hook {}{db} --wait --session",
        path_word(executable),
        runtime.name()
    )
}
