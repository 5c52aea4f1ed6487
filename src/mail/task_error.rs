//! Each way in which a request about a task can be wrong, and how to say so.

use super::{
    bad_input::BadInput,
    check::MAX_CHECK,
    error::Error,
    plan::MAX_PREREQUISITES,
    shell::posix_word,
    task::{POSTMASTER, TaskState},
    terms::{Call, Terms},
    text::{clip, quotation},
    time::has_ambiguous_unit,
};

#[derive(Debug)]
pub enum TaskError {
    Priority {
        given: String,
    },
    Due {
        given: String,
    },
    /// `option` means nothing without the option that it `needs`.
    Needs {
        option: &'static str,
        needs: &'static str,
    },
    /// `option` cannot be used with a broadcast.
    ForEveryone {
        option: &'static str,
    },
    /// None of the agents can take the message. Each comes with its state.
    NobodyFree {
        agents: Vec<(String, &'static str)>,
        more: usize,
    },
    CheckEmpty,
    CheckTooLong {
        length: usize,
    },
    CheckUnclosed {
        check: String,
    },
    CheckNeedsShell {
        check: String,
        syntax: String,
    },
    /// The task would be done without its check. Only `command` runs that.
    Unchecked {
        command: String,
    },
    /// `finish` was given other words than those of the task's check.
    NotTheCheck {
        has_check: bool,
        command: String,
    },
    CheckFailed {
        check: String,
        how: String,
        agent: String,
        id: String,
    },
    FailWithoutBody,
    /// `name` is the reason of a cancellation, or the note of a reassignment.
    RemarkTooLong {
        name: &'static str,
        length: usize,
        limit: usize,
    },
    /// `instead` does for an ordinary message what was asked.
    NotATask {
        id: String,
        instead: Box<Call>,
    },
    /// An open task cannot be archived or deleted.
    StillOpen {
        agent: String,
        id: String,
    },
    Cancelled {
        id: String,
        by: String,
    },
    /// A task that has an outcome cannot be cancelled.
    Settled {
        id: String,
        state: TaskState,
    },
    CancelBroadcast {
        id: String,
    },
    /// The reply `id` is how the sender of `task` hears of its outcome.
    CancelOutcome {
        id: String,
        task: String,
    },
    /// A task cannot be given to the postmaster, because nobody would ever finish it.
    ForPostmaster,
    FyiTask,
    /// A token no longer holds a task that is still open.
    DeliveryEnded {
        id: String,
        instead: Box<Call>,
    },
    TooManyPrerequisites {
        count: usize,
    },
    AfterNoTask {
        id: String,
    },
    /// A waiting task with `any` could go to either, and only the project of one is relayed.
    AnyAcrossRelay {
        agents: [String; 2],
    },
    /// Its recipient does not have the task, so that cannot be finished, answered or marked.
    Unreleased {
        id: String,
    },
    ReassignToMany,
    AlreadyReassigned {
        id: String,
        to: String,
        successor: String,
    },
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Self {
        BadInput::Task(error).into()
    }
}

/// The call that finishes a task.
pub fn finish_call(agent: &str, id: &str) -> Call {
    Call::by(agent, "finish").argument("id", id)
}

impl TaskError {
    pub fn text(&self, terms: &dyn Terms) -> String {
        let option = |name: &str| terms.option(name);
        match self {
            Self::Priority { given } => {
                format!(
                    "Invalid {}: '{}'. Use urgent, normal or fyi.",
                    option("priority"),
                    clip(given)
                )
            }
            Self::Due { given } => {
                let fix = if given.contains('[') {
                    "Name a zone that this machine knows, and leave out the offset: 2026-03-01T09:00[Europe/Paris]."
                } else if has_ambiguous_unit(given) {
                    "M could be either of two units. Write m for minutes, or mo for months."
                } else {
                    "Give a span (30m, 1h30m, 3 days), a date (2026-03-01) or an instant (2026-03-01T09:00Z)."
                };
                format!("Invalid {}: '{}'. {fix}", option("due"), clip(given))
            }
            Self::Needs {
                option: name,
                needs,
            } => {
                format!(
                    "{} works only with {}. Add that, or leave it out.",
                    option(name),
                    option(needs)
                )
            }
            Self::ForEveryone { option: name } => format!(
                "Cannot use {} with '*'. Name an agent, several with commas, or project:*.",
                option(name)
            ),
            Self::NobodyFree { agents, more } => {
                let mut states: Vec<_> = agents
                    .iter()
                    .map(|(agent, state)| format!("{agent} is {state}"))
                    .collect();
                states.extend((*more > 0).then(|| format!("and {more} more")));
                format!(
                    "Nobody is free, so nothing was sent: {}. Start a worker with {}, or name an agent without {} to \
                     leave the message waiting for it.",
                    states.join(", "),
                    terms.operation("spawn"),
                    option("any")
                )
            }
            Self::CheckEmpty => format!(
                "{} names no program. Give a command, such as 'npm test', or leave it out.",
                option("check")
            ),
            Self::CheckTooLong { length } => format!(
                "{} is {length} characters; the limit is {MAX_CHECK}. Put the command in a script, and name that.",
                option("check")
            ),
            Self::CheckUnclosed { check } => format!(
                "Invalid {}: {} ends inside quotes or after a backslash. Close the quote, or double the backslash.",
                option("check"),
                quotation(check)
            ),
            Self::CheckNeedsShell { check, syntax } => format!(
                "A check runs with no shell, and {} needs one. Quote it if it is plain text. Otherwise name a script, or \
                 make {} this: sh -c {}",
                quotation(syntax),
                option("check"),
                posix_word(check)
            ),
            Self::Unchecked { command } => format!(
                "The task is done only when its check passes, so nothing was changed. Run in your shell: {command}"
            ),
            Self::NotTheCheck { has_check, command } => format!(
                "{}, so nothing was run or changed. Run: {command}",
                if *has_check {
                    "That is not the task's check"
                } else {
                    "The task has no check"
                }
            ),
            Self::CheckFailed {
                check,
                how,
                agent,
                id,
            } => format!(
                "The check {} {how}, so the task is still open. Fix the cause and finish again, or give up with: {}",
                quotation(&clip(check)),
                terms.call(
                    &finish_call(agent, id)
                        .option("fail", true)
                        .option("body", "WHY")
                )
            ),
            Self::FailWithoutBody => {
                format!(
                    "{} needs {}: say why, so that the sender can act.",
                    option("fail"),
                    option("body")
                )
            }
            Self::RemarkTooLong {
                name,
                length,
                limit,
            } => {
                format!(
                    "The {} is {length} characters; the limit is {limit}. Give it in a sentence or two.",
                    name.to_lowercase()
                )
            }
            Self::NotATask { id, instead } => format!(
                "{id} is an ordinary message, not a task; nothing was changed. Instead: {}",
                terms.call(instead)
            ),
            Self::StillOpen { agent, id } => format!(
                "{id} is an open task, and its sender waits for the outcome; nothing was changed. Finish it first, or \
                 give it up with: {}",
                terms.call(
                    &finish_call(agent, id)
                        .option("fail", true)
                        .option("body", "WHY")
                )
            ),
            Self::Cancelled { id, by } => {
                format!(
                    "Task {id} was cancelled by {by}, so nothing was sent. Stop work on it; it needs no answer."
                )
            }
            Self::Settled { id, state } => format!(
                "Task {id} {}, so it was not cancelled. Its outcome is in your mail: use {}.",
                if *state == TaskState::Done {
                    "is already done"
                } else {
                    "has already failed"
                },
                terms.operation("read")
            ),
            Self::CancelBroadcast { id } => {
                format!("{id} went to everyone, and cannot be cancelled. Send a correction to '*'.")
            }
            Self::CancelOutcome { id, task } => {
                format!(
                    "{id} gives the outcome of task {task}, and cannot be cancelled. To correct it, reply to that task."
                )
            }
            Self::ForPostmaster => format!(
                "Nobody reads mail to {POSTMASTER}, so it takes no task. Name an agent with {}.",
                option("to")
            ),
            Self::FyiTask => format!(
                "A task must be seen, and an fyi wakes nobody. Leave out {}, or make {} normal or urgent.",
                option("task"),
                option("priority")
            ),
            Self::DeliveryEnded { id, instead } => format!(
                "An acknowledgement has ended the delivery of {id}, but the task is still open. Finish it with: {}",
                terms.call(instead)
            ),
            Self::TooManyPrerequisites { count } => format!(
                "{} names {count} tasks; the limit is {MAX_PREREQUISITES}. Leave out those that the others wait for, \
                 or wait for tasks that each wait for some.",
                option("after")
            ),
            Self::AfterNoTask { id } => format!(
                "{} takes tasks, and {id} is not one; nothing was sent. {} lists the ids of tasks.",
                option("after"),
                terms.call(&Call::new("tasks").option("all", true))
            ),
            Self::AnyAcrossRelay {
                agents: [one, other],
            } => format!(
                "A waiting task cannot leave the choice between {one} and {other} open, since only the project of one \
                 is relayed. Name agents of one project in {}.",
                option("to")
            ),
            Self::Unreleased { id } => format!(
                "Task {id} has not been delivered, so nothing was changed. A waiting task reaches its recipient once \
                 the tasks before it are done. To change it, its sender cancels it and gives a new one."
            ),
            Self::ReassignToMany => {
                format!(
                    "A task goes to one agent. Name one, or give a list or project:* with {} to pick whoever is free.",
                    option("any")
                )
            }
            Self::AlreadyReassigned { id, to, successor } => {
                format!(
                    "Task {id} has already been reassigned to {to}; nothing was changed. To move it again, reassign {successor}."
                )
            }
        }
    }
}
