//! The agent runtimes: who a conversation is, the hooks that tell it of mail, and installing them.
//!
//! Each runtime is described by one implementation of [`Runtime`], in a file of its name. The rest of this
//! folder is shared, and never asks which runtime it serves.

mod claude;
mod codex;
mod command_line;
mod copilot;
mod cursor;
mod edits;
mod error;
mod gemini;
pub mod hook;
pub mod identity;
pub mod input;
pub mod launch;
mod limit;
mod lookup;
mod opencode;
mod patch;
mod pi;
mod plugin;
pub mod primer;
mod project;
mod qwen;
mod reads;
pub mod server;
pub mod setup;
mod tool_path;
pub mod variable;
mod waiter;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use self::{
    error::RuntimeError,
    hook::Reply,
    input::Input,
    launch::Launcher,
    server::Caller,
    setup::{Plan, Setup},
};
use crate::mail::{
    conversation::{Conversation, TurnEvent},
    error::Result,
};

pub const ALL: [&dyn Runtime; 8] = [
    &claude::Claude,
    &codex::Codex,
    &gemini::Gemini,
    &cursor::Cursor,
    &opencode::OpenCode,
    &pi::Pi,
    &copilot::Copilot,
    &qwen::Qwen,
];

pub fn by_name(name: &str) -> Result<&'static dyn Runtime> {
    ALL.into_iter()
        .find(|runtime| runtime.name() == name)
        .ok_or_else(|| RuntimeError::UnknownRuntime { name: name.into() }.into())
}

/// A runtime's event, in our terms.
#[derive(Clone, PartialEq)]
pub enum Event {
    Start,
    Turn(TurnEvent),
    /// One of the runtime's tools is about to change files, for the main agent or for a subagent.
    BeforeEdit,
    /// Such a tool has changed them, which is also an event of the turn.
    AfterEdit(TurnEvent),
    /// The runtime is building a request, and asks for the primer to put in its system prompt.
    SystemPrompt,
    End,
}

/// Who attends a conversation, which decides whether it can have later turns.
#[derive(Clone, Copy, PartialEq)]
pub enum Attendance {
    /// A person, in the runtime's own interface.
    Interactive,
    /// Another program, which may keep it open for more turns or may want a single answer.
    Hosted,
    /// Nobody: the run prints one answer and exits.
    OneShot,
}

/// How the primer reaches the model.
#[derive(Clone, Copy, PartialEq)]
pub enum Priming {
    AtStart,
    /// The runtime may drop the reply to this start, so the primer is given again at the next chance.
    Repeated,
    /// Through `Event::SystemPrompt`.
    SystemPrompt,
}

/// The conversation that another carries on from under a new id, and whose address goes along.
pub enum Predecessor {
    /// The one that the same process had last.
    InProcess,
    /// The one with this id, which has been moved to the background.
    Moved(String),
    /// The one with this id, unless the copy is for another window.
    Forked(String),
}

fn predecessor_in_process(input: &Input) -> Option<Predecessor> {
    input
        .has_source(&["clear", "fork"])
        .then_some(Predecessor::InProcess)
}

pub struct ReadRequest {
    /// The path as the tool was given it.
    pub file: String,
    /// The reply that allows this one read.
    pub approval: Value,
}

/// What is particular to one runtime. A method with a default is a feature that a runtime may lack.
pub trait Runtime: Sync {
    /// The runtime's name in `setup`, in `hook` and in default addresses.
    fn name(&self) -> &'static str;

    /// Whether `client`, an MCP client's name in lower case, is this runtime's.
    fn is_mcp_client(&self, client: &str) -> bool {
        client.contains(self.name())
    }

    /// A variable that the runtime sets for the shell commands of its model, and that a person's own terminal lacks.
    fn shell_variable(&self) -> &'static str;

    /// The id of the conversation whose shell has run this process, if the runtime gives that.
    fn shell_session(&self) -> Option<String> {
        None
    }

    /// The other variables with which the runtime marks what a conversation starts. A worker inherits none of them.
    fn conversation_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// How the runtime is started as a worker, or None if it cannot be one.
    fn launcher(&self) -> Option<&dyn Launcher> {
        None
    }

    /// Whether a process with the command line `words` serves several conversations, or was started for one by another.
    /// Its environment is then that of whoever came first.
    fn has_shared_environment(&self, _words: &[String]) -> bool {
        false
    }

    /// The processes in which a person may be seeing a conversation that the process `host` runs for them in `cwd`.
    fn windows(&self, _host: &str, _cwd: &Path) -> Vec<String> {
        Vec::new()
    }

    /// Where the runtime keeps the user's settings.
    fn user_folder(&self, setup: &Setup) -> PathBuf;

    /// What `setup` changes for the runtime.
    fn plan(&self, setup: &Setup) -> Plan;

    /// What the runtime gives our MCP server for a variable that its settings spell as `value`.
    fn unescaped_variable(&self, value: &str) -> String {
        value.into()
    }

    /// Translates the runtime's event. Gives None for one that we do not follow, or that is not the main agent's.
    fn event(&self, input: &Input) -> Option<Event>;

    /// Whether a person, a program or nobody attends the conversation. `host` names the runtime's process.
    fn attendance(&self, input: &Input, host: &str) -> Attendance;

    /// Whether the process `host` is a one-shot run, as far as a command or the MCP server can tell without an event.
    fn is_one_shot(&self, host: &str) -> bool {
        self.attendance(&Input::default(), host) == Attendance::OneShot
    }

    /// Whether a conversation gets a record even if no hook runs, so that only a reported turn shows that they do.
    fn is_recorded_without_hooks(&self) -> bool {
        false
    }

    fn priming(&self, input: &Input) -> Priming;

