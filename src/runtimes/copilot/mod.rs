//! GitHub Copilot CLI. Hooks do all but the waking, which takes an extension, and those are experimental.

use std::{env, path::PathBuf, time::Duration};

use serde_json::{Value, json};

use super::{
    Attendance, Event, Priming, Runtime, Waker,
    command_line::{has_flag, is_command_of, is_run_by_editor},
    hook::Reply,
    identity,
    input::Input,
    patch, plugin,
    setup::{Edit, Plan, SettingsLayers, Setup, current_work_tree},
    tool_path,
};
use crate::{
    mail::{conversation::TurnEvent, error::Result},
    platform::{
        host::{self, Stream},
        user_folders::path_from_env,
    },
};

pub struct Copilot;

const HOME_VARIABLE: &str = "COPILOT_HOME";
/// Hooks whose events are spelt as Claude Code's are given its names for tools too.
const EDIT_TOOLS: [&str; 3] = ["Edit", "Write", "apply_patch"];
/// How the names of our MCP tools begin, in a tool's events and in a request for permission.
const MAIL_TOOL: &str = "agent-mail-mail_";
const MAIL_PERMISSION: &str = "agent-mail/mail_";

impl Runtime for Copilot {
    fn name(&self) -> &'static str {
        "copilot"
    }

    /// The name must match exactly, because the Copilots in editors are other programs.
    fn is_mcp_client(&self, client: &str) -> bool {
        client == "copilot-cli"
    }

    fn shell_variable(&self) -> &'static str {
        "COPILOT_CLI"
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &[
            "COPILOT_AGENT_SESSION_ID",
            "COPILOT_CLI_BINARY_VERSION",
            "COPILOT_CLI_RESOLVED_DIST_DIR",
            "COPILOT_EXTENSION_PARENT_PID",
            "COPILOT_LOADER_PID",
            "COPILOT_PROJECT_DIR",
        ]
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        path_from_env(HOME_VARIABLE, setup.home.join(".copilot"))
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let mut plan = Plan::default();
        let wakes = setup.choices.wakes;
        let (settings, servers, file) = match &setup.project {
            Some(top) => (
                top.join(".github"),
                "mcp.json",
                "copilot/settings.local.json",
            ),
            None => (self.user_folder(setup), "mcp-config.json", "settings.json"),
        };
        plan.edit(
            &settings.join(servers),
            &["mcpServers", "agent-mail"],
            Edit::Server(setup.server()),
        );

        // The hooks go in the settings, because VS Code would also run a file in Copilot's `hooks` folder.
        let file = &settings.join(file);
        let flags: &[&str] = if wakes { &["--wake"] } else { &[] };
        let hook = setup.hook(self, flags, 10);
        for event in [
            "SessionStart",
            "UserPromptSubmit",
            "Notification",
            "PostToolUse",
            "PostToolUseFailure",
            "PreCompact",
            "Stop",
            "ErrorOccurred",
        ] {
            plan.hook_group(file, event, None, &[&hook]);
        }
        plan.hook_group(
            file,
            "PreToolUse",
            Some(&format!("{}|{MAIL_TOOL}.*", EDIT_TOOLS.join("|"))),
            &[&hook],
        );
        plan.hook_group(file, "SessionEnd", None, &[&setup.hook(self, flags, 3)]);
        // No setting allows a tool in every folder, so a hook does. On Windows that cannot see `--deny-tool`.
        if setup.choices.allows_tools && cfg!(windows) {
            plan.todo
                .push("For the mail tools to run without a prompt, start it as: copilot --allow-tool agent-mail".into());
        } else if !cfg!(windows) {
            let group = json!({ "matcher": format!("{MAIL_PERMISSION}.*"), "hooks": [hook] });
            plan.allow_tools(setup, file, &["hooks", "permissionRequest"], |allows| {
                if allows {
                    Edit::Hook(group.clone())
                } else {
                    Edit::Nothing
                }
            });
        }

        let extension = plugin::file(setup, self, flags, include_str!("extension.mjs"));
        let extension = if wakes { extension } else { Edit::Nothing };
        plan.edit(
            &settings.join("extensions/agent-mail/extension.mjs"),
            &[],
            extension,
        );
        if setup.project.is_none() {
            plan.open_to_sandbox(
                setup,
                self,
                file,
                &["sandbox", "userPolicy", "filesystem", "readwritePaths"],
            );
            plan.edit(
                file,
                &["enabledFeatureFlags", "EXTENSIONS"],
                Edit::Setting(wakes.then_some(true.into())),
            );
            plan.notes.extend(wakes.then(|| {
                "enabledFeatureFlags.EXTENSIONS is on, so any other extensions load too.".into()
            }));
        } else {
            plan.todo
                .push("Trust this folder when Copilot asks.".into());
            plan.todo.extend(
                wakes.then(|| "For mail to wake it, start it as: copilot --experimental".into()),
            );
        }
        let how_to_wake =
            "Mail does not wake an idle Copilot. For an experimental way, run setup with --wake.";
        plan.notes.extend((!wakes).then(|| how_to_wake.into()));

        let is_moved = env::var_os(HOME_VARIABLE).is_some_and(|folder| !folder.is_empty());
        plan.movable_skill(
            setup,
            is_moved.then(|| self.user_folder(setup)),
            ".copilot/mcp-config.json",
        );
        let project = current_work_tree().join(".github/copilot");
        let layers = SettingsLayers {
            managed: Vec::new(),
            project: vec![
                project.join("settings.local.json"),
                project.join("settings.json"),
            ],
            user: vec![self.user_folder(setup).join("settings.json")],
        };
        plan.hooks_off = layers.turned_off(setup, &["disableAllHooks"], true);
        plan
    }

    fn event(&self, input: &Input) -> Option<Event> {
        let is_subagent = input.agent_id.is_some();
        let is_edit = input.has_tool(&EDIT_TOOLS);
        Some(match input.hook_event_name.as_str() {
            "Notification" if input.has_notification("permission_prompt") => {
                Event::Turn(input.as_permission_prompt())
            }
            "Notification" if input.has_notification("elicitation_dialog") => {
                Event::Turn(input.as_question())
            }
            "PreToolUse" if is_edit => Event::BeforeEdit,
            "PostToolUse" if is_edit => Event::AfterEdit(input.as_tool_use()),
            "PostToolUse" | "PostToolUseFailure" => Event::Turn(input.as_tool_use()),
            _ if is_subagent => return None,
            "SessionStart" => Event::Start,
            "UserPromptSubmit" => Event::Turn(TurnEvent::Prompt(input.as_prompt())),
            "PreToolUse" if input.tool_name.as_ref()?.starts_with(MAIL_TOOL) => {
                Event::Turn(TurnEvent::CallingMail)
            }
            "PreCompact" => Event::Turn(TurnEvent::Compacting),
            "Stop" => Event::Turn(TurnEvent::Stop),
            "ErrorOccurred" if input.error_context.as_deref() == Some("model_call") => {
                Event::Turn(TurnEvent::Failed)
            }
            "SessionEnd" => Event::End,
            // These are from our extension.
            "StopFailure" => Event::Turn(input.as_failure()),
            "Answered" => Event::Turn(TurnEvent::Answered),
            "Settled" => Event::Turn(TurnEvent::Settled),
            _ => return None,
        })
    }

    /// The hook's matcher is not relied on, since some versions have ignored matchers. An approval overrides
    /// `--deny-tool`, so none is given if that flag may be about our tools, or the flags cannot be seen.
    fn approval(&self, input: &Input) -> Option<Value> {
        input
            .permission_for
            .as_ref()
            .filter(|tool| tool.starts_with(MAIL_PERMISSION))?;
        let words = host::arguments(&identity::host(self));
        let mut is_denial = false;
        let mut is_denied = false;
        for word in &words {
            is_denial = if word.starts_with('-') {
                word.starts_with("--deny-tool")
            } else {
                is_denial
            };
            is_denied |= is_denial && word.contains("agent-mail");
        }
        let are_flags_seen = words.iter().any(|word| !word.is_empty());
        (are_flags_seen && !is_denied).then(|| json!({ "behavior": "allow" }))
    }

    fn attendance(&self, _: &Input, host: &str) -> Attendance {
        let words = host::arguments(host);
        let is_piped =
            is_command_of(self, &words) && host::has_terminal(host, Stream::Input) == Some(false);
        if has_flag(&words, 'p', "prompt") || (is_piped && !is_run_by_editor(&words)) {
            Attendance::OneShot
        } else {
            Attendance::Interactive
        }
    }

    fn priming(&self, _: &Input) -> Priming {
        Priming::AtStart
    }

    fn context(&self, _: &Input, text: String) -> Value {
        json!({ "additionalContext": text })
    }

    fn stop_refusal(&self, _: &Input, text: String) -> Option<Value> {
        Some(json!({ "decision": "block", "reason": text }))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        // A patch is the tool's whole input, which `tool_text` gives for any key.
        let text = input.tool_text(&["path", "input"]).unwrap_or_default();
        Some(patch::files(&text))
            .filter(|files| !files.is_empty())
            .unwrap_or_else(|| vec![tool_path::normalised_if_relative(&text)])
    }

    fn edit_refusal(&self, _: &Input, text: String) -> Value {
        json!({ "permissionDecision": "deny", "permissionDecisionReason": text })
    }

    fn waker(&self) -> Option<&dyn Waker> {
        Some(self)
    }

    /// `/new` leaves the former conversation open in the background.
    fn has_one_conversation(&self) -> bool {
        false
    }

    /// An extension is a process of its own, between Copilot and the hooks that it runs.
    fn pid(&self) -> Option<i32> {
        env::var("COPILOT_EXTENSION_PARENT_PID").ok()?.parse().ok()
    }
}

impl Waker for Copilot {
    /// The extension that ran the waiter sends the prompt.
    fn wake(&self, _: &Input, text: String) -> Result<Reply> {
        Ok(Reply::Json(plugin::reply(text)))
    }

    fn wakes_after_interrupt(&self) -> bool {
        true
    }

    fn delay_at_start(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn is_opt_in(&self) -> bool {
        true
    }
}
