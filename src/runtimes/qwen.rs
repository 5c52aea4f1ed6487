//! Qwen Code. Its settings descend from Gemini CLI's, and its hooks have the form of Claude Code's.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Attendance, Event, Priming, ReadRequest, Runtime, Waker, gemini,
    hook::Reply,
    hook_specific_context, hook_specific_denial,
    input::Input,
    setup::{
        HooksOff, Plan, SettingsLayers, Setup, WAITER_SECONDS, key_path, read_settings,
        system_folder,
    },
};
use crate::{
    mail::{
        conversation::TurnEvent,
        error::{Error, Result},
    },
    platform::{host, user_folders::path_from_env},
};

pub struct Qwen;

const EDIT_TOOLS: [&str; 3] = ["edit", "notebook_edit", "write_file"];
/// Qwen's terminal interface gives these two variables to the processes that it starts, so that they can send it a
/// message.
const SOCKET_VARIABLE: &str = "QWEN_CODE_MESSAGING_SOCKET";
const TOKEN_VARIABLE: &str = "QWEN_CODE_MESSAGING_TOKEN";

fn qwen_folder(home: &Path) -> PathBuf {
    path_from_env("QWEN_HOME", home.join(".qwen"))
}

/// Whether `session` is in Qwen's list of open sessions, which a one-shot run does not join.
fn is_registered(session: &str) -> bool {
    let records = fs::read_dir(qwen_folder(&env::home_dir().unwrap_or_default()).join("sessions"));
    let texts = records
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| fs::read(entry.path()).ok());
    texts
        .filter_map(|text| serde_json::from_slice::<Value>(&text).ok())
        .any(|record| record["sessionId"] == session)
}

fn hook_entry(setup: &Setup, flags: &[&str], timeout: u32) -> Value {
    let mut hook = setup.hook(&Qwen, flags, timeout);
    // Qwen would otherwise give the command to `cmd` with a backslash before each quote, which `cmd` cannot read.
    if cfg!(windows) {
        hook["shell"] = "powershell".into();
    }
    hook
}

impl Runtime for Qwen {
    fn name(&self) -> &'static str {
        "qwen"
    }

    fn is_mcp_client(&self, client: &str) -> bool {
        client.starts_with("qwen-cli") || client.starts_with("qwen-code")
    }

    fn shell_variable(&self) -> &'static str {
        "QWEN_CODE"
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &[
            "QWEN_CODE_AGENT_ID",
            "QWEN_CODE_CLI",
            "QWEN_CODE_LAUNCHER_PID",
            "QWEN_CODE_MESSAGING_*",
            "QWEN_CODE_MODEL",
            "QWEN_CODE_MODEL_IDENTITY",
            "QWEN_CODE_NO_RELAUNCH",
            "QWEN_CODE_PRIVATE_*",
            "QWEN_CODE_PROJECT_DIR",
            "QWEN_CODE_PROMPT_ID",
            "QWEN_CODE_SESSION_ID",
        ]
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        qwen_folder(&setup.home)
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let file = &setup.settings_folder(self).join("settings.json");
        let mut plan = gemini::plan_with_server(setup, file);
        // Qwen reads a timeout of 1000 or more as milliseconds.
        let hook = hook_entry(setup, &[], 10);
        let mut waiter = hook_entry(setup, &["--wait"], WAITER_SECONDS * 1000);
        waiter["async"] = true.into();
        plan.hook_group(file, "SessionStart", None, &[&hook, &waiter]);
        plan.hook_group(file, "Notification", Some("idle_prompt"), &[&hook, &waiter]);
        plan.hook_group(
            file,
            "PreToolUse",
            Some(&format!("^({})$", EDIT_TOOLS.join("|"))),
            &[&hook],
        );
        for event in [
            "UserPromptSubmit",
            "PermissionRequest",
            "PostToolUse",
            "PostToolUseFailure",
            "Stop",
            "StopFailure",
        ] {
            plan.hook_group(file, event, None, &[&hook]);
        }
        plan.hook_group(file, "SessionEnd", None, &[&hook_entry(setup, &[], 3)]);
        plan.skill(setup, &setup.shared_skills_folder());
        let approval = "Approve the agent-mail server when Qwen Code asks.";
        plan.todo
            .extend(setup.project.as_ref().map(|_| approval.into()));

        if hook["command"]
            .as_str()
            .is_some_and(|command| command.contains('$'))
        {
            let data = if cfg!(windows) {
                "LOCALAPPDATA"
            } else {
                "XDG_DATA_HOME"
            };
            plan.todo.push(format!(
                "Qwen Code expands $NAME in its settings, and the path of agent-mail or its mailbox has a $. Set \
                 {data} and AGENT_MAIL_DB to paths without one, and run setup again."
            ));
        }

        let system = system_folder(
            "/etc/qwen-code",
            "/Library/Application Support/QwenCode",
            r"C:\ProgramData\qwen-code",
        );
        let layers = gemini::layers(setup, self, "QWEN_CODE", &system);
        plan.hooks_off = self.hooks_off(setup, &layers);
        gemini::container::warn(&mut plan, &layers, "QWEN_SANDBOX");
        plan
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let is_subagent = input.agent_id.is_some();
        let is_edit = input.has_tool(&EDIT_TOOLS);
        Some(match input.hook_event_name.as_str() {
            "PermissionRequest" if input.has_tool(&["ask_user_question"]) => {
                Event::Turn(input.as_question())
            }
            "PermissionRequest" => Event::Turn(input.as_permission_prompt()),
            "PreToolUse" if is_edit => Event::BeforeEdit,
            "PostToolUse" if is_edit => Event::AfterEdit(input.as_tool_use()),
            "PostToolUse" | "PostToolUseFailure" => Event::Turn(input.as_tool_use()),
            _ if is_subagent => return None,
            "SessionStart" => Event::Start,
            // Qwen reports the results of tool calls as a prompt too, with no text.
            "UserPromptSubmit" if input.prompt.as_deref() == Some("") => return None,
            "UserPromptSubmit" => Event::Turn(TurnEvent::Prompt(input.as_prompt())),
            "Stop" => Event::Turn(TurnEvent::Stop),
            "StopFailure" => Event::Turn(input.as_failure()),
            "Notification" if input.has_notification("idle_prompt") => {
                Event::Turn(TurnEvent::Settled)
            }
            "SessionEnd" => Event::End,
            _ => return None,
        })
    }

    fn read_request(&self, input: &Input) -> Option<ReadRequest> {
        (input.hook_event_name == "PermissionRequest" && input.has_tool(&["read_file"]))
            .then_some(())?;
        let decision = json!({ "behavior": "allow" });
        Some(ReadRequest {
            file: input.tool_text(&["file_path"])?,
            approval: json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }),
        })
    }

    /// Qwen's command line does not show whether a person is there, since any word that is no flag's value starts a
    /// one-shot run.
    fn attendance(&self, input: &Input, _: &str) -> Attendance {
        let is_open =
            env::var_os(SOCKET_VARIABLE).is_some() || input.session().is_some_and(is_registered);
        if is_open {
            Attendance::Interactive
        } else {
            Attendance::OneShot
        }
    }

    /// Each open session has a file named for its process.
    fn is_one_shot(&self, host: &str) -> bool {
        let sessions = qwen_folder(&env::home_dir().unwrap_or_default()).join("sessions");
        let process = host::short_name(host);
        process
            .split_once('.')
            .is_some_and(|(pid, _)| !sessions.join(format!("{pid}.json")).exists())
    }

    fn priming(&self, _: &Input) -> Priming {
        Priming::AtStart
    }

    fn context(&self, input: &Input, text: String) -> Value {
        hook_specific_context(input, text)
    }

    fn stop_refusal(&self, _: &Input, text: String) -> Option<Value> {
        Some(json!({ "decision": "block", "reason": text }))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        Vec::from_iter(input.tool_text(&["file_path", "notebook_path"]))
    }

    fn edit_refusal(&self, input: &Input, text: String) -> Value {
        hook_specific_denial(input, text)
    }

    /// The user can turn the socket off, with `agents.crossSessionMessaging`.
    fn waker(&self) -> Option<&dyn Waker> {
        (cfg!(unix) && env::var_os(SOCKET_VARIABLE).is_some()).then_some(self)
    }

    fn has_one_conversation(&self) -> bool {
        true
    }
}

