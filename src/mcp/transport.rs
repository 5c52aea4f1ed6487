//! rmcp's stdio transport, with the one thing it lacks: doing something once a result has been written.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use rmcp::{
    RoleServer,
    model::{ClientNotification, JsonRpcMessage, RequestId},
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::io::{Stdin, Stdout};
use tokio_util::sync::CancellationToken;

const MAX_REQUEST_BYTES: usize = 16 << 20;

pub type Sequel = Box<dyn FnOnce() + Send>;

/// What is to follow the result of each request. If the result is never written, it never runs.
#[derive(Default)]
pub struct Sequels {
    waiting: Mutex<HashMap<RequestId, Sequel>>,
    running: tokio::sync::Mutex<()>,
}

impl Sequels {
    pub fn add(&self, id: RequestId, sequel: Sequel) {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).insert(id, sequel);
    }

    fn take(&self, id: &RequestId) -> Option<Sequel> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).remove(id)
    }

    /// Returns once the sequels of all the results that the client has seen are done, so that an
    /// `ack` straight after a read finds the mail read.
    pub async fn settled(&self) {
        drop(self.running.lock().await);
    }
}

pub struct Stdio {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    sequels: Arc<Sequels>,
    ending: CancellationToken,
}

impl Stdio {
    pub fn new(sequels: Arc<Sequels>, ending: CancellationToken) -> Self {
        let inner = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        Self { inner: inner.with_max_line_length(MAX_REQUEST_BYTES), sequels, ending }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sequel = match &message {
            JsonRpcMessage::Response(response) => self.sequels.take(&response.id),
            _ => None,
        };
        let (write, sequels) = (self.inner.send(message), self.sequels.clone());
        async move {
            let Some(sequel) = sequel else { return write.await };
            let _running = sequels.running.lock().await;
            write.await?;
            Ok(tokio::task::spawn_blocking(sequel).await?)
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.ending.run_until_cancelled(self.inner.receive()).await.flatten();
        match &message {
            None => self.ending.cancel(),
            Some(JsonRpcMessage::Notification(sent)) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    cancelled.params.request_id.iter().for_each(|id| drop(self.sequels.take(id)));
                }
            }
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
