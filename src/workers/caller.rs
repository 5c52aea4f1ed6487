//! Who asks for a worker. This goes by the caller's processes, which an agent cannot rewrite as it can the mailbox.

use std::env;

use super::{
    error::WorkerError,
    record::{MARK_VARIABLE, Starter},
};
use crate::{
    mail::{address::Address, error::Result},
    platform::host,
    runtimes::{ALL, Runtime, identity::enclosing_process, setup::worker_cap},
};

pub enum Caller<'a> {
    Person,
    /// A conversation that has called `mail_spawn`.
    Agent {
        address: &'a Address,
        runtime: &'static dyn Runtime,
    },
}

impl Caller<'_> {
    /// Refuses a caller that may not run `command` at all.
    pub(super) fn check(&self, command: &'static str) -> Result<()> {
        match self {
            Self::Person => check_is_person(command),
            Self::Agent { .. } if is_in_worker() => Err(WorkerError::CallerIsWorker.into()),
            Self::Agent { runtime, .. } if worker_cap(*runtime) == 0 => {
                Err(WorkerError::NotAllowed(runtime.name()).into())
            }
            Self::Agent { .. } => Ok(()),
        }
    }

    pub(super) fn starter(&self) -> Option<Starter> {
        let Self::Agent { address, runtime } = self else {
            return None;
        };
        Some(Starter {
            agent: address.to_string(),
            process: enclosing_process(*runtime).filter(|_| runtime.has_one_conversation()),
        })
    }
}

/// A runtime may withhold the variable from its MCP servers, and a model may unset it. Their ancestors still have it.
fn is_in_worker() -> bool {
    let mut lineage = host::lineage(host::own()).into_iter();
    env::var_os(MARK_VARIABLE).is_some()
        || lineage.any(|process| host::variable(&process, MARK_VARIABLE).is_some())
}

/// The cap that applies to the conversation of `runtime` that this process serves. With 0 it may start no worker.
pub fn cap_for(runtime: &dyn Runtime) -> usize {
    match worker_cap(runtime) {
        cap if cap > 0 && !is_in_worker() => cap,
        _ => 0,
    }
}

/// Refuses `command` in a worker and in a model's shell, where it would be a way round the cap.
pub fn check_is_person(command: &'static str) -> Result<()> {
    let is_around = |runtime: &&dyn Runtime| {
        env::var_os(runtime.shell_variable()).is_some() && enclosing_process(*runtime).is_some()
    };
    if is_in_worker() {
        return Err(WorkerError::CallerIsWorker.into());
    }
    match ALL.into_iter().find(is_around).map(Runtime::name) {
        Some(runtime) => Err(WorkerError::CallerIsAgent { command, runtime }.into()),
        None => Ok(()),
    }
}