    /// Whether the primer has gone from what the model reads, or was never there, with no event that says so.
    fn lacks_primer(&self, _input: &Input) -> bool {
        false
    }

    /// The reply that adds `text` to what the model reads next.
    fn context(&self, input: &Input, text: String) -> Value;

    /// Whether the stop that `input` reports follows a failed request, in a runtime that has no event for that.
    fn is_stop_after_failure(&self, _input: &Input) -> bool {
        false
    }

    /// When the limit that `input` reports resets, in a runtime that records that only afterwards. This may wait for it.
    fn late_reset(&self, _input: &Input) -> Option<i64> {
        None
    }

    /// The reply to a stop that makes the turn go on with `text`. None if a stop cannot be refused.
    fn stop_refusal(&self, input: &Input, text: String) -> Option<Value>;

    /// The files of `Event::BeforeEdit` or `Event::AfterEdit`, as the tool was given them.
    fn edited_files(&self, input: &Input) -> Vec<String>;

    /// The reply to `Event::BeforeEdit` that keeps the tool from running, and gives the model `text`. Our own
    /// scripts know from the event that such text is a refusal.
    fn edit_refusal(&self, input: &Input, text: String) -> Value {
        self.context(input, text)
    }

    /// Whether even `{}` could block a tool, so that the hook must fail instead. There is no `input` after a failure.
    fn must_abstain(&self, _input: Option<&Input>) -> bool {
        false
    }

    /// How an idle conversation is woken, or None if it cannot be.
    fn waker(&self) -> Option<&dyn Waker>;

    /// Whether a process of the runtime has one conversation at a time.
    fn has_one_conversation(&self) -> bool;

    /// The conversation whose place the one that `input` starts is taking, in the process `host`.
    fn predecessor(&self, input: &Input, _host: &str) -> Option<Predecessor> {
        predecessor_in_process(input).filter(|_| self.has_one_conversation())
    }

    /// Whether the conversation is a side chat, which a person holds beside the one that has their window's mail.
    fn is_aside(&self, _input: &Input) -> bool {
        false
    }

    /// Whether a conversation in the process `host` can begin with no event but its first prompt.
    fn starts_silently(&self, _host: &str) -> bool {
        false
    }

    /// Whether our plugin started this MCP server, although `setup` has given the runtime one too.
    fn is_server_beside_setup(&self) -> bool {
        false
    }

    /// The reply that lets one of our MCP tools run without a prompt, if `input` asks for that permission.
    fn approval(&self, _input: &Input) -> Option<Value> {
        None
    }

    /// The file that one of the runtime's tools is about to read, if the reply to `input` can let it do so unasked.
    fn read_request(&self, _input: &Input) -> Option<ReadRequest> {
        None
    }

    /// The runtime's process id, if the runtime gives it to hooks. Otherwise the process is found among the hook's
    /// ancestors.
    fn pid(&self) -> Option<i32> {
        None
    }

    /// The project's folder, as an event gives it.
    fn folder(&self, input: &Input) -> Option<PathBuf> {
        input.cwd.clone()
    }

    /// The project's folder, if the runtime gives it to MCP servers. Otherwise the server's working folder is used.
    fn server_folder(&self) -> Option<PathBuf> {
        None
    }

    /// The conversation that made an MCP request, whose `_meta` is `meta`, if the runtime says which.
    fn server_session(&self, _meta: &Value) -> Option<String> {
        None
    }

    /// Whether the runtime's hooks and MCP servers have different parent processes, so that only the folder links them.
    fn starts_hooks_elsewhere(&self) -> bool {
        false
    }

    /// Whether the runtime fails an MCP call whose result is a JSON array.
    fn needs_object_results(&self) -> bool {
        false
    }

    /// Runs on a thread of our MCP server, from the first listing of tools until the server ends.
    fn run_beside_server(&self, _caller: &Caller, _is_ending: &dyn Fn() -> bool) -> Result<()> {
        Ok(())
    }
}

/// How a runtime's idle conversation is woken.
pub trait Waker {
    /// Starts a turn with `text`, or gives the waiter's reply that does.
    fn wake(&self, input: &Input, text: String) -> Result<Reply>;

    /// Whether the runtime starts a turn for us after the user has interrupted one.
    fn wakes_after_interrupt(&self) -> bool;

    /// Finds out whether the present turn has ended or resumed in a way for which the runtime runs no hook.
    fn silent_end(&self, _input: &Input, _conversation: &Conversation) -> Option<TurnEvent> {
        None
    }

    /// How long a conversation that starts with unread mail is left for a prompt from its command line.
    fn delay_at_start(&self) -> Duration {
        Duration::ZERO
    }

    /// If the runtime gives up on wake-ups that come quickly and lead to no tool call, how far apart those must be.
    /// Such a runtime must report each wake-up as a prompt.
    fn spacing(&self) -> Option<Duration> {
        None
    }

    /// Whether no hook can wake the runtime, so that the model must run the waiter as a background command.
    fn is_started_by_model(&self) -> bool {
        false
    }

    /// Whether this way of waking is experimental, so that only `setup --wake` turns it on.
    fn is_opt_in(&self) -> bool {
        self.is_started_by_model()
    }
}

/// The form of `Runtime::context` that Claude Code began and others have taken up.
fn hook_specific_context(input: &Input, text: String) -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": input.hook_event_name, "additionalContext": text } })
}

/// The same for `Runtime::edit_refusal`.
fn hook_specific_denial(input: &Input, text: String) -> Value {
    json!({ "hookSpecificOutput": {
        "hookEventName": input.hook_event_name,
        "permissionDecision": "deny",
        "permissionDecisionReason": text,
    } })
}
