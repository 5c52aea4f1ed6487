//! Claude Code.

mod launch;
mod limit;

use std::{env, fs, path::PathBuf, thread, time::Duration};

use serde_json::{Value, json};

use super::{
    Attendance, Event, Predecessor, Priming, ReadRequest, Runtime, Waker,
    command_line::has_flag,
    cursor,
    hook::Reply,
    hook_specific_context, hook_specific_denial, identity,
    input::Input,
    launch::Launcher,
    predecessor_in_process,
    server::Caller,
    setup::{
        Edit, HooksOff, Plan, SettingsLayers, Setup, WAITER_SECONDS, current_work_tree,
        read_settings, system_folder,
    },
};
use crate::{
    mail::{
        conversation::{Conversation, TurnEvent},
        error::Result,
    },
    platform::{
        host::{self, Stream},
        user_folders::path_from_env,
    },
    process::unopened_mailbox_refusing_link,
};

pub struct Claude;

const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
/// The plugin in `plugins/claude` sets this for what it runs.
const PLUGIN_VARIABLE: &str = "AGENT_MAIL_PLUGIN";
const EDIT_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
const READ_TOOL: &str = "Read";
const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// Whether the process `host` takes its prompts from another program, as under the Agent SDK.
fn has_streaming_input(host: &str) -> bool {
    let words = host::arguments(host);
    words
        .iter()
        .any(|word| word == "--input-format=stream-json")
        || words
            .windows(2)
            .any(|pair| pair == ["--input-format", "stream-json"])
}

/// Whether the process `host` shows the terminal interface. A background session and a teammate do, though Claude Code
/// calls them unattended.
fn has_interface(host: &str) -> bool {
    env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry == "cli")
        && host::has_terminal(host, Stream::Output) == Some(true)
        && !has_flag(&host::arguments(host), 'p', "print")
}

/// Where Claude Code keeps what it knows of a background session. One that it has started ahead of need has no such file yet.
fn job_file() -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os("CLAUDE_JOB_DIR")?).join("state.json"))
}

/// The conversation that `/bg` or the list of agents has moved into the background session `id`.
fn moved_from(id: &str) -> Option<String> {
    let job: Value = serde_json::from_slice(&fs::read(job_file()?).ok()?).ok()?;
    let former = job["movedFromSessionId"].as_str();
    former.filter(|_| job["sessionId"] == id).map(Into::into)
}

/// Copilot CLI runs the hooks in a repository's settings for Claude Code, and VS Code's Copilot can run the
/// user's too. Either would wait for the waiter. Their events have a time, which Claude Code's do not.
fn is_from_copilot(input: &Input) -> bool {
    let is_set = |variable| env::var_os(variable).is_some();
    input.timestamp.is_some() && (is_set("COPILOT_PROJECT_DIR") || !is_set("CLAUDECODE"))
}

/// The user's set-up, if the plugin has started this process. Claude Code runs a plugin's hooks and server as well
/// as those in its settings. The plugin's give way, because only the others have the address and the mailbox that
/// `setup` was given.
fn plugin_setup() -> Option<Setup> {
    env::var_os(PLUGIN_VARIABLE).and_then(|_| Setup::new(false).ok())
}

impl Claude {
    /// Whether another hook deals with `input`. Cursor and Copilot also run these hooks, with no limit on loops.
    fn is_for_another_hook(&self, input: &Input) -> bool {
        input.cursor_version.is_some()
            || self.is_hook_beside_setup(&input.hook_event_name)
            || is_from_copilot(input)
    }

    fn is_hook_beside_setup(&self, event: &str) -> bool {
        let Some(setup) = plugin_setup() else {
            return false;
        };
        let user = self.user_folder(&setup);
        let project = self.server_folder().unwrap_or_default().join(".claude");
        [
            user.join("settings.json"),
            project.join("settings.json"),
            project.join("settings.local.json"),
        ]
        .iter()
        .filter_map(|file| read_settings(file))
        .any(|settings| setup.has_working_hook(&*settings, self.name(), event))
    }
}

