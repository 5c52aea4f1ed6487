//! A command's short connection to the server, and following a fleet's members through the stream.

use async_nats::jetstream::{self, Context};
use tokio::sync::mpsc;

use super::{
    FleetError,
    lookup::{Query, fetch, stored_at},
    members::Members,
    subject,
};
use crate::relay::{
    Keyring, Server,
    envelope::Body,
    runner::{Disconnect, SUBJECT, network_error},
    server, stream,
};

/// Runs `job` on a connection of its own. The error is why the server could not be used.
pub(super) fn with_connection<T>(
    server: &Server,
    machine: &str,
    job: impl AsyncFnOnce(&Context) -> Result<T, Disconnect>,
) -> Result<T, String> {
    server::prepare_resolver();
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

/// Why a request to join is refused, if it is.
pub(super) type Verdict = Result<(), FleetError>;

/// The members of the fleet of `keyring`, as far as the stream has been read.
pub(super) struct MemberTracker<'a> {
    pub keyring: &'a Keyring,
    pub members: Members,
    /// The first place in the stream that has not been read.
    pub next: u64,
}

impl MemberTracker<'_> {
    /// Applies the envelopes about the fleet up to the place `last`. Gives the verdict on the one there, if there is one.
    pub async fn read_to(
        &mut self,
        jetstream: &Context,
        last: u64,
    ) -> Result<Option<Verdict>, Disconnect> {
        let subjects = subject("*");
        while let Some(message) = fetch(jetstream, Query::FirstFrom(&subjects, self.next)).await?
            && message.sequence <= last
        {
            self.next = message.sequence + 1;
            let verdict =
                self.keyring
                    .read_body(&message.payload)
                    .map_or(Ok(()), |(signer, body)| {
                        self.members
                            .apply(&signer, &body, stored_at(&message), &self.keyring.fleet)
                    });
            if message.sequence == last {
                return Ok(Some(verdict));
            }
        }
        Ok(None)
    }

    pub async fn catch_up(&mut self, jetstream: &Context) -> Result<(), Disconnect> {
        self.read_to(jetstream, u64::MAX).await.map(drop)
    }
}