impl Waker for Qwen {
    /// Success means only that the message was sent. Qwen answers nothing on this connection.
    fn wake(&self, input: &Input, text: String) -> Result<Reply> {
        let [socket, token] =
            [SOCKET_VARIABLE, TOKEN_VARIABLE].map(|name| env::var(name).unwrap_or_default());
        let greeting = json!({ "msgV": 1, "type": "auth", "token": token });
        let message = json!({
            "msgV": 1,
            "msgId": uuid::Uuid::new_v4().to_string(),
            "type": "user",
            "fromName": "agent-mail",
            "toSessionId": input.session(),
            "message": { "role": "user", "content": text },
        });
        send(&socket, &format!("{greeting}\n{message}\n"))
            .map(|()| Reply::Nothing)
            .map_err(|error| {
                Error::Output(format!(
                    "Cannot write to {socket}: {error}. Restart Qwen Code for mail to wake it."
                ))
            })
    }

    fn wakes_after_interrupt(&self) -> bool {
        true
    }

    fn delay_at_start(&self) -> Duration {
        Duration::from_secs(1)
    }
}

impl Qwen {
    fn hooks_off(&self, setup: &Setup, layers: &SettingsLayers) -> Vec<HooksOff> {
        let mut found = layers.turned_off(setup, &["disableAllHooks"], true);
        found.extend(
            ["QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE"]
                .into_iter()
                .filter_map(HooksOff::by_variable),
        );
        // A repository's settings cannot turn the execution sandbox on, so they are not read.
        let has_sandbox = |file: &&PathBuf| {
            read_settings(file).is_some_and(|document| {
                document
                    .get(&key_path(&["tools", "executionSandbox"]))
                    .is_some()
            })
        };
        found.extend(
            layers
                .managed
                .iter()
                .chain(&layers.user)
                .find(has_sandbox)
                .map(|file| HooksOff {
                    cause: format!(
                        "{} sets tools.executionSandbox, which turns off hooks and MCP servers",
                        file.display()
                    ),
                    fix: "To use agent-mail there, take tools.executionSandbox out of that file."
                        .into(),
                }),
        );
        found
    }
}

#[cfg(unix)]
fn send(socket: &str, lines: &str) -> io::Result<()> {
    io::Write::write_all(
        &mut std::os::unix::net::UnixStream::connect(socket)?,
        lines.as_bytes(),
    )
}

#[cfg(not(unix))]
fn send(_: &str, _: &str) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
