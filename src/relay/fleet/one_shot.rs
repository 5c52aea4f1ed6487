//! A command's short connection to the server.

use async_nats::jetstream::{self, Context};
use tokio::sync::mpsc;

use super::subject;
use crate::relay::{
    Keyring, Server,
    envelope::Body,
    resolver,
    runner::{Disconnect, SUBJECT, network_error},
    stream,
};

/// Runs `job` on a connection of its own. The error is why the server could not be used.
pub(super) fn with_connection<T>(
    server: &Server,
    machine: &str,
    job: impl AsyncFnOnce(&Context) -> Result<T, Disconnect>,
) -> Result<T, String> {
    resolver::prepare();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let connected = async {
        let (on_disconnect, mut disconnects) = mpsc::unbounded_channel();
        let jetstream = jetstream::new(
            server
                .connect(machine, on_disconnect)
                .await
                .map_err(Disconnect::Network)?,
        );
        let work = async {
            stream::open(&jetstream, stream::MAIL, SUBJECT).await?;
            job(&jetstream).await
        };
        tokio::select! {
            end = work => end,
            Some(cause) = disconnects.recv() => Err(Disconnect::Network(cause)),
        }
    };
    runtime
        .map_err(|error| error.to_string())?
        .block_on(connected)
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
    let sent = async { Ok(jetstream.publish(subject, envelope.into()).await?.await?) };
    Ok(sent
        .await
        .map_err(network_error("it did not store the request"))?
        .sequence)
}
