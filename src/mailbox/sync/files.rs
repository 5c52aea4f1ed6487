//! The mailbox's side of relaying attachments: what is to be moved, what has arrived, and when to stop waiting.

use std::time::Duration;

use serde::Serialize;

pub use crate::store::attachments::transfers::Transfer;
use crate::{
    mail::{
        address::Address,
        attachment::{CHUNK_BYTES, Hash, Ticket},
        change::{Change, Numbered, is_in_projects, owner},
        error::Result,
        record::Record,
    },
    mailbox::{Mailbox, tasks::undelivered},
    platform::wake::{self, Subscription},
    store::Tx,
};

/// The address on which a running relay is rung when there is a file to move.
pub(super) const BELL: &str = "agent-mail:relay-files";
/// For how long a connected relay asks in vain for a file's next chunk before it shows the message without it.
const PATIENCE_MS: i64 = 24 * 60 * 60 * 1000;
const MAX_LISTED: usize = 20;

/// What `relay status` shows under `files`.
#[derive(Serialize)]
pub struct FilesReport {
    /// How many messages are not shown yet.
    held: i64,
    sending: Vec<Progress>,
    receiving: Vec<Progress>,
    /// The ids of messages that are shown without a file.
    missing: Vec<String>,
}

#[derive(Serialize)]
struct Progress {
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    size: u32,
    done: u32,
    stalled_seconds: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Gives None if no file is on its way or missing.
pub(super) fn report(tx: &Tx) -> Result<Option<FilesReport>> {
    let progress = |transfer: Transfer| Progress {
        done: transfer.next_chunk().saturating_mul(CHUNK_BYTES as u32),
        size: transfer.size,
        from: transfer.machine,
        stalled_seconds: transfer.stalled_ms / 1000,
        error: transfer.problem,
    };
    let (mut sending, mut receiving): (Vec<_>, Vec<_>) = tx
        .transfers()
        .unfinished()?
        .into_iter()
        .map(progress)
        .partition(|progress| progress.from.is_none());
    sending.truncate(MAX_LISTED);
    receiving.truncate(MAX_LISTED);
    let held = tx.held_changes().count_messages()?;
    let missing = tx.attachments().lacking_content(MAX_LISTED as i64)?;
    let is_quiet = held == 0 && sending.is_empty() && missing.is_empty();
    Ok((!is_quiet).then_some(FilesReport {
        held,
        sending,
        receiving,
        missing,
    }))
}

/// Gives the message the tickets of this machine's uploads for its send, in place of any that it has for those files.
/// Only its sender starts an upload here, and only once. Other machines wait to be asked.
fn add_tickets(tx: &Tx, message: &mut Record) -> Result<()> {
    let stored = tx.find(&message.id)?;
    let is_own = stored.is_some_and(|stored| stored.origin.is_none());
    for attachment in message
        .headers
        .attachments
        .iter()
        .filter(|attachment| !attachment.missing)
    {
        let sha256 = &attachment.sha256;
        let ticket = match tx.transfers().upload(sha256, &message.date)? {
            Some(upload) => Some(upload.ticket),
            None if is_own => tx.transfers().start_upload(sha256, &message.date)?,
            None => None,
        };
        if let Some(ticket) = ticket {
            message.tickets.retain(|former| former.sha256 != *sha256);
            message.tickets.push(ticket.uploaded_by(tx.machine()));
        }
    }
    Ok(())
}

/// Whether a message of `projects` has the content of `upload`.
pub(super) fn may_upload(tx: &Tx, upload: &Transfer, projects: &[String]) -> Result<bool> {
    let messages = tx.attachments().messages_having(&upload.ticket.sha256)?;
    Ok(messages
        .iter()
        .any(|message| is_in_projects(owner(&message.from, &message.to), projects)))
}

impl Mailbox {
    /// Completes the messages among `changes` for publishing. The tickets are synced before any of them leaves.
    pub(in crate::mailbox) fn issue_tickets(&self, changes: &mut [Numbered]) -> Result<()> {
        let attaching = changes
            .iter_mut()
            .filter_map(|numbered| match &mut numbered.change {
                Change::Message { message } if !message.headers.attachments.is_empty() => {
                    Some(message)
                }
                _ => None,
            });
        let mut attaching = attaching.peekable();
        if attaching.peek().is_none() {
            return Ok(());
        }
        self.store
            .write(|tx| attaching.try_for_each(|message| add_tickets(tx, message)))?;
        self.ring(BELL);
        Ok(())
    }

