//! Following a fleet's members through the stream, for a command that runs without the relay.

use async_nats::jetstream::Context;

use super::{
    FleetError,
    lookup::{Query, fetch, stored_at},
    members::Members,
    subject,
};
use crate::relay::{Keyring, runner::Disconnect};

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
