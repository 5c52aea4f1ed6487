//! Taking this terminal to a worker's.

use std::io::{self, IsTerminal};

use super::{
    caller::check_is_person,
    environment::needed_program,
    error::{WorkerError, cannot},
    record::Records,
};
use crate::{
    mail::{address::Address, error::Result},
    platform::tmux::Tmux,
    runtimes::setup::Setup,
};

/// Returns when the person detaches, or the worker ends.
pub fn attach(agent: &Address) -> Result<()> {
    // Whoever attaches can answer the worker's permission prompts.
    check_is_person("attach")?;
    let program = &needed_program("tmux")?;
    let records = Records::of(&Setup::new(false)?);
    let worker = records.get(agent)?;
    if !records.is_live(agent) {
        return Err(WorkerError::NotRunning(worker.agent).into());
    } else if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(WorkerError::NoTerminal.into());
    }
    let folder = &records.folder_of(agent);
    let shown = Tmux { program, folder }.attach().status();
    let shown = shown.and_then(|status| match status.success() || !records.is_live(agent) {
        true => Ok(()),
        false => Err(io::Error::other(status.to_string())),
    });
    shown.map_err(cannot("attach with", program))
}
