//! Starting a worker, or starting it again.

use std::{
    env,
    fs::File,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    caller::{Caller, cap_for},
    environment::{needed_program, variables_for},
    error::{WorkerError, cannot},
    profiles::{Profile, Profiles},
    record::{REPORT_WITHIN, Records, Run, Worker},
    workplace,
};
use crate::{
    mail::{
        address::{Address, project_of},
        agent_state::AgentState,
        error::{Error, Result},
    },
    mailbox::{
        Mailbox,
        workers::{SpawnRequest, Spawned},
    },
    platform::{host, paths::real_path, repository::Checkout, tmux::Tmux, worktree::Worktree},
    process::invocation,
    runtimes::setup::Setup,
};

/// Most MCP clients give up on a call after a minute.
const TOOL_PATIENCE: Duration = Duration::from_secs(50);
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(30);
const SETTLING_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(25);

struct Spawning<'a> {
    mailbox: &'a Mailbox,
    agent: &'a Address,
    request: &'a SpawnRequest,
    caller: &'a Caller<'a>,
    /// The working tree that the caller is in.
    checkout: Checkout,
    setup: Setup,
    records: Records,
    warnings: Vec<String>,
}

/// Starts `agent` for a caller in `folder`, and waits until it has reported in, unless the call `is_abandoned` first.
pub fn spawn(
    mailbox: &Mailbox,
    (agent, request): (&Address, &SpawnRequest),
    (caller, folder): (&Caller, &Path),
    is_abandoned: &dyn Fn() -> bool,
) -> Result<Spawned> {
    let deadline = match caller {
        Caller::Person => None,
        Caller::Agent { .. } => Some(Instant::now() + TOOL_PATIENCE),
    };
    agent.check_for_conversation()?;
    request.check()?;
    caller.check("spawn")?;
    let tmux = needed_program("tmux")?;
    needed_program("git")?;
    let setup = Setup::new(false)?;
    let mut spawning = Spawning {
        mailbox,
        agent,
        request,
        caller,
        checkout: Checkout::containing(folder),
        records: Records::of(&setup),
        setup,
        warnings: Vec::new(),
    };
    let is_over = || is_abandoned() || deadline.is_some_and(|at| Instant::now() >= at);
    loop {
        let has_started = spawning.start_unless_live(&tmux)?;
        let (worker, is_live) = spawning.await_report(&is_over)?;
        // A worker that we found live may have been on its way out.
        if is_live || has_started {
            return spawning.answer(worker, is_live);
        }
        spawning.warnings.clear();
    }
}

