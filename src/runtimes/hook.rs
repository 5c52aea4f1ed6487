//! Answering a runtime's hook: its event in on stdin, and its form of reply out.

use std::{
    env,
    io::{self, BufRead, IsTerminal},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Runtime,
    identity::{self, Identity},
    primer::{notice, primer},
};
use crate::{
    cli::{
        invocation::{self, find_program, path_word},
        waiting::{LAUNCHER_VARIABLE, Waiting},
    },
    mail::error::{Error, Result},
    mailbox::{
        Durability, Mailbox,
        conversation::{Conversation, Occasion},
        location::{self, Location},
    },
    wake::host,
};

/// A hook holds up its agent, so it gives up on a locked mailbox sooner than a command does.
const PATIENCE: Duration = Duration::from_secs(2);
/// The waiter starts together with the start or stop hook, which should settle the address and speak first.
const HEAD_START: Duration = Duration::from_millis(200);

/// An event with more tool output than this is passed over, and the next one gives the notice.
const MAX_INPUT_BYTES: u64 = 32 << 20;

pub struct Hook {
    pub runtime: Runtime,
    pub agent: Option<String>,
    pub mailbox: Option<String>,
    pub wait: bool,
}

pub enum Reply {
    Nothing,
    Json(Value),
    /// Claude Code wakes when a background hook exits with 2, and shows it this from stderr.
    Rewake(String),
}

/// What we use of any runtime's input. The rest, which may be megabytes of tool output, is skipped.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Input {
    hook_event_name: String,
    session_id: Option<String>,
    conversation_id: Option<String>,
    cwd: Option<PathBuf>,
    workspace_roots: Option<Vec<PathBuf>>,
    source: Option<String>,
    status: Option<String>,
    /// Present within a subagent.
    agent_id: Option<String>,
    cursor_version: Option<serde::de::IgnoredAny>,
}

impl Input {
    /// Reads one JSON object, without waiting for the input to close.
    pub fn read(mut input: impl BufRead) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::Invalid(format!("The hook's input is not a runtime's JSON: {cause}."))
        };
        if input.fill_buf().map_err(|error| invalid(&error))?.starts_with("\u{FEFF}".as_bytes()) {
            input.consume(3);
        }
        Self::deserialize(&mut serde_json::Deserializer::from_reader(input.take(MAX_INPUT_BYTES)))
            .map_err(|error| invalid(&error))
    }

    fn session(&self) -> Option<&str> {
        self.conversation_id.as_deref().or(self.session_id.as_deref()).filter(|id| !id.is_empty())
    }
}

impl Hook {
    pub fn answer(&self) -> Result<Reply> {
        if io::stdin().is_terminal() {
            return Err(Error::Invalid(
                "A hook is run by a runtime, which gives it an event on stdin.".into(),
            ));
        }
        let input = Input::read(io::BufReader::with_capacity(1 << 16, io::stdin()))?;
        // Cursor also runs Claude Code's hooks, with no limit on loops. And mail is for the main agent.
        if (input.cursor_version.is_some() && self.runtime != Runtime::Cursor) || input.agent_id.is_some() {
            return Ok(Reply::Nothing);
        }
        let event = input.hook_event_name.to_lowercase();
        if event == "sessionstart" && !self.wait {
            return match self.open().and_then(|mailbox| self.start(&mailbox, &input)) {
                Err(error) if ["storage", "newer_format"].contains(&error.code()) => {
                    Ok(self.context(&input, format!("agent-mail is not working. {error}")))
                }
                primer => Ok(self.context(&input, primer?)),
            };
        }
        let mailbox = self.open()?;
        let occasion = match event.as_str() {
            _ if self.wait => return self.wait(&mailbox, &input),
            _ if !mailbox.path().exists() => return Ok(Reply::Nothing),
            "posttooluse" | "posttoolbatch" | "aftertool" => Occasion::AfterTool,
            "userpromptsubmit" | "beforeagent" => {
                mailbox.resume_work(input.session().unwrap_or_default())?;
                Occasion::AfterTool
            }
            // Never after the user has aborted.
            "stop" | "afteragent" if input.status.as_deref().is_none_or(|status| status == "completed") => {
                Occasion::Stop
            }
            "sessionend" => return mailbox.end(input.session().unwrap_or_default()).map(|()| Reply::Nothing),
            _ => return Ok(Reply::Nothing),
        };
        let (present, _) = self.identify(&mailbox, &input, self.stored(&mailbox, &input)?)?;
        let Some(unread) = mailbox.news(&present, occasion)? else { return Ok(Reply::Nothing) };
        let text = notice(&self.command(&mailbox), &present.agent, unread);
        Ok(match (occasion, self.runtime) {
            (Occasion::Stop, Runtime::Claude | Runtime::Codex) => {
                Reply::Json(json!({ "decision": "block", "reason": text }))
            }
            (Occasion::Stop, Runtime::Gemini) => Reply::Json(json!({ "decision": "deny", "reason": text })),
            (Occasion::Stop, Runtime::Cursor) => Reply::Json(json!({ "followup_message": text })),
            _ => self.context(&input, text),
        })
    }

