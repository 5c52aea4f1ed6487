//! What mail is: addresses, drafts, messages and errors. No SQL here.

pub mod address;
pub mod attach_error;
pub mod attachment;
pub mod bad_input;
pub mod change;
pub mod conversation;
pub mod cursor;
pub mod draft;
pub mod error;
pub mod json;
pub mod message;
pub mod record;
pub mod refs;
pub mod shell;

pub mod task;
pub mod task_error;
pub mod terms;
pub mod text;
pub mod time;
pub mod token;
pub mod words;
