//! The connection that files have to themselves, and moving a few chunks over it.

use std::{collections::BTreeSet, time::Duration};

use async_nats::jetstream::{
    self, Context,
    stream::{Config, DiscardPolicy, Stream},
};
use futures_util::future::try_join_all;
use tokio::sync::mpsc::UnboundedSender;

use super::chunk;
use crate::{
    mail::attachment::{CHUNK_BYTES, Ticket, chunk_count},
    mailbox::sync::files::Transfer,
    relay::{
        runner::{Disconnect, network_error},
        settings::Settings,
        stream,
    },
};

const STREAM: &str = "AGENT_MAIL_FILES";
/// Long enough for one chunk on the slowest link that mail can use. A dead connection is noticed sooner, by its pings.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How many messages on a chunk's subject are tried, so that a flood of forged ones holds up no other file.
const MAX_CANDIDATES: usize = 16;

pub struct Link {
    pub settings: Settings,
    jetstream: Context,
    stream: Stream,
}

impl Link {
    pub async fn open(
        settings: Settings,
        on_disconnect: UnboundedSender<String>,
    ) -> Result<Self, Disconnect> {
        let client = settings
            .server
            .connect(&settings.name, on_disconnect)
            .await
            .map_err(Disconnect::Network)?;
        let mut jetstream = jetstream::new(client);
        jetstream.set_timeout(TIMEOUT);
        let stream = stream::open(&jetstream, STREAM, chunk::PREFIX).await?;
        Ok(Self {
            settings,
            jetstream,
            stream,
        })
    }

    /// A link is opened only for a machine that is in a fleet.
    fn fleet(&self) -> &str {
        self.settings.fleet.as_deref().unwrap_or_default()
    }

    /// Which of the server's limits keeps `upload` from ever crossing, as a clause with its fix. `chunk` is its next.
    pub fn exceeded_limit(&self, upload: &Transfer, chunk: &[u8]) -> Option<String> {
        let max_payload = self.jetstream.client().server_info().max_payload;
        let Config {
            max_bytes, discard, ..
        } = self.stream.cached_info().config;
        if chunk.len() + chunk::OVERHEAD_BYTES > max_payload {
            Some(format!(
                "the server takes messages of {max_payload} bytes, which is less than a chunk of a file. Raise max_payload \
                 in its configuration to 64KB or more, and restart it"
            ))
        } else if discard == DiscardPolicy::Old && (1..i64::from(upload.size)).contains(&max_bytes)
        {
            Some(format!(
                "the server keeps {max_bytes} bytes of files, and this one has {}. Raise that with `nats stream edit {STREAM}`",
                upload.size
            ))
        } else {
            None
        }
    }

    /// Returns once the server has stored all of `chunks`, which are the upload's next.
    pub async fn publish(&self, upload: &Transfer, chunks: &[Vec<u8>]) -> Result<(), Disconnect> {
        let publish = async |(n, bytes): (u32, &Vec<u8>)| {
            let sealed = chunk::seal(self.fleet(), &upload.ticket, n, bytes);
            let subject = chunk::subject(&self.settings.name, &upload.ticket, n);
            Ok(self
                .jetstream
                .publish(subject, sealed.into())
                .await?
                .await?)
        };
        let stored = try_join_all((upload.next_chunk()..).zip(chunks).map(publish)).await;
        stored
            .map(drop)
            .map_err(network_error("it did not store a chunk of a file"))
    }

    /// Whether the stream has each of these chunks of an upload, intact.
    pub async fn has_all(
        &self,
        upload: &Transfer,
        chunks: BTreeSet<u32>,
    ) -> Result<bool, Disconnect> {
        for n in chunks {
            if self
                .chunk(&self.settings.name, &upload.ticket, n)
                .await?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next chunks that `machine` has published for a download, in order, and `limit` at most.
    pub async fn fetch(
        &self,
        machine: &str,
        download: &Transfer,
        limit: u32,
    ) -> Result<Vec<Vec<u8>>, Disconnect> {
        let next = download.next_chunk();
        let last = chunk_count(download.size) - 1;
        let get = |n| self.chunk(machine, &download.ticket, n);
        let found = try_join_all((next..=last).take(limit as usize).map(get)).await?;
        Ok(found.into_iter().map_while(|chunk| chunk).collect())
    }

    /// The first message on the chunk's subject that its key opens. Asking by subject needs no consumer on the server.
    async fn chunk(
        &self,
        machine: &str,
        ticket: &Ticket,
        n: u32,
    ) -> Result<Option<Vec<u8>>, Disconnect> {
        let subject = chunk::subject(machine, ticket, n);
        let mut from = 1;
        for _ in 0..MAX_CANDIDATES {
            let answer = self
                .stream
                .get_first_raw_message_by_subject(&subject, from)
                .await;
            let Some(message) = stream::message_if_any("a chunk of a file cannot be read", answer)?
            else {
                break;
            };
            if let Some(chunk) = chunk::open(self.fleet(), ticket, n, &message.payload)
                .filter(|chunk| chunk.len() <= CHUNK_BYTES)
            {
                return Ok(Some(chunk));
            }
            from = message.sequence + 1;
        }
        Ok(None)
    }
}