    /// Calls `on_ring` when there is a new file to move.
    pub fn on_transfer(&self, on_ring: impl Fn() + Send + 'static) -> Option<Subscription> {
        wake::subscribe(self.bells(), &Address::parse(BELL).ok()?, Box::new(on_ring))
    }

    /// Shows the held messages that have nothing more to wait for, and gives the transfers that are unfinished.
    pub fn tend_transfers(&self) -> Result<Vec<Transfer>> {
        while let Some(id) = self.store.read(|tx| tx.held_changes().first_releasable())? {
            self.intake(true, |intake| intake.release(&id))?;
        }
        self.store.read(|tx| tx.transfers().unfinished())
    }

    /// Ends every transfer, and shows what has waited. Gives how many files were never published in full.
    pub(super) fn abandon_transfers(&self) -> Result<i64> {
        let mut unsent = 0;
        loop {
            let transfers = self.tend_transfers()?;
            if transfers.is_empty() {
                return Ok(unsent);
            }
            for transfer in transfers {
                self.give_up(&transfer)?;
                unsent += i64::from(transfer.machine.is_none());
            }
        }
    }

    /// The next chunks of an upload, `limit` at most. There are none unless a message of `projects` has that content.
    pub fn chunks_to_send(
        &self,
        upload: &Transfer,
        limit: u32,
        projects: &[String],
    ) -> Result<Vec<Vec<u8>>> {
        let sha256 = &upload.ticket.sha256;
        self.store.read(|tx| {
            if may_upload(tx, upload, projects)? {
                tx.attachments().chunks(sha256, upload.next_chunk(), limit)
            } else {
                Ok(Vec::new())
            }
        })
    }

    /// Tells those who have sent the file of `upload` from here of the `problem` that it is too large.
    pub fn report_large_file(&self, upload: &Transfer, problem: &str) -> Result<()> {
        self.change(|tx| {
            let messages = tx.attachments().messages_having(&upload.ticket.sha256)?;
            messages
                .iter()
                .filter(|message| message.origin.is_none())
                .try_for_each(|message| undelivered::tell_of_file(tx, &message.id, problem))
        })
    }

    /// The write is not synced, since chunks that are published twice do no harm.
    pub fn chunks_sent(&self, upload: &Transfer, count: u32) -> Result<()> {
        self.store
            .write_derived(|tx| tx.transfers().advance(&upload.ticket.id, count).map(drop))
    }

    /// Stores the next chunks of a download. With the last, the file is verified; gives false if it has another hash.
    pub fn chunks_received(&self, download: &Transfer, chunks: &[Vec<u8>]) -> Result<bool> {
        let (Ticket { id, sha256, .. }, count) = (&download.ticket, chunks.len() as u32);
        if count < download.remaining {
            let store = |tx: &Tx| {
                if !tx.transfers().advance(id, count)? {
                    return Ok(());
                }
                tx.wanted_files().note_chunk(sha256)?;
                (download.next_chunk()..)
                    .zip(chunks)
                    .try_for_each(|(n, chunk)| tx.attachments().put_chunk(id, n, chunk))
            };
            return self.store.write_derived(store).map(|()| true);
        }
        let mut content = self
            .store
            .read(|tx| tx.attachments().content(id))?
            .unwrap_or_default();
        content.extend(chunks.concat());
        if content.len() != download.size as usize || Hash::of(&content) != *sha256 {
            return Ok(false);
        }
        self.change(|tx| {
            let is_wanted = tx.transfers().advance(id, count)?;
            tx.transfers().remove(id)?;
            if is_wanted {
                tx.attachments().put_content(sha256, &content)
            } else {
                Ok(())
            }
        })?;
        Ok(true)
    }

    /// Records a `pause` after an attempt that moved nothing, and gives false if a download has been waited for long
    /// enough. Pauses are added up, and only while mail gets through, so neither a clock nor an outage ends the wait.
    pub fn stall(
        &self,
        transfer: &Transfer,
        pause: Duration,
        problem: Option<&str>,
    ) -> Result<bool> {
        self.store.write_derived(|tx| {
            let is_connected = tx.relay().state()?.problem.is_none();
            tx.transfers().stall(
                &transfer.ticket.id,
                if is_connected {
                    pause.as_millis() as i64
                } else {
                    0
                },
                problem,
            )?;
            Ok(transfer.machine.is_none() || transfer.stalled_ms < PATIENCE_MS)
        })
    }

    /// The messages that wait for this file will be shown without it, until a request brings it.
    pub fn give_up(&self, transfer: &Transfer) -> Result<()> {
        self.store
            .write_derived(|tx| tx.transfers().remove(&transfer.ticket.id))
    }
}
