//! Asking git itself what only it can answer. A sandboxed agent may have written the repository's settings, so git is kept
//! from running any program that they name.

use std::{
    io::Read,
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Whether `file` is tracked in the working tree `top`, or is there and not ignored. False if git cannot say.
pub fn is_unignored(top: &Path, file: &Path) -> bool {
    let Ok(relative) = file.strip_prefix(top) else {
        return false;
    };
    let mut git = git(top);
    git.args([
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--",
    ])
    .arg(relative);
    let listed = output(git).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    listed.split('\0').any(|name| Path::new(name) == relative)
}

fn git(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "-C"])
        .arg(top)
        .arg("--work-tree=.")
        // A relative folder on PATH would otherwise lead to a `git` of the agent's.
        .current_dir(top.ancestors().last().unwrap_or(top))
        // A partial clone would otherwise fetch what it lacks, through a program that its settings choose.
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_OPTIONAL_LOCKS", "0");
    for variable in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    git
}

/// What `git` prints, unless it fails or takes too long.
fn output(mut git: Command) -> Option<Vec<u8>> {
    let mut child = git
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let stdout = child.stdout.take()?;
    let (sender, printed) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let read = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        sender.send(read.map(|_| bytes))
    });
    let printed = printed.recv_timeout(TIMEOUT);
    if printed.is_err() {
        let _ = child.kill();
    }
    child.wait().ok().filter(|status| status.success())?;
    printed.ok()?.ok()
}
