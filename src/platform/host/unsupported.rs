//! On other systems no process is looked at, so every runtime is unknown.

use super::{PidScope, Process};

pub fn scope() -> Option<PidScope> {
    None
}

pub fn process(_: i32) -> Option<Process> {
    None
}

pub fn was_given_pid(_: i32, _: i32) -> bool {
    false
}

pub fn arguments(_: i32) -> Option<Vec<u8>> {
    None
}

pub fn environment(_: i32) -> Option<Vec<u8>> {
    None
}

pub fn working_folder(_: i32) -> Option<std::path::PathBuf> {
    None
}

pub fn open_file(_: i32, _: i32) -> Option<std::path::PathBuf> {
    None
}

pub fn pids() -> Vec<i32> {
    Vec::new()
}
