//! Finishing a task by running its check. It is a wait, so no lock is held and no thread is blocked meanwhile.

use std::{path::Path, time::Duration};

use super::{
    finish::{FinishRequest, Finished, Proof, own_task},
    work::own_work,
};
use crate::{
    mail::{
        address::Address,
        check::{finish_command, words_of},
        copy::CopyEvent,
        error::{Error, Result},
        message::Envelope,
        task_error::TaskError,
        work::PassedCheck,
    },
    mailbox::{
        Mailbox,
        delivery::claim::RENEWED_LEASE,
        wait::{Check, WaitCondition},
    },
    platform::{process_tree::ProcessTree, program},
    store::Tx,
};

/// How often the wait asks whether the program has ended.
const POLL: Duration = Duration::from_millis(50);
/// A running check counts as progress this often.
const PROGRESS_EVERY_MS: i64 = 30_000;
const LEASE_MS: i64 = RENEWED_LEASE.as_millis() as i64;

/// It is found once the task has been finished. Dropping it stops the check.
pub struct CheckedFinish {
    agent: Address,
    task: Envelope,
    request: FinishRequest,
    running: Option<Running>,
    /// What the outcome will carry, once the check has passed.
    proof: Proof,
}

struct Running {
    tree: ProcessTree,
    /// The commit that the working tree held when the check began, if it held nothing else.
    clean_commit: Option<String>,
}

impl Mailbox {
    /// Starts `words`, unless the finish would be refused, or has no need of them.
    pub fn start_check(
        &self,
        agent: Address,
        id: &str,
        mut request: FinishRequest,
        words: &[String],
    ) -> Result<CheckedFinish> {
        let mut reply = self.outcome_reply(&agent, id, &mut request)?;
        let task = self.store.read(|tx| {
            let task = tx.get(id)?;
            if own_task(tx, &agent, &task)?.state.is_open() {
                tx.homes().check(&agent)?;
                reply.vet(tx)?;
            }
            Ok(task)
        })?;
        let folder = request.cwd.as_deref();
        let mut running = None;
        let mut proof = Proof::default();
        if task.is_open_task() && !request.fail {
            running = Some(start(&task, words, folder)?);
        } else {
            proof.work = own_work(folder);
        }
        Ok(CheckedFinish {
            agent,
            task,
            request,
            running,
            proof,
        })
    }
}

fn start(task: &Envelope, words: &[String], folder: Option<&Path>) -> Result<Running> {
    let is_the_check = task.check().is_some_and(|check| words_of(check) == words);
    let Some((name, arguments)) = words.split_first().filter(|_| is_the_check) else {
        return Err(TaskError::NotTheCheck {
            has_check: task.check().is_some(),
            command: finish_command(task, &task.id, "RESULT"),
        }
        .into());
    };
    let work = own_work(folder).and_then(|work| work.ok());
    let folder = folder.unwrap_or(Path::new("."));
    let is_path = name.contains(std::path::is_separator);
    let path = is_path.then(|| std::path::absolute(folder.join(name)).ok());
    let mut command = program::command(path.flatten().unwrap_or(name.into()).as_os_str());
    command.args(arguments).current_dir(folder);
    let tree = ProcessTree::start(command)
        .map_err(|cause| failure(task, format!("could not start ({cause})")))?;
    Ok(Running {
        tree,
        clean_commit: work.filter(|work| work.dirty == 0).map(|work| work.commit),
    })
}

fn failure(task: &Envelope, how: String) -> Error {
    TaskError::CheckFailed {
        check: task.check().unwrap_or_default().into(),
        how,
        agent: task.to.clone(),
        id: task.id.clone(),
    }
    .into()
}

impl CheckedFinish {
    /// Says whether the check is over: it has passed, or its task has ended meanwhile.
    fn is_over(&mut self, mailbox: &Mailbox) -> Result<bool> {
        let Some(running) = &mut self.running else {
            return Ok(true);
        };
        let task = mailbox.store.read(|tx| tx.get(&self.task.id))?;
        if !task.is_open_task() {
            self.running = None;
            return Ok(true);
        }
        match running.tree.status() {
            Ok(None) => return Ok(false),
            Ok(Some(status)) if status.success() => {}
            Ok(Some(status)) => return Err(failure(&task, format!("failed ({status})"))),
            Err(cause) => return Err(failure(&task, format!("was lost track of ({cause})"))),
        }
        let began_on = self.running.take().and_then(|ended| ended.clean_commit);
        let work = own_work(self.request.cwd.as_deref());
        let is_head = |commit: &String| matches!(&work, Some(Ok(work)) if work.commit == *commit);
        let checked = Some(PassedCheck {
            command: task.check().unwrap_or_default().into(),
            commit: began_on.filter(is_head),
        });
        self.proof = Proof { work, checked };
        Ok(true)
    }

    /// Keeps the agent from being reported as quiet, and its lease on the task from running out.
    fn show_progress(&self, mailbox: &Mailbox) -> Result<()> {
        let is_lease_short = |tx: &Tx| -> Result<bool> {
            let copy = tx.copies().get(self.task.seq, &self.agent)?;
            Ok(copy.state.is_leased() && copy.due < Some(tx.now_ms() + LEASE_MS / 2))
        };
        let is_due = mailbox.store.read(|tx| {
            let progress = tx.agents().get(&self.agent)?.progress;
            Ok(progress < Some(tx.now_ms() - PROGRESS_EVERY_MS) || is_lease_short(tx)?)
        })?;
        let renew = |tx: &Tx| {
            if is_lease_short(tx)? {
                let extension = CopyEvent::Extend { lease_ms: LEASE_MS };
                tx.act_as(&self.agent)?.apply(&self.task, extension)?;
            }
            tx.agents().note_progress(&self.agent)
        };
        match is_due {
            true => mailbox.write_and_ring(renew, |_| ()),
            false => Ok(()),
        }
    }
}

impl WaitCondition for CheckedFinish {
    type Found = Finished;

    fn is_watch(&self) -> bool {
        false
    }

    fn agent(&self) -> &Address {
        &self.agent
    }

    /// A busy mailbox makes the wait try again, so a check that has passed is not run twice.
    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Finished>> {
        if !self.is_over(mailbox)? {
            // Whatever is wrong with the mailbox shows when the check has ended.
            let _ = self.show_progress(mailbox);
            return Ok(Check::Nothing(mailbox.now().checked_add(POLL).ok()));
        }
        let (agent, id) = (&self.agent, &self.task.id);
        let reply = mailbox.outcome_reply(agent, id, &mut self.request)?;
        mailbox
            .record_outcome(agent, id, &self.request, reply, &self.proof)
            .map(Check::Found)
    }
}
