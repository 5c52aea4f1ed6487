//! OpenCode. It has plugins instead of hooks, and ours turn its events into calls of `agent-mail hook`.

mod launch;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{
    Attendance, Event, Priming, ReadRequest, Runtime, Waker,
    hook::Reply,
    input::Input,
    launch::Launcher,
    patch, plugin,
    setup::{Edit, HooksOff, Plan, Setup},
    tool_path,
};
use crate::{
    mail::error::Result,
    platform::{host, user_folders::path_from_env},
};

pub struct OpenCode;

/// OpenCode loads no plugin until npm has installed a package in this folder. Offline, npm's retries would
/// hold up the first request for over a minute.
const NPM_SETTINGS: &str = "# Written by `agent-mail setup`, so that OpenCode starts at once when offline.\n\
    fetch-retries=0\nfetch-timeout=15000\n";

/// OpenCode reads a settings file under either ending.
fn json_or_jsonc(stem: PathBuf) -> PathBuf {
    Some(stem.with_extension("jsonc"))
        .filter(|file| file.exists())
        .unwrap_or(stem.with_extension("json"))
}

impl Runtime for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn shell_variable(&self) -> &'static str {
        "OPENCODE"
    }

    fn conversation_variables(&self) -> &'static [&'static str] {
        &["AGENT", "OPENCODE_CLIENT", "OPENCODE_PID"]
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }

    fn user_folder(&self, setup: &Setup) -> PathBuf {
        path_from_env("XDG_CONFIG_HOME", setup.home.join(".config")).join("opencode")
    }

    fn plan(&self, setup: &Setup) -> Plan {
        let mut plan = Plan::default();
        let settings = setup.settings_folder(self);
        let command = setup.with_agent(&[&setup.executable.to_string_lossy(), "mcp"]);
        let server =
            json!({ "type": "local", "command": command, "environment": setup.environment() });
        let file = json_or_jsonc(setup.project.as_ref().unwrap_or(&settings).join("opencode"));
        plan.edit(&file, &["mcp", "agent-mail"], Edit::Server(server));
        plan.edit(
            &settings.join("plugins/agent-mail.js"),
            &[],
            plugin::file(setup, self, &[], include_str!("plugin.mjs")),
        );
        plan.edit(
            &settings.join("agent-mail-tui.js"),
            &[],
            plugin::file(setup, self, &[], include_str!("tui.mjs")),
        );
        let entry = Edit::Entry(Some("./agent-mail-tui.js".into()));
        plan.edit(&json_or_jsonc(settings.join("tui")), &["plugin"], entry);
        let npmrc = settings.join(".npmrc");
        if fs::read(&npmrc)
            .ok()
            .is_none_or(|text| text == NPM_SETTINGS.as_bytes())
        {
            plan.edit(&npmrc, &[], Edit::File(NPM_SETTINGS.into()));
        }
        plan.skill(setup, &setup.shared_skills_folder());
        plan.hooks_off
            .extend(HooksOff::by_variable("OPENCODE_PURE"));
        plan
    }

    fn event(&self, input: &Input) -> Option<Event> {
        plugin::event(input)
    }

    fn attendance(&self, input: &Input, _: &str) -> Attendance {
        plugin::attendance(input)
    }

    /// As `isOneShot` in `plugin.mjs`.
    fn is_one_shot(&self, host: &str) -> bool {
        let words = host::arguments(host);
        let command = words.windows(2).find(|pair| {
            ["run", "serve", "web", "acp"].contains(&&*pair[1])
                && !["--prompt", "--agent"].contains(&&*pair[0])
        });
        command.is_some_and(|pair| pair[1] == "run")
    }

    fn priming(&self, _: &Input) -> Priming {
        Priming::SystemPrompt
    }

    fn context(&self, _: &Input, text: String) -> Value {
        plugin::reply(text)
    }

    /// The plugin sends the text as a prompt, for which `opencode run` would not wait.
    fn stop_refusal(&self, input: &Input, text: String) -> Option<Value> {
        (!input.one_shot).then(|| self.context(input, text))
    }

    fn edited_files(&self, input: &Input) -> Vec<String> {
        let patched = patch::files(&input.tool_text(&["patchText"]).unwrap_or_default());
        input
            .tool_text(&["filePath"])
            .map(|file| tool_path::normalised_if_relative(&file))
            .into_iter()
            .chain(patched)
            .collect()
    }

    /// Any text tells the plugin to answer the request for permission that follows.
    fn read_request(&self, input: &Input) -> Option<ReadRequest> {
        (input.hook_event_name == "BeforeRead").then_some(())?;
        Some(ReadRequest {
            file: input.tool_text(&["filePath"])?,
            approval: plugin::reply("allow".into()),
        })
    }

    fn waker(&self) -> Option<&dyn Waker> {
        Some(self)
    }

    fn has_one_conversation(&self) -> bool {
        false
    }
}

impl Waker for OpenCode {
    /// The plugin that ran the waiter sends the prompt.
    fn wake(&self, input: &Input, text: String) -> Result<Reply> {
        Ok(Reply::Json(self.context(input, text)))
    }

    fn wakes_after_interrupt(&self) -> bool {
        true
    }
}
