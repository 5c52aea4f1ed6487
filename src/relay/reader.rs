//! This relay's one consumer on the server, and the pull requests that draw envelopes from it.
//!
//! The client library's own loop of requests does not serve a slow link. It takes an envelope that is still arriving
//! for a missed heartbeat, and with a limit in bytes it never gets past an envelope that is over the limit.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use async_nats::{
    Client, StatusCode, Subscriber,
    header::NATS_LAST_CONSUMER,
    jetstream::{
        self, Context,
        consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull},
        stream::{ConsumerErrorKind, Stream},
    },
};
use futures_util::{FutureExt, StreamExt};

use super::{
    pace::{IDLE_TIMEOUT, Pace, with_idle_timeout},
    runner::{Disconnect, network_error},
    server::LOST,
    stream::{MAIL, UNAVAILABLE, refusal},
};
use crate::mail::change::Signer;

const HEARTBEAT: Duration = Duration::from_secs(5);
const PULL_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// How long the server keeps a consumer that nobody pulls from. It outlasts the largest envelope on a slow link.
const CONSUMER_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A cluster answers once the new consumer has a leader, which after a split vote outlasts a request. Asking again
/// lets that election finish, whereas a new connection would delete the consumer and start another.
const CREATE_TRIES: usize = 3;
const MAX_ENVELOPES: usize = 256;
const MAX_BYTES: usize = 8 << 20;
pub(super) const UNREADABLE: &str = "its stream cannot be read";

/// What is under way on one connection, in each direction.
#[derive(Default)]
pub(super) struct Transfers {
    /// How long the envelope that is being published may take. A pull request waits behind it.
    pub upload: Cell<Duration>,
    /// Whether an envelope is arriving that is too large for the link's pace.
    pub is_download_large: Cell<bool>,
}

/// The one request that the server is serving.
struct Pull {
    reply: String,
    sent: Instant,
    max_envelopes: usize,
    /// None asks for an envelope of any size.
    max_bytes: Option<usize>,
    envelopes: usize,
    bytes: usize,
    /// How long the server may take to say anything more.
    idle_timeout: Duration,
}

pub(super) struct Reader<'a> {
    jetstream: Context,
    client: Client,
    consumer: PullConsumer,
    inbox: String,
    replies: Subscriber,
    transfers: &'a Transfers,
    pace: Pace,
    pull: Option<Pull>,
    pulls: u64,
    /// The place in the stream after the last envelope that has come.
    next_seq: u64,
    /// Whether the server's last word was that it has nothing to send, although `incoming` counts some.
    is_count_stale: bool,
    /// How many envelopes have come from this consumer.
    pub delivered: u64,
    /// How many envelopes the server last said were waiting.
    pub incoming: u64,
    /// Whether the last group ended with the server saying that it has nothing to send. `incoming` is then 0. The
    /// server says so after each `HEARTBEAT` without an envelope, so on a busy stream it may never.
    pub is_idle: bool,
}

/// Replaces the consumer that an earlier connection left, since a consumer cannot be moved to another position.
async fn replace_consumer(
    stream: &Stream,
    owner: &Signer,
    start_sequence: u64,
    headers_only: bool,
) -> Result<PullConsumer, Disconnect> {
    // The key keeps apart two machines that were given one name.
    let name = format!("{}-{}", owner.machine, &owner.key[..16]);
    // There may be no consumer to delete. Any other failure shows when the next is created.
    let _ = stream.delete_consumer(&name).await;
    // The position is committed with the mail, so the server need keep no account of acknowledgements.
    let config = pull::Config {
        name: Some(name),
        deliver_policy: DeliverPolicy::ByStartSequence { start_sequence },
        ack_policy: AckPolicy::None,
        inactive_threshold: CONSUMER_LIFETIME,
        // A cluster may put a lone consumer on a node that it has just lost.
        num_replicas: stream.cached_info().config.num_replicas,
        memory_storage: true,
        headers_only,
        ..Default::default()
    };
    for _ in 0..CREATE_TRIES {
        match stream.create_consumer(config.clone()).await {
            Ok(consumer) => return Ok(consumer),
            Err(error) => match error.kind() {
                ConsumerErrorKind::TimedOut => {}
                ConsumerErrorKind::JetStream(answer) => return Err(refusal(UNREADABLE, &answer)),
                _ => return Err(refusal(UNREADABLE, &error)),
            },
        }
    }
    Err(Disconnect::Network(UNAVAILABLE.into()))
}

