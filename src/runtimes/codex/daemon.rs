//! Talking to the daemon that runs the threads of all of a user's Codex windows.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::{
    mail::error::{Error, Result},
    process::{invocation::find_program, signals::LAUNCHER_VARIABLE},
};

/// A thread that the daemon has loaded.
pub struct Thread {
    pub id: String,
    pub cwd: PathBuf,
    pub transcript: Option<PathBuf>,
    /// It is a person's conversation, as against a subagent's or an errand of Codex's own.
    pub is_conversation: bool,
    pub is_idle: bool,
}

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

/// The loaded threads whose ids are `wanted`. None if the daemon cannot be asked.
pub fn threads(wanted: impl Fn(&String) -> bool) -> Option<Vec<Thread>> {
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
    let read = |id: String| {
        let answer = request(daemon, "thread/read", json!({ "threadId": id }))?;
        let thread = &answer["thread"];
        Some(Thread {
            id,
            cwd: thread["cwd"].as_str()?.into(),
            transcript: thread["path"].as_str().map(Into::into),
            is_conversation: thread["threadSource"] == "user" && thread["ephemeral"] == false,
            is_idle: thread["status"]["type"] == "idle",
        })
    };
    Some(loaded.into_iter().filter(wanted).filter_map(read).collect())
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
