//! The running relay: publishing the outbox and reading the stream, over one connection after another.
//!
//! Its state is all in the mailbox, so a new connection, like a new process, goes on from there.

use std::{
    cell::RefCell,
    collections::HashSet,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use async_nats::jetstream::{
    self, Context,
    consumer::{AckPolicy, DeliverPolicy, pull},
    message::PublishMessage,
    stream::{self, Stream},
};
use futures_util::{FutureExt, StreamExt};
use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};

use super::{
    Keyring, connect,
    settings::{Folder, Settings},
    status::MISSED,
};
use crate::{
    cli::{output, waiting},
    mail::{
        change::Rejection,
        error::{Error, Result},
    },
    mailbox::{
        Mailbox,
        receive::{Arrived, Position, Received},
    },
};

const STREAM: &str = "AGENT_MAIL";
const SUBJECT: &str = "agent-mail";
const RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How soon a change is noticed that nobody rang for, in the mailbox or the settings.
const TICK: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// An envelope stays under this if it can, and so does what is applied under one lock.
const BATCH_BYTES: usize = 128 << 10;
const HEADER_BYTES: usize = 256;

/// Why a connection has ended.
enum End {
    /// Worth trying again.
    Trouble(String),
    Fatal(Error),
    NewSettings,
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        if error.retryable() { Self::Trouble(error.to_string()) } else { Self::Fatal(error) }
    }
}

fn trouble(doing: &'static str) -> impl Fn(async_nats::Error) -> End {
    move |error| End::Trouble(format!("{doing}: {error}"))
}

struct Link<'a> {
    folder: &'a Folder,
    mailbox: &'a Mailbox,
    changed: Arc<Notify>,
    /// What has been said since the last connection. A flood of notices could fill a pipe and stop us.
    said: RefCell<HashSet<String>>,
}

/// Runs until a signal comes.
pub fn run(folder: &Folder, from_start: bool) -> Result<()> {
    let settings = folder.load()?;
    let mailbox = settings.open_mailbox()?;
    folder.keyring(&settings).and(settings.server.check())?;
    let running =
        "A relay is already running for this user, and one is enough. To see it: agent-mail relay status";
    let _lock = folder.lock_for_running()?.ok_or(Error::Invalid(running.into()))?;
    // The file may have been deleted or restored since `init`.
    mailbox.join_relay(&settings.name, &settings.projects)?;
    mailbox.note_connection(Some("connecting"))?;
    if from_start {
        mailbox.rewind(false)?;
    }
    connect::prepare_resolver();

    let (changed, stop) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (ring, signal) = (changed.clone(), stop.clone());
    let _bell = mailbox.on_change(move || ring.notify_one());
    waiting::catch_signals(move || signal.notify_one());
    // The connection has the worker thread, so that it is kept alive while this one waits for the mailbox.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| Error::Output(format!("The relay cannot start: {error}.")))?;
    let link = Link { folder, mailbox: &mailbox, changed, said: RefCell::default() };
    let outcome = runtime.block_on(async {
        let stopped = async {
            while !waiting::is_stopping() {
                let _ = timeout(TICK, stop.notified()).await;
            }
        };
        tokio::select! {
            error = link.keep_connected() => Err(error),
            () = stopped => Ok(()),
        }
    });
    runtime.shutdown_background();
    outcome
}

