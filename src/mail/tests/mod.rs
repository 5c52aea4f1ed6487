//! The pure rules, as tables of cases.

mod agent_state;
mod copy;
mod task_progress;
mod time;
