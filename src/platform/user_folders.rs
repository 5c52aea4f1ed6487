//! Where the user keeps configuration and data.
//!
//! These look-ups are our own, because the libraries follow other rules. `dirs` gives `~/Library` on macOS, where our files are in
//! the XDG folders. `etcetera` does not let `XDG_CONFIG_HOME` override `APPDATA` on Windows. And the runtimes' own
//! variables, such as `CODEX_HOME`, need `path_from_env` in any case.

use std::{
    env,
    path::{Path, PathBuf},
};

/// The path in `variable`, or `default` if that is unset or relative.
pub fn path_from_env(variable: &str, default: PathBuf) -> PathBuf {
    env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .unwrap_or(default)
}

/// The folder for configuration. It is relative if there is no home folder.
pub fn config() -> PathBuf {
    path_from_env("XDG_CONFIG_HOME", default_config())
}

/// Where configuration is kept if `XDG_CONFIG_HOME` is not set.
pub fn default_config() -> PathBuf {
    let home = env::home_dir().unwrap_or_default();
    if cfg!(windows) {
        path_from_env("APPDATA", home.join("AppData/Roaming"))
    } else {
        home.join(".config")
    }
}

/// The folder for data that belongs to this machine.
pub fn data(home: &Path) -> PathBuf {
    if cfg!(windows) {
        path_from_env("LOCALAPPDATA", home.join("AppData/Local"))
    } else {
        path_from_env("XDG_DATA_HOME", home.join(".local/share"))
    }
}