impl Link<'_> {
    fn say(&self, notice: String) {
        if self.said.borrow_mut().insert(notice.clone()) {
            output::warning(&notice);
        }
    }

    fn tell(&self, received: &Received) {
        if received.has_missed {
            self.say(MISSED.into());
        }
        for reason in &received.rejected {
            self.say(format!(
                "An envelope was rejected as {}. For the counts: agent-mail relay status",
                reason.name()
            ));
        }
    }

    async fn keep_connected(&self) -> Error {
        let mut pause = Duration::ZERO;
        loop {
            let (start, settings) = (Instant::now(), self.folder.load());
            let settings = match settings {
                Ok(settings) => settings,
                Err(error) => return error,
            };
            let Err(end) = self.connection(&settings).await;
            let problem = match end {
                End::Fatal(error) => return error,
                End::NewSettings => continue,
                End::Trouble(problem) => {
                    format!("{}: {}", settings.server.shown(), problem.trim_end_matches('.'))
                }
            };
            self.say(format!("Not connected to {problem}. Mail queues, and the relay keeps trying."));
            match self.mailbox.note_connection(Some(&problem)) {
                Err(error) if !error.retryable() => return error,
                _ if start.elapsed() > LONGEST_PAUSE => pause = Duration::ZERO,
                _ => {}
            }
            pause = (pause * 2).clamp(Duration::from_millis(50), LONGEST_PAUSE);
            sleep(pause).await;
        }
    }

    async fn connection(&self, settings: &Settings) -> Result<Infallible, End> {
        let keyring = self.folder.keyring(settings)?;
        // Before anything newer, so that each sender's order is kept.
        self.mailbox.retry_rejected(&keyring.trusted, |payload| keyring.open(payload))?;
        let (lost, mut losses) = mpsc::unbounded_channel();
        let client = settings.server.connect(&settings.name, lost).await.map_err(End::Trouble)?;
        let (limit, jetstream) = (client.server_info().max_payload, jetstream::new(client));
        let work = async {
            let config = stream::Config {
                name: STREAM.into(),
                subjects: vec![format!("{SUBJECT}.>")],
                max_age: RETENTION,
                ..Default::default()
            };
            let stream = jetstream.get_or_create_stream(config).await.map_err(Into::into);
            let stream = stream.map_err(trouble("it has no usable JetStream; start it with -js"))?;
            let limit = usize::try_from(stream.cached_info().config.max_message_size)
                .map_or(limit, |most| most.min(limit));
            let messages = self.resume(&stream).await?;
            self.mailbox.note_connection(None)?;
            self.said.borrow_mut().retain(|notice| !notice.starts_with("Not connected"));
            let connected = serde_json::json!({ "connection": "connected", "url": settings.server.shown() });
            // The relay's work is not its output, so it goes on if nobody reads that.
            let _ = output::line_if_writable(&connected);
            tokio::select! {
                end = self.publish(&jetstream, &keyring, settings, limit.saturating_sub(HEADER_BYTES)) => end,
                end = self.take_in(messages, &keyring, settings) => end,
            }
        };
        tokio::select! {
            end = work => end,
            Some(cause) = losses.recv() => Err(End::Trouble(cause)),
        }
    }

    fn check_settings(&self, settings: &Settings) -> Result<(), End> {
        if self.folder.load()? == *settings { Ok(()) } else { Err(End::NewSettings) }
    }

    /// One envelope is in flight at a time, so that they reach the stream in order.
    async fn publish(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
        limit: usize,
    ) -> Result<Infallible, End> {
        loop {
            let Some(mut batch) = self.mailbox.outgoing()? else {
                if timeout(TICK, self.changed.notified()).await.is_err() {
                    self.check_settings(settings)?;
                }
                continue;
            };
            let (mut signature, mut envelope) = keyring.seal(&batch);
            while envelope.len() > limit.min(BATCH_BYTES) && batch.changes.len() > 1 {
                batch.changes.truncate(batch.changes.len() / 2);
                batch.through = batch.changes.last().map_or(batch.through, |last| last.n);
                (signature, envelope) = keyring.seal(&batch);
            }
            if envelope.len() > limit {
                self.mailbox.set_aside(batch.through, &envelope)?;
                self.tell(&Received::rejecting(Rejection::TooLarge));
                continue;
            }
            // By this id the server drops a repeat that comes within its duplicate window.
            let message = PublishMessage::build().message_id(signature).payload(envelope.into());
            let sent = async {
                Ok(jetstream.send_publish(format!("{SUBJECT}.{}", settings.name), message).await?.await?)
            };
            sent.await.map_err(trouble("it did not store an envelope"))?;
            self.mailbox.published(batch.through)?;
        }
    }

    /// Subscribes just past the last envelope read, having checked that the stream is still the one that was read.
    async fn resume(&self, stream: &Stream) -> Result<pull::Stream, End> {
        let (state, Position { mut seq, time }) =
            (&stream.cached_info().state, self.mailbox.stream_position()?);
        let first = (state.first_sequence as i64).max(1);
        let mut is_rewritten = seq > state.last_sequence as i64;
        if time.is_some() && !is_rewritten && seq >= first {
            // An envelope that someone has deleted tells nothing.
            let found = stream.get_raw_message(seq as u64).await.ok();
            is_rewritten = found.is_some_and(|found| Some(found.time.unix_timestamp_nanos() as i64) != time);
        }
        if is_rewritten {
            self.tell(&self.mailbox.rewind(true)?);
            seq = 0;
        }
        if seq < first - 1 {
            self.tell(&self.mailbox.pass_over(first - 1)?);
            seq = first - 1;
        }
        // The position is committed with the mail, so the server need keep no account of acknowledgements.
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: seq as u64 + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(60),
            ..Default::default()
        };
        let subscribe = async {
            let consumer = stream.create_consumer(config).await?;
            let requests = consumer.stream().max_messages_per_batch(64).expires(Duration::from_secs(20));
            Ok(requests.heartbeat(Duration::from_secs(5)).messages().await?)
        };
        subscribe.await.map_err(trouble("its stream cannot be read"))
    }

    async fn take_in(
        &self,
        mut messages: pull::Stream,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<Infallible, End> {
        let (unreadable, mut delivered) = (trouble("its stream cannot be read"), 0);
        loop {
            let (mut group, mut bytes, mut next) = (Vec::new(), 0, Some(messages.next().await));
            while let Some(message) = next {
                let message = message.ok_or("it ended".into()).and_then(|it| Ok(it?)).map_err(&unreadable)?;
                bytes += message.payload.len() + HEADER_BYTES;
                group.push(message);
                next = (bytes < BATCH_BYTES).then(|| messages.next().now_or_never()).flatten();
            }
            // So that `untrust` holds from the moment that it returns.
            self.check_settings(settings)?;
            let (mut envelopes, mut incoming) = (Vec::new(), 0);
            for message in &group {
                let info = message.info().map_err(&unreadable)?;
                delivered += 1;
                if info.consumer_sequence != delivered {
                    return Err(End::Trouble("a delivery went astray".into()));
                }
                let time = Some(info.published.unix_timestamp_nanos() as i64);
                let position = Position { seq: info.stream_sequence as i64, time };
                envelopes.push(Arrived {
                    position,
                    payload: &message.payload,
                    opened: keyring.open(&message.payload),
                });
                incoming = info.pending as i64;
            }
            self.tell(&self.mailbox.receive(&envelopes, incoming)?);
            // With more always ready, publishing and signals would never get their turn.
            tokio::task::yield_now().await;
        }
    }
}
