//! Asking git itself what only it can answer. A sandboxed agent may have written the repository's settings, so git is kept
//! from running any program that they name.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

pub const TIMEOUT: Duration = Duration::from_secs(2);
/// Each would turn git to another repository than that of its folder.
pub const REPOSITORY_VARIABLES: [&str; 4] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
];
/// A filter that changes nothing. One that was found through `PATH` could be a file of the worktree's.
const NO_CHANGE: &str = "/bin/cat";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum GitFailure {
    #[error("git cannot be run")]
    CannotStart,
    #[error("git took over two seconds")]
    TooSlow,
    /// The status 1, with which git answers a look-up that has no result.
    #[error("git found nothing")]
    NothingFound,
    #[error("the repository has none yet")]
    NoCommit,
    #[error("no temporary folder can be written")]
    NoScratchFolder,
    #[error("git cannot read the repository")]
    Failed,
}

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
    let listed = output(git, Instant::now() + TIMEOUT).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    listed.split('\0').any(|name| Path::new(name) == relative)
}

/// The file of patterns that `core.excludesFile` names for the working tree `top`, if it is set.
pub fn excludes_file(top: &Path) -> Option<PathBuf> {
    let mut git = git(top);
    git.args(["config", "--path", "core.excludesFile"]);
    let printed = output(git, Instant::now() + TIMEOUT).ok()?;
    Some(top.join(String::from_utf8(printed).ok()?.trim_end_matches('\n')))
}

/// git, for the working tree at `top` whatever the settings say.
pub(super) fn git(top: &Path) -> Command {
    let mut git = git_in(top);
    git.arg("--work-tree=.");
    git
}

fn git_in(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "-C"])
        .arg(top)
        // A relative folder on PATH would otherwise lead to a `git` of the agent's.
        .current_dir(top.ancestors().last().unwrap_or(top))
        // A partial clone would otherwise fetch what it lacks, through a program that its settings choose.
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_OPTIONAL_LOCKS", "0");
    for variable in REPOSITORY_VARIABLES {
        git.env_remove(variable);
    }
    git
}

/// git for a job that changes the repository of `folder`. It runs no hook, and no filter but those in the user's own settings.
pub(super) fn git_for_change(folder: &Path) -> io::Result<Command> {
    let mut git = git_in(folder);
    git.args(["-c", "core.hooksPath=/dev/null"]);
    // Unlike `-c`, this takes a name that has `=` in it.
    for (at, (name, value)) in overridden_programs(folder)?.into_iter().enumerate() {
        let variable = format!("AGENT_MAIL_GIT_SETTING_{at}");
        let mut flag = OsString::from("--config-env=");
        flag.extend([name.as_os_str(), "=".as_ref(), variable.as_ref()]);
        git.arg(flag).env(variable, value);
    }
    Ok(git)
}

/// The settings of filters and hooks that the repository makes, each with the user's own value or else an empty one.
pub(super) fn overridden_programs(folder: &Path) -> io::Result<BTreeMap<OsString, String>> {
    let mut git = git_in(folder);
    git.args(["config", "-z", "--show-scope", "--list"]);
    let listed = complete(git)?;
    let fields = Vec::from_iter(listed.split(|byte| *byte == 0));
    let mut users = BTreeMap::new();
    let mut overridden = BTreeMap::new();
    for [scope, setting] in fields.as_chunks().0 {
        let mut halves = setting.splitn(2, |byte| *byte == b'\n');
        let name = halves.next().unwrap_or_default();
        let value = halves.next().unwrap_or(b"true");
        if matches!(*scope, b"system" | b"global") {
            users.insert(name, value);
        } else if name.starts_with(b"filter.") && name.ends_with(b".smudge") && value == b"cat" {
            // This is how a filter that only cleans is usually written.
            overridden.insert(os_string(name), NO_CHANGE.into());
        } else if name.starts_with(b"filter.") || name.starts_with(b"hook.") {
            let value = users.get(name).copied().unwrap_or_default();
            overridden.insert(os_string(name), String::from_utf8_lossy(value).into());
        }
    }
    Ok(overridden)
}

/// A name as git has printed it.
pub(super) fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes.into());
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// All that `git` prints, however long it takes. The error has git's own words.
pub(super) fn complete(mut git: Command) -> io::Result<Vec<u8>> {
    let done = git.output()?;
    match done.status.success() {
        true => Ok(done.stdout),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&done.stderr).trim(),
        )),
    }
}

/// The start of what `git` prints.
pub(super) fn output(git: Command, deadline: Instant) -> Result<Vec<u8>, GitFailure> {
    run(git, deadline, |stdout| {
        let mut bytes = Vec::new();
        let read = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        read.map(|_| bytes)
    })
}

/// What `read` makes of the output of `git`, which is killed at `deadline`.
pub(super) fn run<T: Send + 'static>(
    mut git: Command,
    deadline: Instant,
    read: impl FnOnce(ChildStdout) -> io::Result<T> + Send + 'static,
) -> Result<T, GitFailure> {
    let time_left = deadline.checked_duration_since(Instant::now());
    let time_left = time_left.ok_or(GitFailure::TooSlow)?;
    let mut child = git
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|_| GitFailure::CannotStart)?;
    let stdout = child.stdout.take().ok_or(GitFailure::Failed)?;
    let (sender, printed) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || sender.send(read(stdout)));
    let printed = printed.recv_timeout(time_left);
    if printed.is_err() {
        let _ = child.kill();
    }
    match (printed, child.wait().ok().and_then(|status| status.code())) {
        (Err(_), _) => Err(GitFailure::TooSlow),
        (Ok(Ok(answer)), Some(0)) => Ok(answer),
        (_, Some(1)) => Err(GitFailure::NothingFound),
        _ => Err(GitFailure::Failed),
    }
}