/// When the envelope at `seq` was stored, if it is still there. The envelope itself may be large, and is not fetched.
pub(super) async fn stored_at(
    stream: &Stream,
    owner: &Signer,
    seq: u64,
) -> Result<Option<i64>, Disconnect> {
    let consumer = replace_consumer(stream, owner, seq, true).await?;
    let fetch = async {
        let mut found = consumer
            .fetch()
            .max_messages(1)
            .expires(HEARTBEAT)
            .messages()
            .await?;
        let Some(message) = found.next().await.transpose()? else {
            return Ok(None);
        };
        let info = message.info()?;
        Ok((info.stream_sequence == seq).then(|| info.published.unix_timestamp_nanos() as i64))
    };
    fetch.await.map_err(network_error(UNREADABLE))
}

impl<'a> Reader<'a> {
    pub async fn start(
        jetstream: &Context,
        stream: &Stream,
        owner: &Signer,
        seq: u64,
        transfers: &'a Transfers,
    ) -> Result<Self, Disconnect> {
        let client = jetstream.client();
        let consumer = replace_consumer(stream, owner, seq, false).await?;
        let inbox = client.new_inbox();
        let replies = client.subscribe(format!("{inbox}.*")).await;
        Ok(Self {
            replies: replies
                .map_err(Into::into)
                .map_err(network_error(UNREADABLE))?,
            incoming: consumer.cached_info().num_pending,
            jetstream: jetstream.clone(),
            pace: Pace::up_to(MAX_BYTES),
            pull: None,
            pulls: 0,
            next_seq: seq,
            is_count_stale: false,
            is_idle: false,
            delivered: 0,
            client,
            consumer,
            inbox,
            transfers,
        })
    }

    /// Waits for the server, and gives the envelopes that have come, up to about `max_bytes`. It gives none if the
    /// server had only news, which may have changed `incoming` or `is_idle`.
    pub async fn next_group(
        &mut self,
        max_bytes: usize,
    ) -> Result<Vec<jetstream::Message>, Disconnect> {
        // This waits for a call of its own, so that the envelopes which came before are applied.
        if self.is_count_stale {
            self.drop_stale_count().await?;
            return Ok(Vec::new());
        }
        let idle_timeout = self.keep_pulling().await?;
        let first = with_idle_timeout(&self.client, idle_timeout, self.replies.next()).await;
        let silent = || {
            Disconnect::Network(format!(
                "it has sent nothing for {} seconds",
                idle_timeout.as_secs()
            ))
        };
        let mut group = Vec::new();
        let mut bytes = 0;
        let mut next = Some(first.ok_or_else(silent)?);
        while let Some(reply) = next {
            let reply = reply.ok_or_else(|| Disconnect::Network(LOST.into()))?;
            bytes += reply.length;
            self.is_idle = false;
            match reply.status {
                None => group.push(self.take_envelope(reply)?),
                Some(status) => self.take_status(status, &reply)?,
            }
            // The next envelopes travel while these are applied.
            self.keep_pulling().await?;
            next = (bytes < max_bytes)
                .then(|| self.replies.next().now_or_never())
                .flatten();
        }
        Ok(group)
    }

    /// The envelopes that were counted have gone. If the stream has dropped its start, by a purge or by age, the work
    /// starts afresh, which records the gap. A new consumer would not get past single deletions, and might count them
    /// again, so those are left for the next envelope to show.
    async fn drop_stale_count(&mut self) -> Result<(), Disconnect> {
        let stream = self.jetstream.get_stream(MAIL).await;
        if !stream.is_ok_and(|stream| stream.cached_info().state.first_sequence <= self.next_seq) {
            return Err(Disconnect::SettingsChanged);
        }
        self.is_count_stale = false;
        self.incoming = 0;
        self.is_idle = true;
        Ok(())
    }

