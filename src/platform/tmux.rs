//! A terminal that lasts without a window: a tmux server that runs one program, and shares nothing with the user's own.
//!
//! A shared server would give every program the environment of the first. tmux also expands formats in a `-c` folder, and
//! a socket's path may have only about a hundred bytes. So each call runs in the socket's folder, and names no path.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::{Command, Stdio},
};

const SOCKET: &str = "tmux.sock";
const VARIABLE: &str = "TMUX";

pub struct Tmux<'a> {
    pub program: &'a Path,
    /// Where the server's socket is.
    pub folder: &'a Path,
}

impl Tmux<'_> {
    fn command(&self) -> Command {
        let mut tmux = Command::new(self.program);
        tmux.current_dir(self.folder)
            .args(["-u", "-f", "/dev/null", "-S", SOCKET]);
        tmux
    }

    /// Starts a server that runs `words`, with no shell and only `variables`. Neither they nor `title` may hold a user's
    /// text, since tmux gives a meaning to `#` and to a last `;`.
    pub fn start(
        &self,
        title: &str,
        words: [&OsStr; 3],
        variables: &BTreeMap<OsString, OsString>,
    ) -> io::Result<()> {
        let hint = "Ctrl-b d leaves it running (within tmux, Ctrl-b twice)";
        let mut tmux = self.command();
        tmux.env_clear().envs(variables).env_remove(VARIABLE);
        tmux.args(["new-session", "-d", "-x", "200", "-y", "50"])
            .args(["-s", "worker", "-n", title, "--"])
            .args(words);
        for option in [["status-right", hint], ["status-right-length", "60"]] {
            tmux.args([";", "set-option", "-g"]).args(option);
        }
        let started = tmux.stdin(Stdio::null()).stdout(Stdio::null()).output()?;
        match started.status.success() {
            true => Ok(()),
            false => Err(io::Error::other(
                String::from_utf8_lossy(&started.stderr).trim(),
            )),
        }
    }

    /// The command that shows the program's terminal in ours, even if that is one of another tmux.
    pub fn attach(&self) -> Command {
        let mut tmux = self.command();
        tmux.env_remove(VARIABLE).arg("attach-session");
        tmux
    }
}

/// For a process of the server whose socket is in `folder`: keeps the tmux commands of `child` on that server, and so off
/// the user's, although it runs in another folder. A server that it starts by name is not the one that the user's name finds.
pub fn keep_on_server(folder: &Path, child: &mut Command) {
    child.env("TMUX_TMPDIR", folder);
    if let Some(relative) = std::env::var_os(VARIABLE) {
        child.env(VARIABLE, folder.join(relative));
    }
}
