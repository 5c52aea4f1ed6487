//! What the runtimes that load a script of ours have in common. The script turns the runtime's events into the
//! ones named here, and gives each to `agent-mail hook` through `hook.mjs`.

use serde_json::{Value, json};

use super::{
    Attendance, Event, Runtime,
    input::Input,
    setup::{Edit, Setup},
};
use crate::mail::conversation::TurnEvent;

/// A script as one file: `source` with the code of `hook.mjs` in place of its import.
pub fn file(setup: &Setup, runtime: &dyn Runtime, flags: &[&str], source: &str) -> Edit {
    let words = setup.with_agent(
        &[
            &[&setup.executable.to_string_lossy(), "hook", runtime.name()],
            flags,
        ]
        .concat(),
    );
    let command: Value = words
        .into_iter()
        .chain(
            setup
                .pinned_mailbox()
                .map(|path| format!("--db={}", path.display())),
        )
        .collect();
    let shared = include_str!("hook.mjs")
        .replace("export const", "const")
        .replace("['agent-mail', 'hook', 'RUNTIME']", &command.to_string());
    Edit::File(source.replace("import { hook } from '../plugin/hook.mjs'\n", &shared))
}

/// The words of the command that `script`, which `file` made, runs.
pub fn command_in(script: &str) -> Option<Value> {
    serde_json::from_str(
        script
            .lines()
            .find_map(|line| line.strip_prefix("const [program, ...args] = "))?,
    )
    .ok()
}

pub fn event(input: &Input) -> Option<Event> {
    Some(match input.hook_event_name.as_str() {
        "SessionStart" => Event::Start,
        "SystemPrompt" => Event::SystemPrompt,
        "UserPromptSubmit" => Event::Turn(TurnEvent::Prompt(input.as_prompt())),
        "PostToolUse" => Event::Turn(input.as_tool_use()),
        "BeforeEdit" => Event::BeforeEdit,
        "AfterEdit" => Event::AfterEdit(input.as_tool_use()),
        "MailCall" => Event::Turn(TurnEvent::CallingMail),
        "PermissionRequest" => Event::Turn(input.as_permission_prompt()),
        "Question" => Event::Turn(input.as_question()),
        "Answered" => Event::Turn(TurnEvent::Answered),
        "Stop" => Event::Turn(TurnEvent::Stop),
        "StopFailure" => Event::Turn(input.as_failure()),
        "Retrying" => Event::Turn(TurnEvent::Busy {
            is_from_person: false,
        }),
        "Interrupt" => Event::Turn(TurnEvent::Interrupted),
        "SessionEnd" => Event::End,
        _ => return None,
    })
}

pub fn attendance(input: &Input) -> Attendance {
    if input.one_shot {
        Attendance::OneShot
    } else {
        Attendance::Interactive
    }
}

/// Every reply has this form. The script knows from the event what to do with `text`.
pub fn reply(text: String) -> Value {
    json!({ "additional_context": text })
}
