//! The stdio transport. rmcp's own leaves unreadable requests unanswered, has no batches, and cannot do
//! something once a result has been written.

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use rmcp::{
    ErrorData, RoleServer,
    model::{
        CancelledNotification, ClientJsonRpcMessage, ClientNotification, ClientRequest, GetMeta,
        JsonRpcMessage, ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerResult,
    },
    transport::Transport,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, Stdout},
    sync::mpsc,
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use super::input::{self, Entry, Line};

/// The only revision of MCP that has batches. It requires a server to accept them.
const BATCHING: ProtocolVersion = ProtocolVersion::V_2025_03_26;

/// No more input is read while this much of it awaits an answer, since parsing makes it up to 60 times larger.
const MAX_UNANSWERED_BYTES: usize = 4 << 20;
const LEAST_BYTES_PER_REQUEST: usize = 1 << 10;

pub type AfterWrite = Box<dyn FnOnce() + Send>;

/// What is to follow the result of each request. If the result is never written, it never runs.
#[derive(Default)]
pub struct AfterWrites {
    waiting: Mutex<HashMap<RequestId, AfterWrite>>,
    running: tokio::sync::Mutex<()>,
}

impl AfterWrites {
    pub fn add(&self, id: RequestId, after_write: AfterWrite) {
        self.waiting
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id, after_write);
    }

    fn take(&self, id: &RequestId) -> Option<AfterWrite> {
        self.waiting
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(id)
    }

    /// Returns once every `AfterWrite` has run for the results that the client has seen, so that an
    /// `ack` straight after a read finds the mail read.
    pub async fn settled(&self) {
        drop(self.running.lock().await);
    }
}

/// The answer that one request is owed.
struct Slot {
    /// The id under which rmcp knows the request. A client's own ids may repeat, and rmcp would then
    /// drop an answer.
    ticket: RequestId,
    /// The client's id, as JSON text.
    id: Option<String>,
    answer: Option<String>,
}

/// The answers to one line of input, which are written together once they are all there.
struct Reply {
    is_batch: bool,
    line_bytes: usize,
    slots: Vec<Slot>,
}

impl Reply {
    fn is_whole(&self) -> bool {
        self.slots.iter().all(|slot| slot.answer.is_some())
    }
}

pub struct Stdio {
    lines: mpsc::Receiver<Line>,
    /// The messages of the last line that rmcp has yet to take.
    admitted: VecDeque<ClientJsonRpcMessage>,
    replies: Vec<Reply>,
    last_ticket: i64,
    /// The revision that `initialize` agreed on.
    revision: Option<ProtocolVersion>,
    stdout: Arc<tokio::sync::Mutex<Stdout>>,
    /// The writing of replies that needed nothing more from rmcp. It is a task because rmcp may drop a
    /// `receive` at any moment, which must not leave half a line.
    writing: Option<JoinHandle<io::Result<()>>>,
    after_writes: Arc<AfterWrites>,
    ending: CancellationToken,
}

impl Stdio {
    pub fn new(after_writes: Arc<AfterWrites>, ending: CancellationToken) -> Self {
        let (sender, lines) = mpsc::channel(1);
        thread::spawn(move || {
            let mut stdin = io::stdin().lock();
            while let Ok(Some(line)) = input::read_line(&mut stdin)
                && sender.blocking_send(line).is_ok()
            {}
        });
        Self {
            lines,
            admitted: VecDeque::new(),
            replies: Vec::new(),
            last_ticket: 0,
            revision: None,
            stdout: Arc::new(tokio::io::stdout().into()),
            writing: None,
            after_writes,
            ending,
        }
    }

