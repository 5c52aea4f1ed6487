//! The pure rules, as tables of cases.

mod agent_state;
mod check;
mod copy;
mod ranges;
mod task_progress;
mod time;
mod usage_limit;
