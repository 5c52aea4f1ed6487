//! The files that the relay is publishing or fetching, and how far each has come.

use rusqlite::{Params, params};

use super::hex;
use crate::{
    mail::{
        attachment::{Hash, Ticket, chunk_count},
        error::Result,
    },
    store::tx::{maybe_text, queries},
};

pub struct Transfer {
    pub ticket: Ticket,
    pub size: u32,
    /// The machine that publishes the file. An upload has none.
    pub machine: Option<String>,
    /// How many chunks are still to be moved. They move in order.
    pub remaining: u32,
    /// For how long a connected relay has tried in vain since the last chunk moved.
    pub stalled_ms: i64,
    pub problem: Option<String>,
}

impl Transfer {
    pub fn next_chunk(&self) -> u32 {
        chunk_count(self.size).saturating_sub(self.remaining)
    }
}

queries!(Transfers from transfers);

impl Transfers<'_> {
    fn select(&self, which: &str, params: impl Params) -> Result<Vec<Transfer>> {
        let sql = format!(
            "SELECT sha256, id, key, size, machine, remaining, stalled_ms, problem FROM attachment_transfers {which}"
        );
        self.all(&sql, params, |row| {
            Ok(Transfer {
                ticket: Ticket {
                    sha256: hex(row, 0)?,
                    id: hex(row, 1)?,
                    key: hex(row, 2)?,
                    machine: None,
                },
                size: row.get(3)?,
                machine: maybe_text(row, 4)?,
                remaining: row.get(5)?,
                stalled_ms: row.get(6)?,
                problem: maybe_text(row, 7)?,
            })
        })
    }

    /// The unfinished transfers, oldest first.
    pub fn unfinished(&self) -> Result<Vec<Transfer>> {
        self.select(
            "INDEXED BY attachment_transfers_open WHERE remaining > 0 ORDER BY rowid",
            [],
        )
    }

    /// The upload of this content for the send that has the date `send`.
    pub fn upload(&self, sha256: &Hash, send: &str) -> Result<Option<Transfer>> {
        Ok(self
            .select("WHERE sha256 = ? AND send = ?", [sha256, send])?
            .pop())
    }

    pub fn latest_upload(&self, sha256: &Hash) -> Result<Option<Transfer>> {
        let which = "WHERE sha256 = ? AND send NOT NULL ORDER BY rowid DESC LIMIT 1";
        Ok(self.select(which, [&**sha256])?.pop())
    }

    /// The downloads of this content, oldest first.
    pub fn downloads(&self, sha256: &Hash) -> Result<Vec<Transfer>> {
        self.select(
            "WHERE sha256 = ? AND send ISNULL ORDER BY rowid",
            [&**sha256],
        )
    }

    /// Gives None if the content is not here.
    pub fn start_upload(&self, sha256: &Hash, send: &str) -> Result<Option<Ticket>> {
        let Some(size) = self.attachments().content_size(sha256)? else {
            return Ok(None);
        };
        let ticket = Ticket::new(sha256)?;
        self.add_transfer(&ticket, size, None, Some(send))?;
        Ok(Some(ticket))
    }

    /// Makes an upload go on from `chunk`, unless it has not come so far.
    pub fn rewind(&self, upload: &Transfer, chunk: u32) -> Result<()> {
        let remaining = chunk_count(upload.size).saturating_sub(chunk);
        let sql = "UPDATE attachment_transfers SET remaining = max(remaining, ?) WHERE id = ?";
        self.run(sql, params![remaining, &*upload.ticket.id])
            .map(drop)
    }

    /// A download that has this ticket already goes on where it is.
    pub fn add_download(&self, ticket: &Ticket, size: u32, machine: &str) -> Result<()> {
        self.remove(&Ticket::stand_in(&ticket.sha256).id)?;
        self.add_transfer(ticket, size, Some(machine), None)
    }

    fn add_transfer(
        &self,
        ticket: &Ticket,
        size: u32,
        machine: Option<&str>,
        send: Option<&str>,
    ) -> Result<()> {
        self.run(
            "INSERT OR IGNORE INTO attachment_transfers (id, key, sha256, size, machine, send, remaining)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                &*ticket.id,
                &*ticket.key,
                &*ticket.sha256,
                size,
                machine,
                send,
                chunk_count(size)
            ],
        )
        .map(drop)
    }

    /// Records that `chunks` more have moved. Gives false if the transfer has been dropped meanwhile.
    pub fn advance(&self, id: &str, chunks: u32) -> Result<bool> {
        let sql = "UPDATE attachment_transfers SET remaining = remaining - ?, stalled_ms = 0, problem = NULL WHERE id = ?";
        Ok(self.run(sql, params![chunks, id])? == 1)
    }

    pub fn stall(&self, id: &str, ms: i64, problem: Option<&str>) -> Result<()> {
        let sql =
            "UPDATE attachment_transfers SET stalled_ms = stalled_ms + ?, problem = ? WHERE id = ?";
        self.run(sql, params![ms, problem, id]).map(drop)
    }

    /// Drops a transfer, with what it has fetched.
    pub fn remove(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM attachment_chunks WHERE content = ?", [id])?;
        self.run("DELETE FROM attachment_transfers WHERE id = ?", [id])
            .map(drop)
    }

    pub(super) fn drop_downloads(&self, sha256: &Hash) -> Result<()> {
        self.downloads(sha256)?
            .iter()
            .try_for_each(|download| self.remove(&download.ticket.id))
    }

    /// Whether a file of the message `id` is still being published. `send` is the message's date.
    pub fn is_uploading(&self, id: &str, send: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (
                     SELECT 1 FROM attachment_uses CROSS JOIN attachment_transfers USING (sha256)
                     WHERE message = ?1 AND send = ?2 AND remaining > 0)";
        Ok(self.machine().is_some() && self.number(sql, [id, send])? == 1)
    }
}
