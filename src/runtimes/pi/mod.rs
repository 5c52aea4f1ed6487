//! Pi. It has extensions instead of hooks, and ours turns its events into calls of `agent-mail hook`.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;

use super::{
    Attendance, Event, Priming, Runtime, Waker,
    hook::Reply,
    input::Input,
    plugin,
    setup::{Edit, Plan, Setup},
};
use crate::{mail::error::Result, platform::user_folders::path_from_env};

pub struct Pi;

impl Runtime for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    /// The name must match exactly, because many other clients' names contain "pi".
    fn is_mcp_client(&self, client: &str) -> bool {
        client == "pi"
    }

    fn shell_variable(&self) -> &'static str {
        "PI_CODING_AGENT"
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &[
            "AGENT_MAIL_PI_ONE_SHOT",
            "AI_AGENT",
            "PI_MODEL",
            "PI_PROVIDER",
            "PI_REASONING_LEVEL",
            "PI_SESSION_FILE",
            "PI_SESSION_ID",
        ]
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        path_from_env("PI_CODING_AGENT_DIR", setup.home.join(".pi/agent"))
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let mut plan = Plan::default();
        let mut server = setup.server();
        let settings = setup.settings_folder(self);
        // Pi expands $NAME in these values, and reads $$ as the sign itself.
        for (name, value) in setup.environment() {
            server["env"][name] = value.as_str().unwrap_or_default().replace('$', "$$").into();
        }
        let file = &settings.join("mcp.json");
        plan.edit(file, &["mcpServers", "agent-mail"], Edit::Server(server));
        // Without direct exposure, the model can reach the tools only from a script.
        plan.edit(
            file,
            &["mcpServers", "agent-mail", "exposure"],
            Edit::Suggestion(Some("direct".into())),
        );
        let extension = plugin::file(setup, self, &[], include_str!("extension.mjs"));
        plan.edit(&settings.join("extensions/agent-mail.js"), &[], extension);
        plan.skill(setup, &setup.shared_skills_folder());
        plan.todo.extend(
            setup
                .project
                .as_ref()
                .map(|_| "Trust this folder when Pi asks.".into()),
        );
        plan
    }

    fn unescaped_variable(&self, value: &str) -> String {
        value.replace("$$", "$")
    }

    fn event(&self, input: &Input) -> Option<Event> {
        plugin::event(input)
    }

    fn attendance(&self, input: &Input, _: &str) -> Attendance {
        plugin::attendance(input)
    }

    /// Pi overwrites its command line, so our extension says this.
    fn is_one_shot(&self, _: &str) -> bool {
        std::env::var_os("AGENT_MAIL_PI_ONE_SHOT").is_some_and(|value| value == "true")
    }

    fn priming(&self, _: &Input) -> Priming {
        Priming::SystemPrompt
    }

    fn context(&self, _: &Input, text: String) -> Value {
        plugin::reply(text)
    }

    fn stop_refusal(&self, _: &Input, text: String) -> Option<Value> {
        Some(plugin::reply(text))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        Vec::from_iter(input.tool_text(&["path"]))
    }

    fn waker(&self) -> Option<&dyn Waker> {
        Some(self)
    }

    fn has_one_conversation(&self) -> bool {
        true
    }
}

impl Waker for Pi {
    /// The extension that ran the waiter starts the turn.
    fn wake(&self, _: &Input, text: String) -> Result<Reply> {
        Ok(Reply::Json(plugin::reply(text)))
    }

    fn wakes_after_interrupt(&self) -> bool {
        true
    }

    fn delay_at_start(&self) -> Duration {
        Duration::from_secs(1)
    }
}
