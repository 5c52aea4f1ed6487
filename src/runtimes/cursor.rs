//! Cursor. It needs an account, so this follows its documentation and its users' reports, and has not been run.

use std::{env, path::PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    Attendance, Event, Priming, Runtime, Waker,
    input::Input,
    patch,
    setup::{Edit, Plan, Setup},
};
use crate::mail::conversation::TurnEvent;

pub struct Cursor;

const PATCH_TOOL: &str = "ApplyPatch";
/// Which of these names a hook is given depends on the version and on the model.
const EDIT_TOOLS: [&str; 5] = ["Write", "Delete", "StrReplace", "EditNotebook", PATCH_TOOL];

/// Cursor gives a folder as the path of a URI, which on Windows is `/c:/…`, and at times as the whole URI.
fn local_path(root: &str) -> PathBuf {
    let path = match root.strip_prefix("file://") {
        Some(encoded) => percent_decode_str(encoded).decode_utf8_lossy(),
        None => root.into(),
    };
    match path.as_bytes() {
        [b'/', drive, b':', ..] if drive.is_ascii_alphabetic() => path[1..].into(),
        _ => (*path).into(),
    }
}

/// Before a tool, Cursor blocks on any reply that is not a verdict, and the verdict `allow` may spare an edit
/// the user's approval. So we install no hook there. Cursor still runs the one that Claude Code has.
pub(super) fn may_await_verdict(input: Option<&Input>) -> bool {
    match input {
        Some(input) => {
            input.cursor_version.is_some()
                && input.hook_event_name.eq_ignore_ascii_case("preToolUse")
        }
        None => env::var_os("CURSOR_VERSION").is_some(),
    }
}

impl Runtime for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn shell_variable(&self) -> &'static str {
        "CURSOR_AGENT"
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &[
            "CURSOR_CONVERSATION_ID",
            "CURSOR_PROJECT_DIR",
            "CURSOR_SANDBOX",
            "CURSOR_VERSION",
        ]
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        setup.home.join(".cursor")
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let mut plan = Plan::default();
        let mut server = setup.server();
        let settings = setup.settings_folder(self);
        server["type"] = "stdio".into();
        // Cursor may start a server outside the workspace, whose name the default address needs.
        server["env"]["CURSOR_PROJECT_DIR"] = "${workspaceFolder}".into();
        plan.edit(
            &settings.join("mcp.json"),
            &["mcpServers", "agent-mail"],
            Edit::Server(server),
        );
        let file = settings.join("hooks.json");
        plan.edit(&file, &["version"], Edit::Default(1.into()));
        let hook = json!({ "command": setup.hook(self, &[], 10)["command"], "timeout": 10 });
        for event in [
            "sessionStart",
            "beforeSubmitPrompt",
            "postToolUse",
            "preCompact",
            "stop",
            "sessionEnd",
        ] {
            plan.edit(&file, &["hooks", event], Edit::Hook(hook.clone()));
        }
        plan.open_to_sandbox(
            setup,
            self,
            &settings.join("sandbox.json"),
            &["additionalReadwritePaths"],
        );
        plan.skill(setup, &setup.shared_skills_folder());
        let trust = "Trust this workspace in Cursor, which otherwise skips its hooks.";
        plan.todo
            .extend(setup.project.as_ref().map(|_| trust.into()));
        plan
    }

    fn event(&self, input: &Input) -> Option<Event> {
        Some(
            match (input.hook_event_name.as_str(), input.status.as_deref()) {
                ("sessionStart", _) => Event::Start,
                ("beforeSubmitPrompt", _) => Event::Turn(TurnEvent::Busy {
                    is_from_person: input.as_prompt().is_from_person,
                }),
                ("postToolUse", _) if input.has_tool(&EDIT_TOOLS) => {
                    Event::AfterEdit(TurnEvent::ToolUsed)
                }
                ("postToolUse", _) => Event::Turn(TurnEvent::ToolUsed),
                ("preCompact", _) => Event::Turn(TurnEvent::Compacting),
                ("stop", None | Some("completed")) => Event::Turn(TurnEvent::Stop),
                ("stop", Some("error")) => Event::Turn(TurnEvent::Failed),
                ("stop", _) => Event::Turn(TurnEvent::Interrupted),
                ("sessionEnd", _) => Event::End,
                _ => return None,
            },
        )
    }

    fn attendance(&self, _: &Input, _: &str) -> Attendance {
        Attendance::Interactive
    }

    /// The editor does not wait for the start hook, and drops a reply that comes after the first request.
    fn priming(&self, _: &Input) -> Priming {
        Priming::Repeated
    }

    fn context(&self, _: &Input, text: String) -> Value {
        json!({ "additional_context": text })
    }

    fn stop_refusal(&self, _: &Input, text: String) -> Option<Value> {
        Some(json!({ "followup_message": text }))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        match input.has_tool(&[PATCH_TOOL]) {
            true => patch::files(&input.tool_text(&["patch", "input"]).unwrap_or_default()),
            false => Vec::from_iter(input.tool_text(&["file_path", "path", "target_notebook"])),
        }
    }

    fn must_abstain(&self, input: Option<&Input>) -> bool {
        may_await_verdict(input)
    }

    fn waker(&self) -> Option<&dyn Waker> {
        None
    }

    fn has_one_conversation(&self) -> bool {
        false
    }

    fn starts_hooks_elsewhere(&self) -> bool {
        true
    }

    fn folder(&self, input: &Input) -> Option<PathBuf> {
        let root = input
            .workspace_roots
            .iter()
            .flatten()
            .next()
            .map(|root| local_path(root));
        root.or(input.cwd.clone().filter(|cwd| !cwd.as_os_str().is_empty()))
            .or_else(|| self.server_folder())
    }

    /// Where Cursor leaves `${workspaceFolder}` unexpanded, it still lists the open folders in a variable.
    fn server_folder(&self) -> Option<PathBuf> {
        let [own, listed] = ["CURSOR_PROJECT_DIR", "WORKSPACE_FOLDER_PATHS"]
            .map(|name| env::var(name).unwrap_or_default());
        [own.as_str()]
            .into_iter()
            .chain(listed.split(','))
            .map(local_path)
            .find(|folder| folder.is_dir())
    }
}

#[test]
fn a_root_is_read_in_each_of_its_spellings() {
    for (root, path) in [
        ("/c:/work/app", "c:/work/app"),
        ("file:///C%3A/my%20app", "C:/my app"),
        ("/home/a%20b", "/home/a%20b"),
    ] {
        assert_eq!(local_path(root), PathBuf::from(path));
    }
}
