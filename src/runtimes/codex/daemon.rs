//! Talking to the daemon that runs the threads of all of a user's Codex windows.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::{
    mail::error::{Error, Result},
    mailbox::team::waiter::UnattendedMail,
    platform::paths::real_path,
    process::{
        invocation::find_program, signals::LAUNCHER_VARIABLE, unopened_mailbox_refusing_link,
        waiting::Waiting,
    },
    runtimes::{hook, primer::notice, server::Caller},
};

/// While mail stays unread with no window to wake, the daemon is asked again at intervals that double up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

fn codex(arguments: &[&str]) -> Command {
    let mut codex = Command::new(find_program("codex").unwrap_or("codex".into()));
    codex.args(arguments).env_remove(LAUNCHER_VARIABLE);
    codex
}

/// Success means only that the message is queued. A thread that is not loaded starts no turn for it.
pub fn queue(thread: &str, text: &str) -> Result<()> {
    match codex(&["queue", "--thread", thread, "--message", text])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status()
    {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::Output(format!(
            "`codex queue` ended with {status}, so the conversation was not woken."
        ))),
        Err(error) => Err(Error::Output(format!(
            "Cannot run `codex queue`: {error}. Put codex on PATH."
        ))),
    }
}

/// When the address that a new conversation here would get has mail and no conversation, starts the first
/// turn of a new or resumed window that is open on the caller's folder. From then on that window has hooks and a waiter.
pub fn wake_unprompted_windows(caller: &Caller, is_ending: &dyn Fn() -> bool) -> Result<()> {
    let mailbox = unopened_mailbox_refusing_link()?;
    let mut woken = Vec::new();
    let mut pause = Duration::ZERO;
    let mut agent = caller.next_address(&mailbox)?;
    let mut waiting = Waiting::with_nudges(
        &mailbox,
        UnattendedMail(agent.clone()),
        mpsc::sync_channel(1),
    );
    waiting.is_abandoned = Box::new(is_ending);
    while !is_ending() {
        // The address changes as other conversations in this folder come and go.
        let current = caller.next_address(&mailbox)?;
        if current != agent {
            agent = current;
            waiting.change_condition(UnattendedMail(agent.clone()));
        }
        let Some(unread) = waiting.next(Duration::from_secs(2))? else {
            pause = Duration::ZERO;
            continue;
        };
        let threads = idle_threads(&real_path(&caller.folder)).unwrap_or_default();
        let has_other_address = |id: &String| {
            mailbox
                .conversation(id)
                .is_ok_and(|stored| stored.is_some_and(|stored| stored.agent != *agent))
        };
        if let Some(thread) = threads
            .into_iter()
            .filter(|id| !woken.contains(id) && !has_other_address(id))
            .max()
        {
            queue(&thread, &notice(&hook::command(&mailbox), &agent, unread))?;
            woken.push(thread);
            // Its start hook has yet to run, and until then a second window would be woken for the same mail.
            pause = Duration::from_secs(2);
        }
        pause = (pause * 2).clamp(Duration::from_millis(500), LONGEST_PAUSE);
        thread::park_timeout(pause);
    }
    Ok(())
}

/// The ids, which sort by age, of the open threads in `folder` that are between turns.
fn idle_threads(folder: &Path) -> Option<Vec<String>> {
    let mut proxy = codex(&["app-server", "proxy"]);
    let proxy = Proxy(
        proxy
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?,
    );
    let daemon = &mut tungstenite::client("ws://localhost/", proxy).ok()?.0;
    let client = json!({ "name": "agent-mail", "version": env!("CARGO_PKG_VERSION") });
    request(daemon, "initialize", json!({ "clientInfo": client }))?;
    let loaded: Vec<String> =
        serde_json::from_value(request(daemon, "thread/loaded/list", json!({}))?["data"].take())
            .ok()?;
    let is_idle = |id: &String| {
        let Some(answer) = request(daemon, "thread/read", json!({ "threadId": id })) else {
            return false;
        };
        let thread = &answer["thread"];
        thread["cwd"]
            .as_str()
            .is_some_and(|cwd| real_path(cwd.as_ref()) == folder)
            && thread["status"]["type"] == "idle"
            && thread["threadSource"] == "user"
            && thread["ephemeral"] == false
    };
    Some(loaded.into_iter().filter(is_idle).collect())
}

/// One call of Codex's app-server protocol. None if it fails.
fn request(daemon: &mut WebSocket<Proxy>, method: &str, params: Value) -> Option<Value> {
    daemon
        .send(Message::text(
            json!({ "id": method, "method": method, "params": params }).to_string(),
        ))
        .ok()?;
    loop {
        let mut message: Value =
            serde_json::from_slice(&daemon.read().ok()?.into_data()).unwrap_or_default();
        if message["id"] == method {
            return message.get_mut("result").map(Value::take);
        }
    }
}

/// `codex app-server proxy`, whose stdin and stdout are a connection to the daemon.
struct Proxy(Child);

impl Read for Proxy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .stdout
            .as_mut()
            .map_or(Ok(0), |output| output.read(buffer))
    }
}

impl Write for Proxy {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .stdin
            .as_mut()
            .map_or(Ok(0), |input| input.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Proxy {
    /// Waiting closes its input, at which it ends.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
