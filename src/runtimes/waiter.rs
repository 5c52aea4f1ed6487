//! `hook --wait`: blocking until there is news for an idle conversation, and waking it.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::Duration,
};

use super::{
    Attendance, Event,
    hook::{Hook, HookCall, Reply},
    input::Input,
    primer::{notice, retry},
    setup::WAITER_SECONDS,
};
use crate::{
    mail::{
        conversation::{Conversation, TurnEvent},
        error::Result,
        text::clip,
    },
    mailbox::team::waiter::{Waited, WakeRules},
    platform::host,
    process::{signals::catch_signals, waiting::Waiting},
};

/// A host that wants a single answer closes the conversation as soon as it has one. A wake-up before that
/// would add a second answer.
const HOSTED_DELAY: Duration = Duration::from_secs(2);
/// An hour less than a runtime allows.
const LIFETIME: Duration = Duration::from_secs(WAITER_SECONDS as u64 - 60 * 60);

impl Hook {
    /// The waiter as a model runs it. The model reads the output, so a mistake is told in words.
    pub(super) fn wait_for_model(&self, input: &Input) -> Result<Reply> {
        let mailbox = self.open()?;
        let id = input.session().unwrap_or_default();
        let is_open_here =
            |stored: &Conversation| stored.live && stored.runtime == self.runtime.name();
        let Some(stored) = mailbox.conversation(id)?.filter(is_open_here) else {
            return Ok(Reply::Text(format!(
                "agent-mail: no open conversation has the id '{}'. Use the command given when this one began.",
                clip(id)
            )));
        };
        let mut call = self.call(mailbox, input, &Event::SystemPrompt)?;
        // This process has neither the hooks' flags nor their parent, so it uses the conversation as the hooks
        // recorded it.
        call.present = stored;
        call.attendance = Attendance::Interactive;
        Ok(match call.wait(&Event::Turn(TurnEvent::ToolUsed))? {
            Reply::Nothing => Reply::Text(
                "agent-mail: this wait was replaced or ended. Nothing needs doing.".into(),
            ),
            reply => reply,
        })
    }
}

impl HookCall<'_> {
    /// Waits as a process that does nothing else.
    pub(super) fn wait(&self, event: &Event) -> Result<Reply> {
        let (nudge, nudges) = mpsc::sync_channel(1);
        let on_signal = nudge.clone();
        catch_signals(move || on_signal.try_send(()).unwrap_or_default());
        self.wait_on_thread(event, (nudge, nudges), &|| false)
    }

    /// The wait asks `is_ending` at each tick, and when it is nudged.
    pub(super) fn wait_on_thread(
        &self,
        event: &Event,
        nudges: (SyncSender<()>, Receiver<()>),
        is_ending: &dyn Fn() -> bool,
    ) -> Result<Reply> {
        let Self {
            mailbox,
            present,
            input,
            ..
        } = self;
        let Some(waker) = self
            .hook
            .runtime
            .waker()
            .filter(|_| present.wakes && input.session().is_some())
        else {
            return Ok(Reply::Nothing);
        };
        let is_hosted = self.attendance == Attendance::Hosted;
        // A runtime that is exiting waits for us, and first closes its MCP servers: see `Claude::run_beside_server`.
        let is_closing = || is_hosted && !mailbox.is_running_lock_held(&present.host);
        let event = match event {
            Event::Start if !is_hosted => None,
            Event::Turn(event) if !is_closing() => Some(event),
            _ => return Ok(Reply::Nothing),
        };
        let silent_end = |conversation: &Conversation| waker.silent_end(input, conversation);
        let rules = WakeRules {
            silent_end: &silent_end,
            after_interrupt: waker.wakes_after_interrupt(),
            during_turns: waker.is_started_by_model(),
            spacing: waker.spacing(),
            lifetime: LIFETIME,
            delay: match event {
                None => waker.delay_at_start(),
                Some(_) if self.gets_notices() => Duration::ZERO,
                Some(_) => HOSTED_DELAY,
            },
        };
        let Some(waiter) = mailbox.new_waiter(present, event, rules)? else {
            return Ok(Reply::Nothing);
        };
        let mut waiting = Waiting::with_nudges(mailbox, waiter, nudges);
        waiting.is_abandoned = Box::new(|| {
            is_ending() || is_closing() || host::is_running(&present.host) == Some(false)
        });
        let mut text = loop {
            // A waiter that outlives its runtime is the first to know that the conversation is gone.
            let is_dead = || host::is_running(&present.host) == Some(false);
            match waiting
                .next(Duration::MAX)
                .inspect_err(|_| drop(is_dead().then(|| mailbox.end(&present.id, &present.host))))?
            {
                Some(Waited::Mail {
                    agent,
                    unread,
                    backlog,
                }) => {
                    break notice(|| self.command(), &agent, Some(unread), backlog)
                        .unwrap_or_default();
                }
                Some(Waited::Retry {
                    agent,
                    unread,
                    backlog,
                }) => break retry(&self.command(), &agent, unread, backlog),
                Some(Waited::Changed(waiter)) => waiting.change_condition(waiter),
                Some(Waited::Dismissed) | None => return Ok(Reply::Nothing),
            }
        };
        waiting.end("delivered");
        text.extend(
            self.waiter_command()
                .map(|again| format!(" To be woken again, rerun in the background: `{again}`")),
        );
        waker
            .wake(input, text)
            .or_else(|error| mailbox.give_up_waking(&present.id).and(Err(error)))
    }
}
