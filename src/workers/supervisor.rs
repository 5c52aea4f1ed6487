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
    record::{MARK_VARIABLE, REPORT_WITHIN, Records, Resumable, Run, Worker},
    resumes::Resumes,
    workplace::check_fit_for_start,
};
use crate::{
    mail::{
        address::Address,
        conversation::{Activity, Conversation},
        error::{Error, Result},
        text::{clip, shell_word},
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

const FALL_BACK_AFTER_MS: i64 = 10 * 60 * 1000;
/// After this many resumes that end before they report in, the runtime is taken to have lost the conversation.
const MAX_FAILED_RESUMES: usize = 2;
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_AT_START_EVERY: Duration = Duration::from_millis(50);
const MAX_CONVERSATION_ID: usize = 100;

/// Why a run of the runtime is over.
enum End {
    Stopped,
    Exited(ExitStatus),
    /// It has been at a usage limit for so long that this profile is to take over.
    Limited(Profile),
    /// It is a fallback, and has not reported in.
    Silent,
}

struct Supervisor {
    setup: Setup,
    records: Records,
    worker: Worker,
    mailbox: Mailbox,
    signals: Receiver<()>,
    /// The limited profile that the present run is taking over from, until that has reported in.
    replaced: Option<Profile>,
    has_told_of_obstacle: bool,
    failed_resumes: usize,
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
        replaced: None,
        has_told_of_obstacle: false,
        failed_resumes: 0,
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
        while !is_stopping() {
            let end = self.run(&profile);
            // Whatever the runtime has left running could overlap with the next.
            self.end_runtime()?;
            // A fallback that does not start must not end a worker whose limit will pass.
            if let Some(limited) = self.replaced.take() {
                self.tell_of_obstacle(&match end {
                    Ok(End::Stopped) => break,
                    Ok(End::Exited(status)) => self.exited(&profile, status),
                    Ok(_) => WorkerError::NeverReported(profile.runtime.name()).into(),
                    Err(error) => error,
                });
                profile = limited;
                continue;
            }
            let run = &self.worker.run;
            match end? {
                End::Stopped | End::Silent => break,
                End::Limited(fallback) => {
                    self.replaced = Some(mem::replace(&mut profile, fallback))
                }
                // The person has quit it.
                End::Exited(status) if status.success() && run.has_reported => break,
                End::Exited(status) if status.code().is_some() && !run.has_reported => {
                    if status.success() || !run.is_resumed {
                        return Err(self.exited(&profile, status));
                    }
                    self.failed_resumes += 1;
                }
                End::Exited(_) if resumes.allow(Instant::now()) => {}
                End::Exited(status) => return Err(self.exited(&profile, status)),
            }
        }
        Ok(())
    }

    /// We read no screen, so the error says how to see the runtime's own words.
    fn exited(&self, profile: &Profile, status: ExitStatus) -> Error {
        let words = profile.args.iter().map(|word| shell_word(word));
        let command = [profile.runtime.name().into()].into_iter().chain(words);
        WorkerError::Exited {
            runtime: profile.runtime.name(),
            status,
            folder: path_word(&self.worker.worktree.folder),
            command: clip(&Vec::from_iter(command).join(" ")).into(),
        }
        .into()
    }

    /// The id of the conversation that `profile` could go on with.
    fn resumable(&self, profile: &Profile) -> Option<&str> {
        let earlier = self.worker.conversation.as_ref()?;
        (earlier.runtime == profile.runtime.name() && self.failed_resumes < MAX_FAILED_RESUMES)
            .then_some(&earlier.id)
    }

    fn command(&self, profile: &Profile) -> Result<Command> {
        let resumed = self.resumable(profile);
        let worker = &self.worker;
        let worktree = &worker.worktree;
        check_fit_for_start(worktree)?;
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

    fn run(&mut self, profile: &Profile) -> Result<End> {
        let mut command = self.command(profile)?;
        let program = command.get_program().to_owned();
        let mut child = command.spawn().map_err(cannot("run", program.as_ref()))?;
        let process = family::name_of(&child);
        self.worker.profile = profile.name.clone();
        self.worker.run = Run {
            started_at: Timestamp::now().as_millisecond(),
            processes: vec![host::own().into(), process.clone()],
            is_resumed: self.resumable(profile).is_some(),
            ..Run::default()
        };
        self.records.save(&self.worker)?;
        let mut tried_at = None;
        let began = Instant::now();
        let mut is_known_blocked = false;
        loop {
            // The conversation is looked at last, so that one that reports in and ends at once is not missed.
            let status = family::reap(&mut child);
            let conversation = self.follow_conversation(profile);
            if is_stopping() {
                return Ok(End::Stopped);
            } else if let Some(status) = status {
                return Ok(End::Exited(status));
            } else if !self.worker.run.has_reported && began.elapsed() > REPORT_WITHIN {
                if self.replaced.is_some() {
                    return Ok(End::Silent);
                }
                is_known_blocked = is_known_blocked
                    || (self.mailbox)
                        .note_unreported(&self.worker.agent, Some(&process))
                        .is_ok();
            }
            // A fallback that is refused is tried again after each retry.
            if let Some(limited) = conversation.filter(is_due_for_fallback)
                && tried_at.replace(limited.since) != Some(limited.since)
            {
                match self.fallback_of(profile) {
                    Ok(Some(fallback)) => return Ok(End::Limited(fallback)),
                    Ok(None) => {}
                    Err(obstacle) => self.tell_of_obstacle(&obstacle),
                }
            }
            let _ =
                self.signals
                    .recv_timeout(match self.worker.run.has_reported || is_known_blocked {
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
        if !self.worker.run.has_reported {
            self.tell_of_start(profile);
        }
        if is_new || !self.worker.run.has_reported {
            self.worker.conversation = resumable.or(self.worker.conversation.take());
            self.worker.run.has_reported = true;
            let _ = self.records.save(&self.worker);
        }
        Some(conversation)
    }

    /// Tells those who wait on the worker if the run that has just reported in is not the conversation that they know.
    fn tell_of_start(&mut self, profile: &Profile) {
        let agent = &self.worker.agent;
        let _ = self.mailbox.note_unreported(agent, None);
        let is_resumed = self.worker.run.is_resumed;
        let has_lost_history = mem::take(&mut self.failed_resumes) >= MAX_FAILED_RESUMES;
        if let Some(limited) = self.replaced.take() {
            self.has_told_of_obstacle = false;
            let _ =
                (self.mailbox).tell_of_fallback(agent, &limited.name, &profile.name, is_resumed);
        } else if has_lost_history {
            let _ = self.mailbox.tell_of_lost_history(agent);
        }
    }

    fn tell_of_obstacle(&mut self, obstacle: &Error) {
        if !mem::replace(&mut self.has_told_of_obstacle, true) {
            let _ = (self.mailbox).tell_of_no_fallback(&self.worker.agent, obstacle);
        }
    }

    /// The fallback as the person's file has it now. It is an error if that could not start.
    fn fallback_of(&self, profile: &Profile) -> Result<Option<Profile>> {
        let profiles = Profiles::load()?;
        let Some(name) = &profiles.get(&profile.name)?.fallback else {
            return Ok(None);
        };
        let fallback = profiles.get(name)?;
        fallback.check(&self.setup, &self.worker.mailbox)?;
        self.command(fallback)?;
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
