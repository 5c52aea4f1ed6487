//! How to run this copy of the program, when plain `agent-mail` would not.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::mail::text::shell_word;

/// The npm launcher sets this to its own path.
const SHIM_VARIABLE: &str = "AGENT_MAIL_SHIM";

/// What `agent-mail` runs in the caller's shell. The folders that npm adds for one command do not count.
fn on_path() -> Option<PathBuf> {
    let names: &[&str] = if cfg!(windows) { &["agent-mail.exe", "agent-mail.cmd"] } else { &["agent-mail"] };
    let by_npm = env::var_os("npm_execpath").is_some();
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| !(by_npm && folder.ends_with("node_modules/.bin")));
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).find(|file| file.is_file())
}

/// A shell word that runs this executable, unless `agent-mail` does so already.
pub fn unless_on_path() -> Option<String> {
    let real = |path: &Path| dunce::canonicalize(path).ok();
    let this = real(&env::current_exe().ok()?)?;
    let shim = env::var_os(SHIM_VARIABLE).and_then(|shim| real(shim.as_ref()));
    let is_this =
        on_path().and_then(|found| real(&found)).is_some_and(|found| found == this || Some(found) == shim);
    (!is_this).then(|| shell_word(&this.to_string_lossy()).into())
}