    /// Sends a request unless one is open, and gives how long its next answer may take.
    async fn keep_pulling(&mut self) -> Result<Duration, Disconnect> {
        if let Some(pull) = &self.pull {
            return Ok(pull.idle_timeout);
        }
        // The server writes its `max_request_batch` into each consumer.
        let allowed = usize::try_from(self.consumer.cached_info().config.max_batch)
            .ok()
            .filter(|max_batch| *max_batch > 0);
        let (max_envelopes, max_bytes) = if self.transfers.is_download_large.get() {
            (1, None)
        } else {
            (
                allowed.unwrap_or(MAX_ENVELOPES).min(MAX_ENVELOPES),
                Some(self.pace.bytes),
            )
        };
        let request = pull::BatchConfig {
            batch: max_envelopes,
            max_bytes: max_bytes.unwrap_or(0),
            expires: Some(PULL_LIFETIME),
            idle_heartbeat: HEARTBEAT,
            ..Default::default()
        };
        self.pulls += 1;
        let reply = format!("{}.{}", self.inbox, self.pulls);
        let idle_timeout = IDLE_TIMEOUT + self.transfers.upload.get();
        let sent = self
            .consumer
            .request_batch(request, reply.clone().into())
            .await;
        sent.map_err(Into::into)
            .map_err(network_error(UNREADABLE))?;
        self.pull = Some(Pull {
            reply,
            sent: Instant::now(),
            max_envelopes,
            max_bytes,
            envelopes: 0,
            bytes: 0,
            idle_timeout,
        });
        Ok(idle_timeout)
    }

    fn take_envelope(
        &mut self,
        message: async_nats::Message,
    ) -> Result<jetstream::Message, Disconnect> {
        let message = jetstream::Message {
            message,
            context: self.jetstream.clone(),
        };
        let info = message.info().map_err(network_error(UNREADABLE))?;
        self.delivered += 1;
        self.incoming = info.pending;
        self.next_seq = info.stream_sequence + 1;
        self.is_count_stale = false;
        self.check_delivered(info.consumer_sequence)?;
        if let Some(pull) = &mut self.pull {
            pull.envelopes += 1;
            pull.bytes += message.length;
            pull.idle_timeout = IDLE_TIMEOUT;
            // The server says nothing when a request is used up exactly.
            if pull.envelopes == pull.max_envelopes || pull.max_bytes == Some(pull.bytes) {
                self.end_pull();
            }
        }
        Ok(message)
    }

    fn take_status(
        &mut self,
        status: StatusCode,
        reply: &async_nats::Message,
    ) -> Result<(), Disconnect> {
        let Some(pull) = self
            .pull
            .as_mut()
            .filter(|pull| pull.reply == *reply.subject)
        else {
            return Ok(());
        };
        match (status, reply.description.as_deref().unwrap_or_default()) {
            (StatusCode::IDLE_HEARTBEAT, _) => {
                pull.idle_timeout = IDLE_TIMEOUT;
                let last = reply
                    .headers
                    .as_ref()
                    .and_then(|headers| headers.get(NATS_LAST_CONSUMER)?.as_str().parse().ok());
                self.check_delivered(last.unwrap_or(self.delivered))?;
                self.is_idle = self.incoming == 0;
                self.is_count_stale = !self.is_idle;
            }
            (StatusCode::TIMEOUT, _) => self.end_pull(),
            (StatusCode::REQUEST_TERMINATED, "Message Size Exceeds MaxBytes") => {
                let is_large = pull.envelopes == 0;
                self.end_pull();
                self.transfers.is_download_large.set(is_large);
                self.incoming = self.incoming.max(1);
            }
            (_, description) => {
                return Err(Disconnect::Network(format!(
                    "{UNREADABLE}: {status} {description}"
                )));
            }
        }
        Ok(())
    }

    fn end_pull(&mut self) {
        if let Some(pull) = self.pull.take() {
            self.pace.record(pull.bytes, pull.sent.elapsed());
        }
        self.transfers.is_download_large.set(false);
    }

    fn check_delivered(&self, by_server: u64) -> Result<(), Disconnect> {
        if by_server == self.delivered {
            Ok(())
        } else {
            Err(Disconnect::Network("a delivery went astray".into()))
        }
    }
}
