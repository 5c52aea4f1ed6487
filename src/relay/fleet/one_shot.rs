//! A command's short connection to the server.

use std::time::{Duration, Instant};

use async_nats::jetstream::{self, Context, context::PublishErrorKind};
use tokio::{sync::mpsc, time::sleep};

use super::subject;
use crate::relay::{
    Keyring, Server,
    envelope::Body,
    resolver,
    runner::{Disconnect, SUBJECT},
    server::LOST,
    stream::{self, UNAVAILABLE},
};

/// How long a cluster may be without a leader. An election starts up to nine seconds after the last was heard.
const ELECTION_WAIT: Duration = Duration::from_secs(15);
const ELECTION_POLL: Duration = Duration::from_millis(250);
/// A cluster drops a request that comes while it has no leader, so asking again is quicker than waiting.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(5);
const NOT_STORED: &str = "it did not store the request";

/// Runs `job` on a connection of its own. The error is why the server could not be used.
///
/// If a cluster is choosing a leader, or loses the node in use, `job` is run again from its start.
pub(super) fn with_connection<T>(
    server: &Server,
    machine: &str,
    mut job: impl AsyncFnMut(&Context) -> Result<T, Disconnect>,
) -> Result<T, String> {
    resolver::prepare();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let tries = async {
        let mut first_failure = None;
        loop {
            let (on_disconnect, mut disconnects) = mpsc::unbounded_channel();
            let client = server.connect(machine, on_disconnect).await;
            let mut jetstream = jetstream::new(client.map_err(Disconnect::Network)?);
            let is_cluster = stream::is_cluster(&jetstream);
            if is_cluster {
                jetstream.set_timeout(CLUSTER_TIMEOUT);
            }
            let work = async {
                stream::open(&jetstream, stream::MAIL, SUBJECT).await?;
                job(&jetstream).await
            };
            let end = tokio::select! {
                end = work => end,
                Some(cause) = disconnects.recv() => Err(Disconnect::Network(cause)),
            };
            let may_pass = is_cluster
                && matches!(&end, Err(Disconnect::Network(problem)) if problem == UNAVAILABLE || problem == LOST);
            if !may_pass || first_failure.get_or_insert_with(Instant::now).elapsed() > ELECTION_WAIT
            {
                return end;
            }
            sleep(ELECTION_POLL).await;
        }
    };
    runtime
        .map_err(|error| error.to_string())?
        .block_on(tries)
        .map_err(Disconnect::into_problem)
}

/// Publishes an envelope about the fleet, and gives its place in the stream.
pub(super) async fn publish_to_fleet(
    jetstream: &Context,
    keyring: &Keyring,
    body: &Body,
) -> Result<u64, Disconnect> {
    let subject = subject(&keyring.own.machine);
    let envelope = keyring.seal_body(body);
    let sent = async { jetstream.publish(subject, envelope.into()).await?.await };
    match sent.await {
        Ok(stored) => Ok(stored.sequence),
        Err(error) => Err(match error.kind() {
            PublishErrorKind::StreamNotFound | PublishErrorKind::TimedOut => {
                stream::unanswered(jetstream, NOT_STORED)
            }
            _ => stream::refusal(NOT_STORED, &error),
        }),
    }
}
