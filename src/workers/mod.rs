//! Workers: runtimes that we start in a worktree and a terminal of their own, and keep running.
//!
//! `spawn` prepares a worker's record and starts its supervisor in tmux. The supervisor starts the runtime, and starts it
//! again after a crash or for a fallback. Agents can write the mailbox, so all that we take from it is the id of the conversation
//! to resume, and when to go over to the fallback that the person has named.

mod attach;
mod caller;
mod environment;
mod error;
mod includes;
mod profiles;
mod prompt;
mod record;
mod removal;
mod resumes;
mod spawn;
mod stop;
mod supervisor;
mod workplace;

pub use self::{
    attach::attach,
    caller::{Caller, cap_for, check_is_person},
    profiles::audit,
    spawn::spawn,
    stop::stop,
    supervisor::supervise,
};
