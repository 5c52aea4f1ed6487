//! How to run this copy of the program, when plain `agent-mail` would not.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::mail::text::shell_word;

/// The npm launcher sets this to its own path.
const SHIM_VARIABLE: &str = "AGENT_MAIL_SHIM";

/// What `agent-mail` runs in the caller's shell.
pub fn on_path() -> Option<PathBuf> {
    find_program("agent-mail")
}

/// The folders that npm adds to PATH for one command do not count.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let endings: &[&str] = if cfg!(windows) { &[".exe", ".cmd"] } else { &[""] };
    let by_npm = env::var_os("npm_execpath").is_some();
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| !(by_npm && folder.ends_with("node_modules/.bin")));
    folders
        .flat_map(|folder| endings.iter().map(move |ending| folder.join(format!("{name}{ending}"))))
        .find(|file| file.is_file())
}

/// A shell word that runs this executable, unless `agent-mail` does so already.
pub fn unless_on_path() -> Option<String> {
    let real = |path: &Path| dunce::canonicalize(path).ok();
    let this = real(&env::current_exe().ok()?)?;
    let shim = env::var_os(SHIM_VARIABLE).and_then(|shim| real(shim.as_ref()));
    // pnpm, and npm on Windows, install a small script that runs the launcher.
    let wraps_shim = |found: &Path| {
        let is_small = found.metadata().is_ok_and(|file| file.len() < 8192);
        is_small
            && std::fs::read_to_string(found)
                .is_ok_and(|text| text.replace('\\', "/").contains("/npm/cli.js"))
    };
    let is_this = on_path()
        .and_then(|found| real(&found))
        .is_some_and(|found| found == this || shim.is_some_and(|shim| found == shim || wraps_shim(&found)));
    (!is_this).then(|| path_word(&this))
}

/// A path as a shell word. Forward slashes need no quoting, and every Windows shell takes them.
pub fn path_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    shell_word(&if cfg!(windows) { text.replace('\\', "/") } else { text.into() }).into()
}