    async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(writing) = &mut self.writing {
                let written = writing.await;
                self.writing = None;
                written.ok()?.ok()?;
            }
            if let Some(message) = self.admitted.pop_front() {
                return Some(message);
            }
            let bytes = |reply: &Reply| {
                reply
                    .line_bytes
                    .max(reply.slots.len() * LEAST_BYTES_PER_REQUEST)
            };
            if self.replies.iter().map(bytes).sum::<usize>() > MAX_UNANSWERED_BYTES {
                // rmcp drops this future to send an answer, and then asks again.
                std::future::pending::<()>().await;
            }
            let line = self.lines.recv().await?;
            self.admit(line);
            if self.replies.iter().any(Reply::is_whole) {
                self.writing = Some(tokio::spawn(self.write_whole_replies()));
            }
        }
    }

    fn admit(&mut self, mut line: Line) {
        if line.is_batch && self.revision != Some(BATCHING) {
            let ids = line.entries.into_iter().filter_map(|entry| match entry {
                Entry::Request { id, .. } => Some(id),
                Entry::Refused { id, .. } => id,
                Entry::Notification(_) => None,
            });
            let message = format!(
                "A batch needs a session initialized with MCP {BATCHING}. Send each message on its own line."
            );
            line = Line::refused(false, ids, &ErrorData::invalid_request(message, None));
        }
        let mut slots = Vec::new();
        let mut cancellations = Vec::new();
        for entry in line.entries {
            self.last_ticket += 1;
            let ticket = RequestId::Number(self.last_ticket);
            let (id, refusal) = match entry {
                Entry::Refused { id, error } => (id, Some(error)),
                Entry::Request { id, request } => {
                    let refusal = self.refusal(&request, line.is_batch);
                    if refusal.is_none() {
                        self.admitted
                            .push_back(JsonRpcMessage::request(*request, ticket.clone()));
                    }
                    (Some(id), refusal)
                }
                Entry::Notification(sent) => {
                    match *sent {
                        ClientNotification::CancelledNotification(sent) => cancellations.push(sent),
                        other => self.admitted.push_back(JsonRpcMessage::notification(other)),
                    }
                    continue;
                }
            };
            let answer = refusal.map(|error| self.render(id.as_deref(), "error", &json!(error)));
            slots.push(Slot { ticket, id, answer });
        }
        self.replies.push(Reply {
            is_batch: line.is_batch,
            line_bytes: line.bytes,
            slots,
        });
        cancellations.into_iter().for_each(|sent| self.cancel(sent));
    }

    /// Why a well-formed request is out of place.
    fn refusal(&self, request: &ClientRequest, is_batch: bool) -> Option<ErrorData> {
        match request {
            ClientRequest::InitializeRequest(_) => is_batch.then(|| {
                ErrorData::invalid_request(
                    "initialize cannot be in a batch. Send it on its own line.",
                    None,
                )
            }),
            ClientRequest::PingRequest(_) => None,
            _ => (self.revision.is_none() && request.get_meta().protocol_version().is_none()).then(
                || {
                    let message = "The request has no protocol version. Send initialize first, or give one in _meta.";
                    ErrorData::invalid_params(message, None)
                },
            ),
        }
    }

    /// A cancelled request is owed nothing, even if its result is only waiting for the rest of a batch.
    fn cancel(&mut self, mut sent: CancelledNotification) {
        let Some(meant) = sent.params.request_id.take() else {
            return;
        };
        let is_meant = |slot: &mut Slot| {
            slot.id
                .as_ref()
                .and_then(|id| serde_json::from_str::<RequestId>(id).ok())
                .as_ref()
                == Some(&meant)
        };
        let found = self
            .replies
            .iter_mut()
            .find_map(|reply| reply.slots.extract_if(.., is_meant).next());
        if let Some(Slot { ticket, .. }) = found {
            self.after_writes.take(&ticket);
            sent.params.request_id = Some(ticket);
            self.admitted
                .push_back(JsonRpcMessage::notification(sent.into()));
        }
    }

    fn render(&self, id: Option<&str>, key: &str, outcome: &Value) -> String {
        // JSON-RPC gives null for an id that could not be read; MCP has left it out since 2025-11-25.
        let wants_null = self
            .revision
            .as_ref()
            .is_some_and(|revision| *revision < ProtocolVersion::V_2025_11_25);
        let id = id
            .or(wants_null.then_some("null"))
            .map(|id| format!(r#""id":{id},"#))
            .unwrap_or_default();
        format!(r#"{{"jsonrpc":"2.0",{id}"{key}":{outcome}}}"#)
    }

    fn fill(&mut self, ticket: &RequestId, key: &str, outcome: &Value) {
        let position = |reply: &Reply| reply.slots.iter().position(|slot| slot.ticket == *ticket);
        let place = self
            .replies
            .iter()
            .enumerate()
            .find_map(|(at, reply)| Some((at, position(reply)?)));
        match place {
            Some((reply, slot)) => {
                let answer =
                    self.render(self.replies[reply].slots[slot].id.as_deref(), key, outcome);
                self.replies[reply].slots[slot].answer = Some(answer);
            }
            // The request was cancelled.
            None => drop(self.after_writes.take(ticket)),
        }
    }

    /// Writes the replies that have all their answers, and then runs the `AfterWrite` of each.
    fn write_whole_replies(&mut self) -> impl Future<Output = io::Result<()>> + Send + use<> {
        let mut text = String::new();
        let mut due = Vec::new();
        for Reply {
            is_batch, slots, ..
        } in self.replies.extract_if(.., |reply| reply.is_whole())
        {
            due.extend(
                slots
                    .iter()
                    .filter_map(|slot| self.after_writes.take(&slot.ticket)),
            );
            let answers: Vec<_> = slots.into_iter().filter_map(|slot| slot.answer).collect();
            if is_batch && !answers.is_empty() {
                text += &format!("[{}]\n", answers.join(","));
            } else {
                text.extend(answers.into_iter().map(|answer| answer + "\n"));
            }
        }
        let stdout = self.stdout.clone();
        let after_writes = self.after_writes.clone();
        async move {
            if text.is_empty() {
                return Ok(());
            }
            let write = async {
                let mut stdout = stdout.lock().await;
                stdout.write_all(text.as_bytes()).await?;
                stdout.flush().await
            };
            if due.is_empty() {
                return write.await;
            }
            let _running = after_writes.running.lock().await;
            write.await?;
            Ok(tokio::task::spawn_blocking(|| {
                due.into_iter().for_each(|after_write| after_write())
            })
            .await?)
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match message {
            JsonRpcMessage::Response(response) => {
                if let ServerResult::InitializeResult(agreed) = &response.result {
                    self.revision = Some(agreed.protocol_version.clone());
                }
                self.fill(&response.id, "result", &json!(response.result));
            }
            JsonRpcMessage::Error(failure) => {
                failure
                    .id
                    .iter()
                    .for_each(|ticket| self.fill(ticket, "error", &json!(failure.error)));
            }
            own @ (JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_)) => {
                let slot = Slot {
                    ticket: RequestId::Number(0),
                    id: None,
                    answer: Some(json!(own).to_string()),
                };
                self.replies.push(Reply {
                    is_batch: false,
                    line_bytes: 0,
                    slots: vec![slot],
                });
            }
        }
        self.write_whole_replies()
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let ending = self.ending.clone();
        let message = ending
            .run_until_cancelled(self.next_message())
            .await
            .flatten();
        if message.is_none() {
            ending.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
