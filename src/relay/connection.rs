//! One connection after another: starting the work on each, and saying why it ended.

use std::{
    cell::Cell,
    convert::Infallible,
    time::{Duration, Instant},
};

use async_nats::jetstream;
use tokio::{sync::mpsc, time::sleep};

use super::{
    inventory::Reading,
    last_number::LastNumber,
    publish::Sizes,
    reader::Transfers,
    runner::{Disconnect, POLL_INTERVAL, Runner, SUBJECT},
    settings::Settings,
    stream,
};
use crate::{mail::error::Error, process::output};

const MAX_BACKOFF: Duration = Duration::from_secs(2);
const LARGE_DOWNLOAD: &str = " while a large envelope was arriving. If that repeats on a slow link, put \
    `write_deadline: \"10m\"` in the server's configuration and restart it";

impl Runner<'_> {
    pub(super) async fn keep_connected(&self) -> Error {
        let mut backoff = Duration::ZERO;
        loop {
            let start = Instant::now();
            let settings = match self.folder.load() {
                Ok(settings) => settings,
                Err(error) => return error,
            };
            let Err(end) = self.connection(&settings).await;
            let problem = match end {
                Disconnect::Fatal(error) => return error,
                Disconnect::SettingsChanged => continue,
                Disconnect::Busy(error) => {
                    self.warn_once(format!("The relay is held up, and keeps trying. {error}"));
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
                Disconnect::Network(problem) => {
                    format!(
                        "{}: {}",
                        settings.server.shown(),
                        problem.trim_end_matches('.')
                    )
                }
            };
            self.warn_once(format!(
                "Not connected to {problem}. Mail queues, and the relay keeps trying."
            ));
            match self.mailbox.note_connection(Some(&problem)) {
                Err(error) if !error.retryable() => return error,
                _ if start.elapsed() > MAX_BACKOFF => backoff = Duration::ZERO,
                _ => {}
            }
            backoff = (backoff * 2).clamp(Duration::from_millis(50), MAX_BACKOFF);
            sleep(backoff).await;
        }
    }

    async fn connection(&self, settings: &Settings) -> Result<Infallible, Disconnect> {
        self.check_settings(settings)?;
        let keyring = self.keyring(settings)?;
        let (on_disconnect, mut disconnects) = mpsc::unbounded_channel();
        let client = settings
            .server
            .connect(&settings.name, on_disconnect)
            .await
            .map_err(Disconnect::Network)?;
        let max_payload = client.server_info().max_payload;
        let jetstream = jetstream::new(client);
        let transfers = Transfers::default();
        self.uploads.allow(None);
        let work = async {
            let stream = stream::open(&jetstream, stream::MAIL, SUBJECT).await?;
            let sizes = Sizes::of(&stream, max_payload);
            self.preview_keys(&jetstream, &keyring, settings).await?;
            let is_up_to_date = Cell::new(false);
            if let Some(warning) = stream::too_few_replicas(&jetstream, &stream) {
                self.warn_once(warning);
            }
            let used = LastNumber::open(self.folder)?.at_start;
            self.mailbox.note_used_numbers(used)?;
            let reader = self
                .resume(&jetstream, &stream, &keyring, &transfers)
                .await?;
            let reading = Reading::default();
            self.mailbox.note_connection(None)?;
            self.warned
                .borrow_mut()
                .retain(|notice| !notice.starts_with("Not connected"));
            let connected = super::status::Connected::to(settings.server.shown());
            // This line is only for information, so the relay goes on even if nobody reads stdout.
            let _ = output::line_if_writable(&connected);
            let publishing = async {
                // A restored mailbox must first get its own later changes back from the stream, or it would
                // publish those that it has in its queue a second time.
                reading.caught_up.notified().await;
                self.mailbox.skip_used_numbers(used)?;
                self.check_gap_at_end(&jetstream, &stream, &keyring, settings)
                    .await?;
                self.publish_statement(&jetstream, &keyring, settings, &transfers)
                    .await?;
                let changes = async {
                    self.wait_for_other_member(&jetstream, &keyring, settings)
                        .await?;
                    is_up_to_date.set(true);
                    self.uploads.allow(Some(settings));
                    self.publish(&jetstream, &keyring, settings, sizes, &transfers, &reading)
                        .await
                };
                tokio::select! {
                    biased;
                    end = self.keep_inventory(&jetstream, &keyring, settings, &transfers, &reading) => end,
                    end = changes => end,
                    end = self.keep_statement(&jetstream, &keyring, settings, &transfers) => end,
                }
            };
            tokio::select! {
                end = publishing => end,
                end = self.exchange_heartbeats(jetstream.client(), &keyring, settings, &is_up_to_date) => end,
                end = self.consume(&jetstream, reader, &reading, &keyring, settings) => end,
            }
        };
        tokio::select! {
            end = work => end,
            Some(cause) = disconnects.recv() => {
                let hint = if transfers.is_download_large.get() { LARGE_DOWNLOAD } else { "" };
                Err(Disconnect::Network(cause + hint))
            }
        }
    }
}
