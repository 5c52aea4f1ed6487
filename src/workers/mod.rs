//! Workers: runtimes that we start in a worktree and a terminal of their own, and keep running.
//!
//! `spawn` prepares a worker's record and starts its supervisor in tmux. The supervisor starts the runtime, and starts it
//! again after a crash or for a fallback. Agents can write the mailbox, so nothing here is decided by it but when to fall back.

mod attach;
mod caller;
mod environment;
mod error;
mod includes;
mod profiles;
mod prompt;
mod record;
mod spawn;
mod stop;
mod supervisor;
mod workplace;

pub use self::{
    attach::attach,
    caller::{Caller, cap_for, check_is_person},
    spawn::spawn,
    stop::stop,
    supervisor::supervise,
};