impl Runtime for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn shell_variable(&self) -> &'static str {
        SESSION_VARIABLE
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &[
            "AI_AGENT",
            "CLAUDECODE",
            "CLAUDE_CODE_CHILD_NOTES_DIR",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_EXECPATH",
            "CLAUDE_CODE_HOST_HTTP_PROXY_PORT",
            "CLAUDE_CODE_HOST_SOCKS_PROXY_PORT",
            "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
            "CLAUDE_CODE_MESSAGING_*",
            "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
            "CLAUDE_CODE_SESSION_ATTENDED",
            "CLAUDE_CODE_SSE_PORT",
            "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
            "CLAUDE_EFFORT",
            "CLAUDE_ENV_FILE",
            "CLAUDE_JOB_DIR",
            "CLAUDE_PID",
            "CLAUDE_PLUGIN_DATA",
            "CLAUDE_PLUGIN_ROOT",
            "CLAUDE_PROJECT_DIR",
            PLUGIN_VARIABLE,
        ]
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }

    fn shell_session(&self) -> Option<String> {
        env::var(SESSION_VARIABLE).ok()
    }

    /// The service behind `claude --bg` starts the background sessions, and tmux the teammates.
    fn has_shared_environment(&self, words: &[String]) -> bool {
        words
            .iter()
            .any(|word| word == "--bg-pty-host" || word == "--team-name")
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        path_from_env(FOLDER_VARIABLE, setup.home.join(".claude"))
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let mut plan = Plan::default();
        let mut server = setup.server();
        server["type"] = "stdio".into();
        let servers = match &setup.project {
            Some(top) => top.join(".mcp.json"),
            None => path_from_env(FOLDER_VARIABLE, setup.home.clone()).join(".claude.json"),
        };
        plan.edit(
            &servers,
            &["mcpServers", "agent-mail"],
            Edit::Server(server),
        );

        let settings = setup.settings_folder(self);
        let file = &settings.join("settings.json");
        let hook = setup.hook(self, &[], 10);
        let mut waiter = setup.hook(self, &["--wait"], WAITER_SECONDS);
        waiter["asyncRewake"] = true.into();
        // Without a summary and a message, the user and the model are both told that a hook has failed.
        waiter["rewakeSummary"] = "New mail from another agent".into();
        waiter["rewakeMessage"] = "New mail.".into();
        for event in ["SessionStart", "UserPromptSubmit", "Stop"] {
            plan.hook_group(file, event, None, &[&hook, &waiter]);
        }
        let tools = format!("{}|{READ_TOOL}", EDIT_TOOLS.join("|"));
        plan.hook_group(file, "PreToolUse", Some(&tools), &[&hook]);
        plan.hook_group(file, "PostToolUse", Some("*"), &[&hook]);
        for event in ["PermissionRequest", "PostToolUseFailure", "StopFailure"] {
            plan.hook_group(file, event, None, &[&hook]);
        }
        plan.hook_group(file, "SessionEnd", None, &[&setup.hook(self, &[], 3)]);
        plan.allow_tools(setup, file, &["permissions", "allow"], |allows| {
            Edit::Entry(allows.then(|| "mcp__agent-mail".into()))
        });
        plan.open_to_sandbox(setup, self, file, &["sandbox", "filesystem", "allowWrite"]);
        plan.skill(setup, &settings);
        plan.hooks_off = self.hooks_off(setup);
        let approval = "Trust this folder and approve the agent-mail server when Claude Code asks.";
        plan.todo
            .extend(setup.project.as_ref().map(|_| approval.into()));
        plan
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let is_subagent = input.agent_id.is_some();
        let is_edit = input.has_tool(&EDIT_TOOLS);
        Some(match input.hook_event_name.as_str() {
            _ if self.is_for_another_hook(input) => return None,
            "PermissionRequest" if input.tool_name.as_deref() == Some("AskUserQuestion") => {
                Event::Turn(input.as_question())
            }
            "PermissionRequest" => Event::Turn(input.as_permission_prompt()),
            "PreToolUse" if is_edit => Event::BeforeEdit,
            "PostToolUse" if is_edit => Event::AfterEdit(input.as_tool_use()),
            "PostToolUse" | "PostToolUseFailure" => Event::Turn(input.as_tool_use()),
            _ if is_subagent => return None,
            "SessionStart" if job_file().is_some_and(|file| !file.exists()) => return None,
            "SessionStart" => Event::Start,
            "UserPromptSubmit" => Event::Turn(TurnEvent::Prompt(input.as_prompt())),
            "PostToolBatch" => Event::Turn(TurnEvent::ToolUsed),
            "Stop" => Event::Turn(TurnEvent::Stop),
            "StopFailure" => Event::Turn(input.as_failure()),
            "SessionEnd" => Event::End,
            _ => return None,
        })
    }

    /// `claude -p` runs a background hook in the foreground, so a waiter there would hold it for ever.
    fn attendance(&self, _: &Input, host: &str) -> Attendance {
        let is_attended = match env::var("CLAUDE_CODE_SESSION_ATTENDED") {
            Ok(value) => value != "0",
            Err(_) => env::var("CLAUDE_CODE_ENTRYPOINT")
                .ok()
                .is_none_or(|entry| !entry.starts_with("sdk-")),
        };
        match is_attended || has_interface(host) {
            true => Attendance::Interactive,
            false if has_streaming_input(host) => Attendance::Hosted,
            false => Attendance::OneShot,
        }
    }

    fn priming(&self, _: &Input) -> Priming {
        Priming::AtStart
    }

    fn context(&self, input: &Input, text: String) -> Value {
        hook_specific_context(input, text)
    }

    fn late_reset(&self, input: &Input) -> Option<i64> {
        limit::await_reset(input)
    }

    /// Context continues the turn just as `decision: block` does, and is not shown as a hook's error.
    fn stop_refusal(&self, input: &Input, text: String) -> Option<Value> {
        Some(hook_specific_context(input, text))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        Vec::from_iter(input.tool_text(&["file_path", "notebook_path"]))
    }

    fn edit_refusal(&self, input: &Input, text: String) -> Value {
        hook_specific_denial(input, text)
    }

    /// The user's own `deny` and `ask` rules still apply after this approval.
    fn read_request(&self, input: &Input) -> Option<ReadRequest> {
        let is_read = input.hook_event_name == "PreToolUse" && input.has_tool(&[READ_TOOL]);
        (is_read && !self.is_for_another_hook(input)).then_some(())?;
        Some(ReadRequest {
            file: input.tool_text(&["file_path"])?,
            approval: json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": "allow" } }),
        })
    }

    fn must_abstain(&self, input: Option<&Input>) -> bool {
        cursor::may_await_verdict(input)
    }

    fn waker(&self) -> Option<&dyn Waker> {
        Some(self)
    }

    fn has_one_conversation(&self) -> bool {
        true
    }

    fn predecessor(&self, input: &Input, _: &str) -> Option<Predecessor> {
        let moved = input
            .session()
            .filter(|_| input.has_source(&["fork"]))
            .and_then(moved_from);
        moved
            .map(Predecessor::Moved)
            .or(predecessor_in_process(input))
    }

    /// The start of a spare background session is passed over, since nobody may ever use it.
    fn starts_silently(&self, _: &str) -> bool {
        job_file().is_some()
    }

    fn is_server_beside_setup(&self) -> bool {
        let project = self.server_folder().unwrap_or_default();
        plugin_setup().is_some_and(|setup| {
            let files = [
                path_from_env(FOLDER_VARIABLE, setup.home.clone()).join(".claude.json"),
                project.join(".mcp.json"),
            ];
            files
                .iter()
                .filter_map(|file| read_settings(file))
                .any(|servers| setup.has_working_server(&*servers))
        })
    }

    fn pid(&self) -> Option<i32> {
        env::var("CLAUDE_PID").ok()?.parse().ok()
    }

    fn server_folder(&self) -> Option<PathBuf> {
        env::var_os("CLAUDE_PROJECT_DIR").map(Into::into)
    }

    fn server_session(&self, _: &Value) -> Option<String> {
        self.shell_session()
    }

    /// When its input closes, a hosted Claude Code ends its MCP servers, and then waits 30 seconds for any
    /// background hook. So the waiter lives only while the server holds this running lock.
    fn run_beside_server(&self, _: &Caller, is_ending: &dyn Fn() -> bool) -> Result<()> {
        // A server is not given CLAUDE_PID, so one that it has is an outer Claude Code's.
        let host = identity::parent_host();
        if has_streaming_input(&host) {
            let _lock = unopened_mailbox_refusing_link()?.hold_running_lock(&host);
            while !is_ending() {
                thread::park_timeout(Duration::from_secs(60));
            }
        }
        Ok(())
    }
}

