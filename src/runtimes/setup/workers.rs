//! What a set-up means for workers: how many a runtime's agents may start, and whether the runtime can be one.

use std::path::{Path, PathBuf};

use super::{
    Edit, Plan, Setup, choices::needs_wake_flag, document, error::SetupError, files::Files,
};
use crate::{mail::error::Result, platform::user_folders, runtimes::Runtime};

pub const MAX_CAP: i64 = 100;

/// It is with the user's configuration, which no sandbox opens, and not in a flag, which any caller of `mcp` could give.
fn cap_file(runtime: &dyn Runtime) -> PathBuf {
    let caps = user_folders::config().join("agent-mail/caps");
    caps.join(runtime.name())
}

/// How many live workers the agents of a project may have, when one of `runtime` starts another. With 0 it may start none.
pub fn worker_cap(runtime: &dyn Runtime) -> usize {
    let file = Some(cap_file(runtime)).filter(|file| file.is_absolute());
    let text = file.and_then(|file| document::read(&file).ok().flatten());
    let text = text.unwrap_or_default();
    let cap = text.lines().find_map(|line| line.trim().parse().ok());
    cap.unwrap_or(0).min(MAX_CAP as usize)
}

impl Plan {
    pub(super) fn cap_workers(&mut self, setup: &Setup, runtime: &dyn Runtime) {
        let name = runtime.name();
        let cap = setup.choices.workers;
        if cap == 0 {
            return self.edit(&cap_file(runtime), &[], Edit::Nothing);
        }
        let text = format!(
            "# Written by `agent-mail setup`, which replaces it. To change the cap: agent-mail setup {name} --workers N\n{cap}\n"
        );
        self.edit(&cap_file(runtime), &[], Edit::File(text));
        self.notes.push(format!(
            "Its agents may start workers with mail_spawn, up to {cap} live in a project. To take that back, run setup with --workers 0."
        ));
    }
}

impl Setup {
    /// The user's own set-up of `runtime`. A repository's is no use to a worker, which loads none of its worktree's settings.
    fn installed_for(&self, runtime: &dyn Runtime) -> Result<Option<Self>> {
        Ok(self.as_installed(runtime, &Files::load(self)?.record))
    }

    pub fn is_installed_for(&self, runtime: &dyn Runtime) -> Result<bool> {
        Ok(self.installed_for(runtime)?.is_some())
    }

    /// Refuses a runtime in which a worker would never report to `mailbox` under its own address. Gives warnings of what would
    /// hamper one.
    pub fn check_for_worker(&self, runtime: &dyn Runtime, mailbox: &Path) -> Result<Vec<String>> {
        let name = runtime.name();
        let rerun = self.command(runtime);
        let unfit = |problem, fix| Err(SetupError::UnfitForWorker { problem, fix }.into());
        let Some(installed) = self.installed_for(runtime)? else {
            return unfit(
                format!("{name} is not set up in the user's own settings."),
                format!("Run: {rerun}"),
            );
        };
        if let Some(agent) = &installed.choices.agent {
            return unfit(
                format!("{name} is set up to be {agent} in every conversation."),
                format!(
                    "Run: {rerun} --no-agent. Then name that one conversation with AGENT_MAIL_AGENT={agent}."
                ),
            );
        }
        let settings = runtime.user_folder(self);
        let finding = installed
            .check_mailbox(runtime, mailbox)
            .or_else(|| installed.check_program(runtime, &self.executable, &settings));
        if let Some(finding) = finding {
            return unfit(finding.problem, finding.fix);
        }
        let plan = installed.plan(runtime);
        if let Some(off) = plan
            .hooks_off
            .into_iter()
            .chain(plan.hooks_untrusted)
            .next()
        {
            return unfit(off.problem(name), off.fix);
        }
        let is_unwoken = needs_wake_flag(runtime) && !installed.choices.wakes;
        let warnings = [
            (!installed.choices.allows_tools).then(|| {
                format!("{name} is set up to ask before each mail tool, which stalls a worker. Run: {rerun} --allow-tools")
            }),
            is_unwoken.then(|| {
                format!("Mail does not wake {name} once it has ended its turn. Run: {rerun} --wake")
            }),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }
}
