//! A worker's first prompt. The model takes it for the user's words, so it holds nothing that an agent wrote, not even the role.

use super::record::Worker;
use crate::runtimes::primer::WORKER_OPENING;

#[derive(Clone, Copy)]
pub enum Beginning {
    New,
    Resumed,
    /// An earlier conversation has worked here, and this one lacks its history.
    TakingOver,
}

pub fn first_prompt(worker: &Worker, beginning: Beginning) -> String {
    let situation = match beginning {
        Beginning::New => "",
        Beginning::Resumed => {
            "Your process had ended, and this resumes it. Your last command may not have finished: check git status, and carry on with your open tasks. "
        }
        Beginning::TakingOver => {
            "You take over from another conversation that had this address and worktree, and whose history you lack. See with git status and git log what it has done, keep that, and carry on with its open tasks. "
        }
    };
    let role = match beginning {
        Beginning::New | Beginning::TakingOver if worker.has_role => "mail_who shows your role. ",
        _ => "",
    };
    format!(
        "{WORKER_OPENING}{}, started to do the tasks that teammates mail you, in this worktree and on its branch {}. \
         Begin with mail_read, with unacked. {situation}{role}Commit each task before mail_finish. Nobody watches this terminal, \
         so ask by mail. If a result lists calls under next, make them. When nothing is left to do, end your turn.",
        worker.agent, worker.worktree.branch
    )
}