impl Spawning<'_> {
    /// Says whether it has started the worker.
    fn start_unless_live(&mut self, tmux: &Path) -> Result<bool> {
        let profiles = Profiles::load()?;
        let named = self.request.profile.as_deref();
        let named = named.map(|name| profiles.get(name)).transpose()?;
        let lock = self.records.lock()?;
        let mut earlier = self.records.find(self.agent)?;
        if let Some(worker) = &earlier {
            self.check_belongs_here(worker)?;
            if self.records.is_live(self.agent) {
                self.warn_of_live_worker(worker);
                return Ok(false);
            }
            // If its supervisor was killed, its runtime may still be in a turn.
            worker.end_processes(Vec::new())?;
            if workplace::has_nothing_to_go_on_with(worker)? {
                workplace::discard(&self.records, worker)?;
                earlier = None;
            }
        }
        let profile = match (named, &earlier) {
            (Some(named), _) => named,
            (None, Some(earlier)) => profiles.get(&earlier.profile)?,
            (None, None) => profiles.default(&self.setup)?,
        };
        self.check_profile(profile, &profiles)?;
        let mut worker = earlier.map_or_else(|| self.new_worker(profile), Ok)?;
        self.check_cap(&worker.worktree)?;
        if self.mailbox.is_attended(self.agent)? {
            return Err(WorkerError::AddressInUse(worker.agent).into());
        }
        self.provide_worktree(&mut worker, &lock)?;
        let role = (self.mailbox).enrol_worker(self.agent, self.request.role.as_deref())?;
        let worker = Worker {
            // The file exists by now, so its links can be followed.
            mailbox: real_path(self.mailbox.path()),
            profile: profile.name.clone(),
            started_by: self.caller.starter(),
            has_role: role.is_some(),
            run: Run {
                started_at: Timestamp::now().as_millisecond(),
                ..Run::default()
            },
            ..worker
        };
        self.records.save(&worker)?;
        self.start_supervisor(&worker, tmux).map(|()| true)
    }

    fn check_belongs_here(&self, worker: &Worker) -> Result<()> {
        let here = self.checkout.common_folder.as_ref();
        let is_in_other_repository = match self.caller {
            Caller::Person if here.is_none() => false,
            _ => here != Some(&worker.worktree.common_git_folder),
        };
        worker.check_mailbox(self.mailbox)?;
        workplace::check_repository_is_there(&worker.worktree)?;
        if !is_in_other_repository {
            return Ok(());
        }
        Err(WorkerError::OtherRepository {
            agent: worker.agent.clone(),
            repository: worker.worktree.repository.display().to_string(),
        }
        .into())
    }

    fn new_worker(&self, profile: &Profile) -> Result<Worker> {
        let base = self.request.base.as_deref();
        let (worktree, base) = workplace::plan(&self.records, self.agent, &self.checkout, base)?;
        Ok(Worker {
            agent: self.agent.to_string(),
            mailbox: self.mailbox.path().into(),
            mark: uuid::Uuid::new_v4().to_string(),
            worktree,
            base: Some(base),
            profile: profile.name.clone(),
            started_by: None,
            has_role: false,
            conversation: None,
            run: Run::default(),
        })
    }

    fn check_profile(&mut self, profile: &Profile, profiles: &Profiles) -> Result<()> {
        let mailbox = self.mailbox.path();
        self.warnings.extend(profile.check(&self.setup, mailbox)?);
        if let Some(fallback) = &profile.fallback
            && let Err(error) = profiles.get(fallback)?.check(&self.setup, mailbox)
        {
            self.warnings.push(format!(
                "Its fallback, {fallback}, could not take over at a usage limit. {error}"
            ));
        }
        Ok(())
    }

    /// An agent can give itself another project by writing the mailbox, so the workers in its repository count too.
    fn check_cap(&self, worktree: &Worktree) -> Result<()> {
        let Caller::Agent { runtime, .. } = self.caller else {
            return Ok(());
        };
        let mut live = Vec::new();
        for address in self.records.addresses() {
            if self.records.is_live(&address) {
                let other = self.records.get(&address)?;
                let is_here = project_of(&address) == project_of(self.agent)
                    || other.worktree.common_git_folder == worktree.common_git_folder;
                live.extend((is_here && other.started_by.is_some()).then_some(address));
            }
        }
        match cap_for(*runtime) {
            cap if live.len() >= cap => Err(WorkerError::CapReached { cap, live }.into()),
            _ => Ok(()),
        }
    }

    fn provide_worktree(&mut self, worker: &mut Worker, lock: &File) -> Result<()> {
        let is_new = worker.base.is_some();
        if !is_new && self.request.base.is_some() {
            let branch = &worker.worktree.branch;
            (self.warnings).push(format!("The base was not used: it goes on with {branch}."));
        }
        if workplace::is_there(&worker.worktree) {
            return workplace::check_fit_for_start(&worker.worktree);
        }
        let source = match self.checkout.common_folder {
            Some(_) => self.checkout.top.clone(),
            None => worker.worktree.repository.clone(),
        };
        let made = workplace::make(&self.records, worker, &source, lock);
        if made.is_err() && is_new {
            let _ = workplace::discard(&self.records, worker);
        }
        made.map(|warnings| self.warnings.extend(warnings))
    }

    /// Returns once the supervisor counts as live, so that the next holder of the lock finds it so.
    fn start_supervisor(&self, worker: &Worker, program: &Path) -> Result<()> {
        let folder = &self.records.folder_of(self.agent);
        // A server's own file is gone after an upgrade.
        let this = env::current_exe().ok().filter(|this| this.is_file());
        let this = this.unwrap_or(self.setup.executable.clone());
        let words = [
            this.as_os_str(),
            "supervise".as_ref(),
            worker.agent.as_ref(),
        ];
        Tmux { program, folder }
            .start(self.agent, words, &variables_for(worker, self.caller))
            .map_err(cannot("start tmux in", folder))?;
        let deadline = Instant::now() + SUPERVISOR_PATIENCE;
        while self.records.get(self.agent)?.run.processes.is_empty() {
            if Instant::now() > deadline {
                worker.end_processes(Vec::new())?;
                return Err(self.did_not_start("tmux did not run its supervisor."));
            }
            thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    fn warn_of_live_worker(&mut self, live: &Worker) {
        if !workplace::is_there(&live.worktree) {
            let warning =
                "Its worktree has been deleted. To have that made again, stop it and spawn it.";
            self.warnings.push(warning.into());
        }
        let SpawnRequest {
            profile,
            base,
            role,
        } = self.request;
        if profile.as_ref().is_some_and(|name| *name != live.profile)
            || base.is_some()
            || role.is_some()
        {
            self.warnings.push(format!(
                "It was running already, as {}, so nothing was changed. For another profile or role, stop it first.",
                live.profile
            ));
        }
    }

    fn did_not_start(&self, cause: &str) -> Error {
        let (agent, cause) = (self.agent.to_string(), cause.into());
        WorkerError::DidNotStart { agent, cause }.into()
    }

    /// Before its first prompt, and before its waiter starts, a conversation is `away` for a moment, which would tell the caller that mail will not wake it.
    fn settled_state(&self) -> Result<AgentState> {
        let deadline = Instant::now() + SETTLING_PATIENCE;
        loop {
            let state = self.mailbox.state_of(self.agent)?;
            if state != AgentState::Away || Instant::now() > deadline {
                return Ok(state);
            }
            thread::sleep(LOOK_EVERY);
        }
    }

    /// Waits until the runtime has reported in, or has had its time to. Also says whether the worker is still live.
    fn await_report(&self, is_over: &dyn Fn() -> bool) -> Result<(Worker, bool)> {
        let began = Instant::now();
        loop {
            // In this order, a supervisor that has ended has also said why.
            let is_live = self.records.is_live(self.agent);
            let worker = self.records.get(self.agent)?;
            let run = &worker.run;
            let age = Timestamp::now().as_millisecond() - run.started_at;
            let is_settled = run.has_reported || age >= REPORT_WITHIN.as_millis() as i64;
            // After a crash, the record is that of the former run for a moment.
            let has_died = (run.processes.iter()).any(|name| host::is_running(name) == Some(false));
            if !is_live || (is_settled && !has_died) || began.elapsed() > REPORT_WITHIN || is_over()
            {
                return Ok((worker, is_live));
            }
            thread::sleep(LOOK_EVERY);
        }
    }

    fn answer(mut self, worker: Worker, is_live: bool) -> Result<Spawned> {
        if !is_live && !worker.run.has_reported {
            let stopped = "it was stopped before it had reported in.";
            return Err(self.did_not_start(worker.run.failure.as_deref().unwrap_or(stopped)));
        }
        let program = invocation::unless_on_path().unwrap_or("agent-mail".into());
        let attach = format!("{program} attach {}", self.agent);
        let state = match worker.run.has_reported {
            true => self.settled_state()?,
            false => {
                let runtime = worker.run.processes.last().map(String::as_str);
                self.mailbox.note_unreported(self.agent, runtime)?;
                self.warnings.push(format!(
                    "It is running, but has not reported in and takes no task yet. Its runtime is probably asking a person to trust \
                     the repository or to sign in. The person can see and answer that with: {attach}"
                ));
                AgentState::Blocked
            }
        };
        Ok(Spawned {
            agent: worker.agent,
            profile: worker.profile,
            folder: worker.worktree.folder.to_string_lossy().into(),
            branch: (Checkout::at(&worker.worktree.folder).and_then(|tree| tree.branch()))
                .unwrap_or(worker.worktree.branch),
            state,
            resumed: worker.run.is_resumed,
            attach,
            warnings: self.warnings,
        })
    }
}
