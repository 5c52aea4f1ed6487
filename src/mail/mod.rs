//! What mail is: types, errors and pure rules. Nothing here reads a file, a variable or the clock.

pub mod address;
pub mod agent_state;
pub mod attach_error;
pub mod attachment;
pub mod bad_input;
pub mod change;
pub mod clock;
pub mod conversation;
pub mod copy;
pub mod cursor;
pub mod draft;
pub mod duty;
pub mod error;
pub mod event;
pub mod file_change;
pub mod json;
pub mod message;
pub mod notice_id;
pub mod page;
pub mod path_fault;
pub mod ranges;
pub mod record;
pub mod refs;
pub mod shell;
pub mod stall;
pub mod task;
pub mod task_error;
pub mod task_progress;
pub mod terms;
#[cfg(test)]
mod tests;
pub mod text;
pub mod time;
pub mod token;
pub mod unrelayed;
pub mod words;
pub mod work;