impl Waker for Claude {
    fn wake(&self, _: &Input, text: String) -> Result<Reply> {
        Ok(Reply::Rewake(text))
    }

    fn wakes_after_interrupt(&self) -> bool {
        true
    }

    fn delay_at_start(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// The ninth within a few seconds starts no turn, and nor does any other until the next prompt. Two seconds apart
    /// are enough, but the user's own hooks count too.
    fn spacing(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }

    /// No hook runs after Esc, or when a tool is allowed, but Claude Code keeps each process's status in a file.
    fn silent_end(&self, _: &Input, conversation: &Conversation) -> Option<TurnEvent> {
        let sessions =
            path_from_env(FOLDER_VARIABLE, env::home_dir()?.join(".claude")).join("sessions");
        let file = fs::read(sessions.join(format!("{}.json", self.pid()?))).ok()?;
        let session: Value = serde_json::from_slice(&file).ok()?;
        match session["status"]
            .as_str()
            .filter(|_| session["statusUpdatedAt"].as_i64() > Some(conversation.since))?
        {
            "idle" => Some(TurnEvent::Interrupted),
            "busy" if conversation.activity.waits_for_person() => Some(TurnEvent::Answered),
            _ => None,
        }
    }
}

impl Claude {
    fn hooks_off(&self, setup: &Setup) -> Vec<HooksOff> {
        let system = system_folder(
            "/etc/claude-code",
            "/Library/Application Support/ClaudeCode",
            r"C:\Program Files\ClaudeCode",
        );
        let drop_ins = fs::read_dir(system.join("managed-settings.d"))
            .into_iter()
            .flatten()
            .flatten();
        let mut managed: Vec<_> = drop_ins.map(|entry| entry.path()).collect();
        managed.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
        managed.sort_by(|one, other| other.cmp(one));
        managed.push(system.join("managed-settings.json"));
        let project = current_work_tree().join(".claude");
        let layers = SettingsLayers {
            managed,
            project: vec![
                project.join("settings.local.json"),
                project.join("settings.json"),
            ],
            user: vec![self.user_folder(setup).join("settings.json")],
        };
        let mut found = layers.turned_off(setup, &["disableAllHooks"], true);
        found.extend(layers.policy("allowManagedHooksOnly", |value| *value == true));
        found.extend(layers.policy("strictPluginOnlyCustomization", |value| {
            *value == true
                || value
                    .as_array()
                    .is_some_and(|locked| locked.contains(&json!("hooks")))
        }));
        found.extend(
            ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"]
                .into_iter()
                .filter_map(HooksOff::by_variable),
        );
        found
    }
}
