//! Ending a worker, and removing it.

use super::{
    caller::Caller,
    error::WorkerError,
    record::{Records, Worker},
    removal::{self, check_nothing_lost, work_in},
};
use crate::{
    mail::{address::Address, error::Result},
    mailbox::{
        Mailbox,
        workers::{StopRequest, Stopped},
    },
    runtimes::setup::Setup,
};

pub fn stop(
    mailbox: &Mailbox,
    agent: &Address,
    request: &StopRequest,
    caller: &Caller,
) -> Result<Stopped> {
    caller.check("stop")?;
    let records = Records::of(&Setup::new(false)?);
    // This comes first so that a mistaken call makes no folder.
    records.get(agent)?;
    let _lock = records.lock()?;
    let worker = records.get(agent)?;
    worker.check_mailbox(mailbox)?;
    check_is_own(&worker, caller)?;
    if request.remove && records.is_live(agent) {
        let work = work_in(&worker.worktree)?;
        check_nothing_lost(&worker, work.as_ref(), "Nothing was stopped or removed.")?;
    }
    worker.end_processes(Vec::new())?;
    if records.is_live(agent) {
        return Err(WorkerError::WillNotEnd(worker.agent).into());
    }
    let work = work_in(&worker.worktree);
    let work = if request.remove {
        let work = work?;
        check_nothing_lost(
            &worker,
            work.as_ref(),
            "It has ended, and nothing was removed.",
        )?;
        removal::remove(&worker.worktree)?;
        records.remove(&worker)?;
        work
    } else {
        work.ok().flatten()
    };
    // Whoever next looks finds the worker gone in any case.
    if worker.mailbox.exists() {
        let _ = mailbox.note_worker_ended(agent, request.remove);
    }
    Ok(Stopped {
        agent: worker.agent,
        work,
        removed: request.remove,
    })
}

fn check_is_own(worker: &Worker, caller: &Caller) -> Result<()> {
    let Some(caller) = caller.starter() else {
        return Ok(());
    };
    let starter = match &worker.started_by {
        Some(starter) if starter.agent == caller.agent => return Ok(()),
        Some(starter) if starter.process.is_some() && starter.process == caller.process => {
            return Ok(());
        }
        Some(starter) => starter.agent.clone(),
        None => "the person".into(),
    };
    let agent = worker.agent.clone();
    Err(WorkerError::NotOwn { agent, starter }.into())
}
