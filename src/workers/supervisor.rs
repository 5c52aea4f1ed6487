//! The parent of a worker's runtime, in the worker's terminal. It resumes the runtime after a crash, and replaces it at a usage limit.

use std::{
    mem,
    process::{Command, ExitStatus},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    error::{WorkerError, cannot},
    profiles::{Profile, Profiles},
    prompt::{Beginning, first_prompt},
    record::{MARK_VARIABLE, Records, Resumable, Run, Worker},
    workplace::check_intact,
};
use crate::{
    mail::{
        address::Address,
        conversation::{Activity, Conversation},
        error::{Error, Result},
        text::shell_word,
    },
    mailbox::Mailbox,
    platform::{
        host::{self, family},
        tmux,
    },
    process::{
        invocation::path_word,
        signals::{catch_signals, is_stopping},
    },
    runtimes::{launch::Launch, setup::Setup},
};

const MAX_RESUMES: usize = 3;
const RESUMES_WITHIN: Duration = Duration::from_secs(10 * 60);
const FALL_BACK_AFTER_MS: i64 = 10 * 60 * 1000;
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_AT_START_EVERY: Duration = Duration::from_millis(50);
const MAX_CONVERSATION_ID: usize = 100;

/// Why a run of the runtime is over.
enum End {
    Stopped,
    Exited(ExitStatus),
    /// It has been at a usage limit for so long that this profile is to take over.
    Limited(Profile),
}

/// The times of the latest resumes.
#[derive(Default)]
struct Resumes(Vec<Instant>);

impl Resumes {
    /// Says whether a crash at `now` may be mended, and counts it if so.
    fn allow(&mut self, now: Instant) -> bool {
        self.0.retain(|at| now - *at < RESUMES_WITHIN);
        let is_allowed = self.0.len() < MAX_RESUMES;
        self.0.extend(is_allowed.then_some(now));
        is_allowed
    }
}

struct Supervisor {
    setup: Setup,
    records: Records,
    worker: Worker,
    mailbox: Mailbox,
    signals: Receiver<()>,
}

pub fn supervise(agent: &Address) -> Result<()> {
    let setup = Setup::new(false)?;
    let records = Records::of(&setup);
    let worker = records.get(agent)?;
    if std::env::var(MARK_VARIABLE).ok().as_ref() != Some(&worker.mark) || records.is_live(agent) {
        return Err(WorkerError::NotBySpawn(worker.agent).into());
    }
    let (nudge, signals) = mpsc::sync_channel(1);
    catch_signals(move || nudge.try_send(()).unwrap_or_default());
    family::adopt_orphans();
    let _running = records.hold_as_supervisor(agent)?;
    let mut supervisor = Supervisor {
        mailbox: worker.open_mailbox()?,
        setup,
        records,
        worker,
        signals,
    };
    supervisor.worker.run.processes = vec![host::own().into()];
    let failure = supervisor.keep_running().err();
    supervisor.worker.run.failure = failure.map(|error| error.to_string());
    let ended = supervisor.end_runtime();
    supervisor.records.save(&supervisor.worker).and(ended)
}

impl Supervisor {
    fn keep_running(&mut self) -> Result<()> {
        let mut profile = Profiles::load()?.get(&self.worker.profile)?.clone();
        let mut resumes = Resumes::default();
        let mut may_resume = true;
        while !is_stopping() {
            let resumed = self.resumable(&profile).filter(|_| may_resume);
            let is_resumed = resumed.is_some();
            let mut command = self.command(&profile, resumed)?;
            let end = self.run(&mut command, &profile, is_resumed)?;
            // Whatever the runtime has left running could overlap with the next.
            self.end_runtime()?;
            let has_reported = self.worker.run.has_reported;
            may_resume = true;
            match end {
                End::Stopped => break,
                End::Limited(fallback) => {
                    let agent = &self.worker.agent;
                    let _ = (self.mailbox).tell_of_fallback(agent, &profile.name, &fallback.name);
                    profile = fallback;
                }
                End::Exited(status) if !has_reported && status.code().is_some() => {
                    // The runtime may no longer have the conversation.
                    if !is_resumed {
                        return Err(refusal(&command, status));
                    }
                    may_resume = false;
                }
                // The person has quit it.
                End::Exited(status) if status.success() => break,
                End::Exited(_) if resumes.allow(Instant::now()) => {}
                End::Exited(status) => return Err(refusal(&command, status)),
            }
        }
        Ok(())
    }

    /// The id of the conversation that `profile` could go on with.
    fn resumable(&self, profile: &Profile) -> Option<&str> {
        let earlier = self.worker.conversation.as_ref()?;
        (earlier.runtime == profile.runtime.name()).then_some(&earlier.id)
    }

    fn command(&self, profile: &Profile, resumed: Option<&str>) -> Result<Command> {
        let worker = &self.worker;
        let worktree = &worker.worktree;
        check_intact(worktree)?;
        let beginning = match (resumed, &worker.conversation) {
            (Some(_), _) => Beginning::Resumed,
            (None, Some(_)) => Beginning::TakingOver,
            (None, None) => Beginning::New,
        };
        let private_folder = &self.records.folder_of(&worker.agent);
        let mut command = Command::new(profile.program()?);
        command
            .current_dir(&worktree.folder)
            .env("PWD", &worktree.folder);
        tmux::keep_on_server(private_folder, &mut command);
        let launch = Launch {
            folder: &worktree.folder,
            git_folder: worktree.git_folder.as_deref().unwrap_or(&worktree.folder),
            common_git_folder: &worktree.common_git_folder,
            repository: &worktree.repository,
            mailbox: &worker.mailbox,
            private_folder,
            conversation: resumed,
            profile_args: &profile.args,
            prompt: &first_prompt(worker, beginning),
        };
        if let Some(launcher) = profile.runtime.launcher() {
            launcher.prepare(&mut command, &launch)?;
        }
        Ok(command)
    }

