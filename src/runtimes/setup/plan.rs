//! The changes that one runtime needs, and the parts from which each runtime builds them.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    Setup,
    change::{Change, Edit},
    document,
    hooks_off::HooksOff,
};
use crate::{mailbox::location, process::invocation::path_word, runtimes::Runtime};

/// How long a runtime lets the waiter live. Each turn starts a new one.
pub const WAITER_SECONDS: u32 = 24 * 60 * 60;

const SKILL_FILE: &str = "skills/agent-mail/SKILL.md";

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What the user must still do.
    pub todo: Vec<String>,
    /// What the changes permit or alter, beyond adding agent-mail.
    pub notes: Vec<String>,
    /// The user's settings that keep the hooks from running.
    pub hooks_off: Vec<HooksOff>,
    /// The hooks that the user has yet to trust. Only `doctor` reports them, since `todo` asks for that step.
    pub hooks_untrusted: Option<HooksOff>,
    /// What was left out, with the cause and the fix.
    pub(super) warnings: Vec<String>,
    /// The position of the change that allows our tools.
    permission: Option<usize>,
    /// The grants that are not wanted. Setup takes back only its own, so the settings may still hold one.
    pub(super) withheld: Vec<Change>,
    /// Refusing to allow our tools writes a value too, so settings that have none show no choice.
    pub records_refusal: bool,
}

impl Plan {
    pub fn edit(&mut self, file: &Path, path: &[&str], edit: Edit) {
        self.changes.push(Change::new(file, path, edit));
    }

    /// Adds a group of hooks for `event`, in the form that Claude Code began and others have taken up.
    pub fn hook_group(
        &mut self,
        file: &Path,
        event: &str,
        matcher: Option<&str>,
        hooks: &[&Value],
    ) {
        let matcher = matcher.map(|matcher| ("matcher".to_owned(), matcher.into()));
        let group: Map<_, _> = matcher
            .into_iter()
            .chain([("hooks".into(), json!(hooks))])
            .collect();
        self.edit(file, &["hooks", event], Edit::Hook(group.into()));
    }

    /// Lets our MCP tools run without a prompt, unless the user has opted out. The shell command is never
    /// allowed as a whole, because `consume` runs other commands.
    pub fn allow_tools(
        &mut self,
        setup: &Setup,
        file: &Path,
        path: &[&str],
        edit: impl Fn(bool) -> Edit,
    ) {
        self.permission = Some(self.changes.len());
        self.edit(file, path, edit(setup.choices.allows_tools));
        self.withheld
            .extend((!setup.choices.allows_tools).then(|| Change::new(file, path, edit(true))));
        self.notes.push(match setup.choices.allows_tools {
            true => format!(
                "The mail_* tools run without a permission prompt ({}). To be asked, run setup with --no-allow-tools.",
                path.join(".")
            ),
            false => "The mail_* tools wait for permission, which stalls an unattended handoff. To allow them, run \
                      setup with --allow-tools.".into(),
        });
    }

    /// The change that allows our tools, if the runtime would otherwise ask and a setting can prevent that.
    pub(super) fn permission(&self) -> Option<&Change> {
        self.changes.get(self.permission?)
    }

    /// Adds the skill file to `folder`, which holds a runtime's `skills`.
    pub fn skill(&mut self, setup: &Setup, folder: &Path) {
        let skill = include_str!("SKILL.md").replace("EXECUTABLE", &path_word(&setup.executable));
        self.edit(&folder.join(SKILL_FILE), &[], Edit::File(skill));
    }

    /// As `skill`, for a runtime that reads the shared folder unless a variable has moved its own to `moved`.
    /// `usual_settings` is the file below the home folder that has our server if the runtime is also set up without it.
    pub fn movable_skill(&mut self, setup: &Setup, moved: Option<PathBuf>, usual_settings: &str) {
        let shared = setup.shared_skills_folder();
        let Some(moved) = moved.filter(|_| setup.project.is_none()) else {
            return self.skill(setup, &shared);
        };
        self.skill(setup, &moved);
        let usual = document::read(&setup.home.join(usual_settings));
        if !usual.is_ok_and(|text| text.is_some_and(|text| text.contains("agent-mail"))) {
            self.edit(&shared.join(SKILL_FILE), &[], Edit::Nothing);
        }
    }
}

impl Setup {
    /// The folder of the settings to change: the repository's, or else the user's.
    pub fn settings_folder(&self, runtime: &dyn Runtime) -> PathBuf {
        let in_project = self
            .project
            .as_ref()
            .map(|top| top.join(format!(".{}", runtime.name())));
        in_project.unwrap_or_else(|| runtime.user_folder(self))
    }

    /// The folder whose skills most runtimes read.
    pub fn shared_skills_folder(&self) -> PathBuf {
        self.project.as_ref().unwrap_or(&self.home).join(".agents")
    }

    /// `words`, followed by the address if one was chosen.
    pub fn with_agent(&self, words: &[&str]) -> Vec<String> {
        let agent = self
            .choices
            .agent
            .iter()
            .flat_map(|agent| ["--agent", agent]);
        words.iter().copied().chain(agent).map(Into::into).collect()
    }

    /// The mailbox, unless it is the default one.
    pub fn pinned_mailbox(&self) -> Option<&Path> {
        self.choices.mailbox.as_deref()
    }

    pub fn environment(&self) -> Map<String, Value> {
        let pinned = self
            .pinned_mailbox()
            .map(|path| (location::VARIABLE.into(), path.to_string_lossy().into()));
        pinned.into_iter().collect()
    }

    pub fn server(&self) -> Value {
        json!({ "command": self.executable.to_string_lossy(), "args": self.with_agent(&["mcp"]), "env": self.environment() })
    }

    /// `timeout` is in the runtime's own unit.
    pub fn hook(&self, runtime: &dyn Runtime, flags: &[&str], timeout: u32) -> Value {
        let mut words = vec![path_word(&self.executable)];
        words.extend(self.with_agent(&[&["hook", runtime.name()], flags].concat()));
        // The mailbox is given by a flag, since a runtime's daemon may not have the user's environment.
        words.extend(
            self.pinned_mailbox()
                .map(|path| format!("--db {}", path_word(path))),
        );
        json!({ "type": "command", "command": words.join(" "), "timeout": timeout })
    }

    pub(super) fn plan(&self, runtime: &dyn Runtime) -> Plan {
        let mut plan = runtime.plan(self);
        if self.project.is_none() {
            plan.cap_workers(self, runtime);
        }
        let private = "These files name paths on this machine: keep them out of version control.";
        plan.todo
            .extend(self.project.as_ref().map(|_| private.into()));
        plan.todo
            .push(format!("Restart {} to load the changes.", runtime.name()));
        plan
    }
}