    fn context(&self, input: &Input, text: String) -> Reply {
        Reply::Json(match self.runtime {
            Runtime::Cursor | Runtime::OpenCode => json!({ "additional_context": text }),
            _ => {
                json!({ "hookSpecificOutput": { "hookEventName": input.hook_event_name, "additionalContext": text } })
            }
        })
    }

    fn open(&self) -> Result<Mailbox> {
        let location = Location::usual(
            self.mailbox.clone().map(Into::into).or_else(|| env::var_os(location::VARIABLE)),
        )?;
        Ok(Mailbox::new(location, Durability::Power, PATIENCE))
    }

    /// How the agent's shell runs this program on this mailbox.
    fn command(&self, mailbox: &Mailbox) -> String {
        let program = invocation::unless_on_path().unwrap_or("agent-mail".into());
        match Location::usual(env::var_os(location::VARIABLE)) {
            Ok(usual) if usual.path == mailbox.path() => program,
            _ => format!("{}={} {program}", location::VARIABLE, path_word(mailbox.path())),
        }
    }

    fn stored(&self, mailbox: &Mailbox, input: &Input) -> Result<Option<Conversation>> {
        input.session().map_or(Ok(None), |id| mailbox.conversation(id))
    }

    fn host(&self) -> String {
        let pid = |variable: &str| env::var(variable).ok()?.parse().ok();
        // Only the runtime's own variable: another's may have leaked in from an outer runtime.
        host::find(pid("CLAUDE_PID").filter(|_| self.runtime == Runtime::Claude), pid(LAUNCHER_VARIABLE))
    }

    fn identify(
        &self,
        mailbox: &Mailbox,
        input: &Input,
        stored: Option<Conversation>,
    ) -> Result<(Conversation, Identity)> {
        let root = input.workspace_roots.iter().flatten().next().or(input.cwd.as_ref());
        let runtime = self.runtime.name();
        let identity = identity::resolve(
            mailbox,
            stored.as_ref(),
            self.agent.as_deref(),
            runtime,
            root.map_or(".".as_ref(), |root| root),
        )?;
        let present = Conversation {
            id: input.session().map_or_else(|| format!("{runtime} {}", identity.agent), Into::into),
            agent: identity.agent.to_string(),
            joined: stored.is_some_and(|stored| stored.joined),
            runtime: runtime.into(),
            host: self.host(),
            wakes: self.runtime.wakes(),
            ..Conversation::default()
        };
        Ok((present, identity))
    }

    fn start(&self, mailbox: &Mailbox, input: &Input) -> Result<String> {
        let stored = match (input.source.as_deref(), self.runtime) {
            // Clearing gives the same window a new id, and its address goes along. One Codex process
            // has many windows, so there it cannot be told which was cleared.
            (Some("clear"), Runtime::Claude | Runtime::Gemini) => {
                let former = mailbox.succeed(&self.host(), input.session().unwrap_or_default())?;
                self.stored(mailbox, input)?.filter(|stored| stored.joined).or(former)
            }
            (Some("resume" | "compact"), _) => self.stored(mailbox, input)?,
            _ => self.stored(mailbox, input)?.filter(|stored| stored.joined),
        };
        let (present, identity) = self.identify(mailbox, input, stored)?;
        let begun = mailbox.begin(&present)?;
        Ok(primer(&self.command(mailbox), &identity, input.session(), present.wakes, &begun))
    }

    /// Blocks until there is news for the idle conversation, and wakes it.
    fn wait(&self, mailbox: &Mailbox, input: &Input) -> Result<Reply> {
        let Some(session) = input.session().filter(|_| self.runtime.wakes()) else {
            return Ok(Reply::Nothing);
        };
        let host = self.host();
        std::thread::sleep(HEAD_START);
        let present = Conversation { host, ..self.identify(mailbox, input, self.stored(mailbox, input)?)?.0 };
        let (agent, runtime) = (present.agent.clone(), present.host.clone());
        let mut waiting = Waiting::start(mailbox, mailbox.idle_waiter(present)?);
        waiting.is_abandoned = Box::new(move || host::is_running(&runtime) == Some(false));
        let Some(unread) = waiting.finish(Duration::MAX)?.flatten() else { return Ok(Reply::Nothing) };
        let text = notice(&self.command(mailbox), &agent, unread);
        match self.runtime {
            Runtime::Claude => Ok(Reply::Rewake(text)),
            Runtime::Codex => match queue_in_codex(session, &text) {
                Ok(()) => Ok(Reply::Nothing),
                Err(error) => mailbox.give_up_waking(session).and(Err(error)),
            },
            _ => Ok(self.context(input, text)),
        }
    }
}

fn queue_in_codex(thread: &str, text: &str) -> Result<()> {
    let mut codex = Command::new(find_program("codex").unwrap_or("codex".into()));
    codex.args(["queue", "--thread", thread, "--message", text]).env_remove(LAUNCHER_VARIABLE);
    match codex.stdin(Stdio::null()).stdout(Stdio::null()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::Output(format!(
            "`codex queue` ended with {status}, so the conversation was not woken."
        ))),
        Err(error) => Err(Error::Output(format!("Cannot run `codex queue`: {error}. Put codex on PATH."))),
    }
}