    fn run(&mut self, command: &mut Command, profile: &Profile, is_resumed: bool) -> Result<End> {
        let program = command.get_program().to_owned();
        let mut child = command.spawn().map_err(cannot("run", program.as_ref()))?;
        self.worker.profile = profile.name.clone();
        self.worker.run = Run {
            started_at: Timestamp::now().as_millisecond(),
            processes: vec![host::own().into(), family::name_of(&child)],
            is_resumed,
            ..Run::default()
        };
        self.records.save(&self.worker)?;
        let mut tried_at = None;
        let mut has_told_of_obstacle = false;
        loop {
            // The conversation is looked at last, so that one that reports in and ends at once is not missed.
            let status = family::reap(&mut child);
            let conversation = self.follow_conversation(profile);
            if is_stopping() {
                return Ok(End::Stopped);
            } else if let Some(status) = status {
                return Ok(End::Exited(status));
            }
            // A fallback that cannot start must not end a worker whose limit will pass. It is tried again after each retry.
            if let Some(limited) = conversation.filter(is_due_for_fallback)
                && tried_at.replace(limited.since) != Some(limited.since)
            {
                match self.fallback_of(profile) {
                    Ok(Some(fallback)) => return Ok(End::Limited(fallback)),
                    Err(obstacle) if !mem::replace(&mut has_told_of_obstacle, true) => {
                        let _ = (self.mailbox).tell_of_no_fallback(&self.worker.agent, &obstacle);
                    }
                    _ => {}
                }
            }
            let _ = self
                .signals
                .recv_timeout(match self.worker.run.has_reported {
                    true => LOOK_EVERY,
                    false => LOOK_AT_START_EVERY,
                });
        }
    }

    /// The conversation of the present run, once a hook has recorded it. Its id is kept for a resume. A mailbox that is busy,
    /// or a full disk, is no reason to end a worker, so a failure here waits for the next look.
    fn follow_conversation(&mut self, profile: &Profile) -> Option<Conversation> {
        // Other processes cannot use a mailbox that has been replaced while we hold the former one.
        if !self.mailbox.is_in_place() {
            self.mailbox = self.worker.open_mailbox().ok()?;
        }
        let runtime = profile.runtime.name();
        let started = self.worker.run.processes.last()?;
        let is_ours = |conversation: &Conversation| {
            conversation.runtime == runtime
                && !conversation.is_one_shot
                && (conversation.host == *started
                    || host::lineage(&conversation.host).contains(started))
        };
        let live = self.mailbox.conversations_of(&self.worker.agent).ok()?;
        let conversation = live.into_iter().find(is_ours)?;
        let resumable = resumable_id(&conversation.id).map(|id| Resumable {
            runtime: runtime.into(),
            id: id.into(),
        });
        let is_new = resumable.is_some() && resumable != self.worker.conversation;
        if is_new || !self.worker.run.has_reported {
            self.worker.conversation = resumable.or(self.worker.conversation.take());
            self.worker.run.has_reported = true;
            let _ = self.records.save(&self.worker);
        }
        Some(conversation)
    }

    /// The fallback as the person's file has it now. It is an error if that could not start.
    fn fallback_of(&self, profile: &Profile) -> Result<Option<Profile>> {
        let profiles = Profiles::load()?;
        let Some(name) = &profiles.get(&profile.name)?.fallback else {
            return Ok(None);
        };
        let fallback = profiles.get(name)?;
        fallback.check(&self.setup, &self.worker.mailbox)?;
        self.command(fallback, self.resumable(fallback))?;
        Ok(Some(fallback.clone()))
    }

    /// Ends all of the worker but this process and its tmux server.
    fn end_runtime(&self) -> Result<()> {
        self.worker.end_processes(host::lineage(host::own()))?;
        let _ = self.mailbox.note_worker_ended(&self.worker.agent, false);
        Ok(())
    }
}

fn is_due_for_fallback(conversation: &Conversation) -> bool {
    let now = Timestamp::now().as_millisecond();
    conversation.activity == Activity::Limited
        && (conversation.limit)
            .is_some_and(|limit| now.saturating_sub(limit.since) >= FALL_BACK_AFTER_MS)
}

/// The runtime's own id in that of a record. It comes from the mailbox and goes on a command line, so it must be a plain word.
fn resumable_id(stored: &str) -> Option<&str> {
    let id = stored.split('@').next()?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    (id.len() <= MAX_CONVERSATION_ID
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.bytes().all(is_plain))
    .then_some(id)
}

/// We read no screen, so the error says how to see the runtime's own words.
fn refusal(command: &Command, status: ExitStatus) -> Error {
    let program = command.get_program().to_string_lossy();
    WorkerError::Exited {
        program: shell_word(&program).into(),
        status,
        folder: command.get_current_dir().map(path_word).unwrap_or_default(),
    }
    .into()
}

#[test]
fn three_crashes_in_ten_minutes_are_mended_and_a_fourth_is_not() {
    let start = Instant::now();
    let mut resumes = Resumes::default();
    let allowed = [0, 1, 2, 9, 10, 10, 11]
        .map(|minutes| resumes.allow(start + Duration::from_secs(minutes * 60)));
    assert_eq!(allowed, [true, true, true, false, true, false, true]);
}
