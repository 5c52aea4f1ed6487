//! Holding the queue until it is known who would read it: that this is the fleet's server, and who is a member.

use async_nats::jetstream::Context;
use tokio::time::sleep;

use super::{lookup::has_envelope_of_member, subject};
use crate::relay::{
    Keyring,
    runner::{Disconnect, POLL_INTERVAL, Runner},
    settings::Settings,
    status::NO_MEMBER_HERE,
};

impl Runner<'_> {
    /// Returns once mail may be published on this connection.
    pub(in crate::relay) async fn wait_for_other_member(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<(), Disconnect> {
        let sign = self.wait_for_sign_of_member(jetstream, keyring, settings);
        self.mailbox.note_waiting_for(&keyring.waiting_for())?;
        if !keyring.is_in_doubt() {
            return sign.await;
        }
        // The first only reports a server that may be the wrong one.
        tokio::select! {
            Err(end) = sign => Err(end),
            Err(end) = self.wait_for_answers(keyring, settings) => Err(end),
        }
    }

    /// Returns once this machine is a member, and another has shown that it uses this server. That one may be switched
    /// off, since its statement or its request to join stays in the stream. Without this wait, mail that is published
    /// to the wrong server would seem to have been sent.
    async fn wait_for_sign_of_member(
        &self,
        jetstream: &Context,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<(), Disconnect> {
        // Only a change of the settings ends this, and with it the connection.
        while keyring.trusted.is_empty() || settings.members.is_removed(&keyring.own.key) {
            sleep(POLL_INTERVAL).await;
            self.check_settings(settings)?;
        }
        if keyring.has_seen_member.get()
            || has_envelope_of_member(jetstream, keyring, subject, 1).await?
        {
            return Ok(());
        }
        self.mailbox.note_connection(Some(&format!(
            "{NO_MEMBER_HERE}. Run `agent-mail relay run` on another member; or, if {} is not the fleet's server, run \
             `agent-mail relay join - --url URL` here with an invitation.",
            settings.server.shown()
        )))?;
        while !keyring.has_seen_member.get() {
            sleep(POLL_INTERVAL).await;
            self.check_settings(settings)?;
        }
        Ok(self.mailbox.note_connection(None)?)
    }
}
