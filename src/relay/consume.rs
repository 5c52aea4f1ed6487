//! Reading envelopes from the NATS stream and applying them to the mailbox.

use std::{collections::HashSet, convert::Infallible};

use async_nats::jetstream::{Context, stream::Stream};

use super::{
    Keyring,
    inventory::Reading,
    reader::{Reader, Transfers, UNREADABLE, stored_at},
    runner::{BATCH_BYTES, Disconnect, Runner, network_error},
    settings::Settings,
};
use crate::{
    mail::change::Opened,
    mailbox::sync::receive::{Arrived, Position},
};

impl Runner<'_> {
    /// Subscribes just past the last envelope read, having checked that the stream is still the one that was read.
    pub(super) async fn resume<'a>(
        &self,
        jetstream: &Context,
        stream: &Stream,
        keyring: &Keyring,
        transfers: &'a Transfers,
    ) -> Result<Reader<'a>, Disconnect> {
        let state = &stream.cached_info().state;
        let is_empty = state.messages == 0;
        let start = if is_empty {
            state.last_timestamp
        } else {
            state.first_timestamp
        }
        .unix_timestamp_nanos() as i64;
        // Kept envelopes of newly trusted machines are applied before any newer ones, to keep each sender's order.
        let stream_start = if is_empty { i64::MAX } else { start };
        self.mailbox.retry_rejected(
            &keyring.trusted,
            |payload| keyring.open(payload),
            stream_start,
        )?;

        let Position { mut seq, time } = self.mailbox.stream_position()?;
        let first = (state.first_sequence as i64).max(1);
        let mut is_rewritten = seq > state.last_sequence as i64;
        let is_at_end = seq == state.last_sequence as i64
            && time == Some(state.last_timestamp.unix_timestamp_nanos() as i64);
        if time.is_some() && !is_rewritten && !is_at_end && seq >= first {
            // A different time at our position means a new stream. A deleted envelope proves nothing either way.
            let found = stored_at(stream, &keyring.own, seq as u64).await?;
            is_rewritten = found.is_some() && found != time;
        }
        self.check_gap_at_start(stream, is_rewritten, keyring)?;
        if is_rewritten {
            self.mailbox.rewind(true)?;
            seq = 0;
        }
        if seq < first - 1 {
            self.mailbox
                .pass_over(first - 1, if start > 0 { start / 1000 } else { i64::MAX })?;
            seq = first - 1;
        }
        let reader =
            Reader::start(jetstream, stream, &keyring.own, seq as u64 + 1, transfers).await?;
        self.mailbox.receive(&[], reader.incoming as i64)?;
        Ok(reader)
    }

    pub(super) async fn consume(
        &self,
        jetstream: &Context,
        mut reader: Reader<'_>,
        reading: &Reading,
        keyring: &Keyring,
        settings: &Settings,
    ) -> Result<Infallible, Disconnect> {
        let mut waiting = reader.incoming;
        let mut lacking = HashSet::new();
        loop {
            if reader.delivered >= waiting {
                reading.caught_up.notify_one();
            }
            reading.is_behind.set(reader.incoming > 0);
            let incoming = reader.incoming;
            let group = reader.next_group(BATCH_BYTES).await?;
            if reader.is_idle {
                reading.was_idle.set(true);
            }
            if group.is_empty() && reader.incoming == incoming {
                continue;
            }
            // The settings are checked before each group, so that `untrust` holds from the moment that it returns.
            self.check_settings(settings)?;
            self.check_gap_in(&group, keyring)?;
            let mut envelopes = Vec::new();
            let mut lacks_new_key = false;
            for message in &group {
                let info = message.info().map_err(network_error(UNREADABLE))?;
                let time = info.published.unix_timestamp_nanos() as i64;
                let position = Position {
                    seq: info.stream_sequence as i64,
                    time: Some(time),
                };
                let opened = keyring.open_stored(&message.payload, time / 1_000_000);
                if let Opened::Accepted(signer, _)
                | Opened::Inventory(signer, _)
                | Opened::Locked { signer, .. } = &opened
                {
                    keyring.note_seen(signer);
                }
                if let Opened::Locked { key_id, .. } = &opened {
                    lacks_new_key |= lacking.insert(key_id.clone());
                }
                if matches!(opened, Opened::NotMail) {
                    if !envelopes.is_empty() {
                        self.receive(&std::mem::take(&mut envelopes), &reader, reading)?;
                    }
                    self.follow_fleet((&message.payload, time / 1_000_000), keyring, settings)?;
                }
                envelopes.push(Arrived {
                    position,
                    payload: &message.payload,
                    opened,
                });
            }
            self.receive(&envelopes, &reader, reading)?;
            if lacks_new_key && self.preview_keys(jetstream, keyring, settings).await? {
                return Err(Disconnect::SettingsChanged);
            }
            waiting = waiting.min(reader.delivered + reader.incoming);
            // Without this yield, a stream that always has more envelopes would starve publishing and signals.
            tokio::task::yield_now().await;
        }
    }

    fn receive(
        &self,
        envelopes: &[Arrived],
        reader: &Reader,
        reading: &Reading,
    ) -> Result<(), Disconnect> {
        let received = self.mailbox.receive(envelopes, reader.incoming as i64)?;
        self.warn_about(&received);
        if let Some(last) = envelopes.last() {
            reading.position.set(last.position.seq as u64);
        }
        if received.has_missed {
            reading.missed.notify_one();
        }
        if received.has_missed || received.is_asked {
            self.changed.notify_one();
        }
        Ok(())
    }
}
