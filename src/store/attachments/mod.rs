//! The content of attachments, and which messages need it. The mailbox holds each content once, and the files
//! on disk are copies that can always be made again.

pub mod folder;
pub mod held;
pub mod requests;
pub mod transfers;
pub mod wanted;

use std::collections::HashSet;

use rusqlite::{Row, params};

use self::folder::{Folder, Obstacle};
use super::{
    messages::{ENVELOPE, envelope},
    tx::{queries, text},
};
use crate::mail::{
    attachment::{Attachment, CHUNK_BYTES, Hash, Hex, NAME_DIGITS, chunk_count, shown_name},
    change::owner,
    error::Result,
    message::{Envelope, Message},
    refs,
};

fn hex<const BYTES: usize>(row: &Row, column: usize) -> rusqlite::Result<Hex<BYTES>> {
    let damaged = |cause: String| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, cause.into())
    };
    text(row, column)?.try_into().map_err(damaged)
}

/// Finds the uses of a content by the start of its hash, and the whole. Every name of its files has that start, and
/// '/' sorts right after '.'.
const NAMES_CONTENT: &str = "file >= ?1 AND file < ?1 || '/' AND sha256 = ?2";

queries!(Attachments from attachments);

impl Attachments<'_> {
    fn folder(&self) -> Folder {
        Folder::of_mailbox(self.file)
    }

    /// None if the content is not here.
    pub fn content_size(&self, sha256: &Hash) -> Result<Option<u32>> {
        let sql = "SELECT n * ? + length(bytes) FROM attachment_chunks WHERE content = ? ORDER BY n DESC LIMIT 1";
        self.first(sql, params![CHUNK_BYTES as u32, &**sha256], |row| {
            row.get(0)
        })
    }

    /// Up to `limit` chunks from the one numbered `first`. `content` is a hash, or the id of a download.
    pub fn chunks(&self, content: &str, first: u32, limit: u32) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT CAST(bytes AS BLOB) FROM attachment_chunks WHERE content = ? AND n >= ? ORDER BY n LIMIT +?";
        self.all(sql, params![content, first, limit], |row| row.get(0))
    }

    /// None if the content is not here.
    pub fn content(&self, content: &str) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.chunks(content, 0, u32::MAX)?)
            .filter(|chunks| !chunks.is_empty())
            .map(|chunks| chunks.concat()))
    }

    pub fn put_chunk(&self, content: &str, n: u32, bytes: &[u8]) -> Result<()> {
        self.run(
            "INSERT OR REPLACE INTO attachment_chunks VALUES (?, ?, ?)",
            params![content, n, bytes],
        )
        .map(drop)
    }

    /// Stores content that has this hash, for a message that lacks it or that the same transaction adds.
    pub fn put_content(&self, sha256: &Hash, content: &[u8]) -> Result<()> {
        if self.content_size(sha256)?.is_none() {
            let mut chunks = content.chunks(CHUNK_BYTES);
            for n in 0..chunk_count(content.len() as u32) {
                self.put_chunk(sha256, n, chunks.next().unwrap_or_default())?;
            }
            self.file_requests().restart(sha256)?;
        }
        self.follow_content(sha256)
    }

    /// Ends every wait for a content that is here, and gives it to the stored messages that lack it.
    pub fn follow_content(&self, sha256: &Hash) -> Result<()> {
        self.transfers().drop_downloads(sha256)?;
        self.wanted_files().fulfil(sha256)?;
        let size = self.content_size(sha256)?;
        let sql = "SELECT seq FROM attachment_uses CROSS JOIN messages ON id = message WHERE file = '' AND sha256 = ?";
        for seq in self.all(sql, [&**sha256], |row| row.get(0))? {
            let is_mended = |attachment: &Attachment| {
                attachment.sha256 == *sha256 && Some(attachment.size) == size
            };
            if let Some(message) = self.stored_message(seq)?
                && message.headers.attachments.iter().any(is_mended)
            {
                self.link_again(&message)?;
            }
        }
        Ok(())
    }

    fn link_again(&self, stored: &Message) -> Result<()> {
        let linked = self.link(stored)?;
        let attachments = &linked.headers.attachments;
        self.run(
            "UPDATE messages SET refs = ? WHERE seq = ?",
            params![linked.refs, linked.seq],
        )?;
        self.run(
            "UPDATE message_headers SET headers = json_set(headers, '$.attachments', json(?)) WHERE message = ?",
            params![serde_json::json!(attachments).to_string(), linked.seq],
        )?;
        self.write_files_after_commit(attachments);
        Ok(())
    }

    /// Whether a message that is stored or held has yet to get this content.
    pub fn is_lacked(&self, sha256: &Hash) -> Result<bool> {
        let sql = "SELECT 1 FROM attachment_uses WHERE file = '' AND sha256 = ?";
        Ok(self.exists(sql, [&**sha256])?
            || (self.content_size(sha256)?.is_none() && self.is_kept(sha256)?))
    }

    /// Whether a message has this content, or is held for it.
    fn is_kept(&self, sha256: &Hash) -> Result<bool> {
        let sql = format!("SELECT 1 FROM attachment_uses WHERE {NAMES_CONTENT}");
        self.exists(&sql, [&sha256[..NAME_DIGITS], sha256])
    }

    /// Whether any message that is stored or held names this content.
    pub fn is_used(&self, sha256: &Hash) -> Result<bool> {
        Ok(self.is_kept(sha256)? || self.is_lacked(sha256)?)
    }

    /// The stored messages that have this content.
    pub fn messages_having(&self, sha256: &Hash) -> Result<Vec<Envelope>> {
        let sql = format!(
            "SELECT {ENVELOPE} FROM messages WHERE id IN (SELECT message FROM attachment_uses WHERE {NAMES_CONTENT})"
        );
        self.all(&sql, [&sha256[..NAME_DIGITS], sha256], envelope)
    }

    /// Keeps the attachment's content for as long as the message `id` is stored or held.
    pub fn use_content(&self, id: &str, attachment: &Attachment) -> Result<()> {
        let file = if attachment.missing {
            String::new()
        } else {
            attachment.file_name()
        };
        self.run(
            "INSERT OR IGNORE INTO attachment_uses VALUES (?, ?, ?)",
            [id, &attachment.sha256, &file],
        )
        .map(drop)
    }

    /// The message as it is to be stored: an attachment has its local path if its content is here, and is otherwise
    /// marked as missing. A relay asks for what is missing.
    pub(in crate::store) fn link(&self, message: &Message) -> Result<Message> {
        let held_uses = self.take_uses(&message.id)?;
        let agent = owner(&message.from, &message.to);
        let mut message = message.clone();
        for attachment in &mut message.envelope.headers.attachments {
            attachment.name = shown_name(&attachment.name);
            let size = self.content_size(&attachment.sha256)?;
            attachment.missing = size != Some(attachment.size);
            if size.is_none()
                && self.relay().has_address(agent)?
                && self.wanted_files().get(&attachment.sha256)?.is_none()
            {
                self.wanted_files().add(attachment, agent)?;
            }
            self.use_content(&message.envelope.id, attachment)?;
        }
        self.drop_unused(held_uses)?;
        Ok(self.with_local_paths(message))
    }

    fn with_local_paths(&self, message: Message) -> Message {
        let folder = self.folder();
        let (mut paths, _) = refs::decode(message.refs.as_deref());
        for (path, attachment) in paths
            .iter_mut()
            .rev()
            .zip(message.headers.attachments.iter().rev())
        {
            if !attachment.missing {
                *path = folder.path_of(attachment).to_string_lossy().into();
            }
        }
        Message {
            refs: Some(refs::encode(&paths)),
            ..message
        }
    }

    /// The message for a reader, with paths that open although the mailbox may have been restored or moved. A file
    /// that cannot be written is marked as missing, since that must not keep anyone from their mail.
    pub(in crate::store) fn with_files(&self, mut message: Message) -> Message {
        if message.headers.attachments.is_empty() {
            return message;
        }
        for attachment in &mut message.envelope.headers.attachments {
            attachment.missing =
                attachment.missing || !matches!(self.write_file(attachment), Ok(true));
        }
        self.with_local_paths(message)
    }

    /// Writes the attachment's file unless it is in place. Gives false if its content is not here.
    pub fn write_file(&self, attachment: &Attachment) -> Result<bool, Obstacle> {
        let folder = self.folder();
        if folder.has(attachment) {
            return Ok(true);
        }
        let Ok(Some(content)) = self.content(&attachment.sha256) else {
            return Ok(false);
        };
        match folder.write(attachment, &content) {
            Ok(()) => Ok(true),
            Err(error) => Err(folder.explain(&error)),
        }
    }

    fn take_uses(&self, id: &str) -> Result<Vec<(Hash, String)>> {
        let sql = "DELETE FROM attachment_uses WHERE message = ? RETURNING sha256, file";
        self.all(sql, [id], |row| Ok((hex(row, 0)?, text(row, 1)?)))
    }

    /// Removes the contents and files that only the message `id` has needed. The files go before the commit, so that
    /// no other send can come between. After a rollback, the next reader writes them again.
    pub fn release(&self, id: &str) -> Result<()> {
        self.drop_unused(self.take_uses(id)?)
    }

    fn drop_unused(&self, former_uses: Vec<(Hash, String)>) -> Result<()> {
        for (sha256, file) in former_uses {
            if !self.is_file_used(&file)? {
                self.folder().remove(&file);
            }
            if !self.is_used(&sha256)? {
                self.transfers().drop_downloads(&sha256)?;
                self.wanted_files().remove(&sha256)?;
                self.file_requests().remove(&sha256)?;
            }
            if !self.is_kept(&sha256)? {
                self.run(
                    "DELETE FROM attachment_transfers WHERE sha256 = ? AND send NOT NULL",
                    [&*sha256],
                )?;
                self.run(
                    "DELETE FROM attachment_chunks WHERE content = ?",
                    [&*sha256],
                )?;
            }
        }
        Ok(())
    }

    fn is_file_used(&self, file: &str) -> Result<bool> {
        Ok(self.number(
            "SELECT 1 FROM attachment_uses WHERE file = ? LIMIT 1",
            [file],
        )? == 1)
    }

    /// Whether the message `id` is stored or held.
    pub fn is_stored_or_held(&self, id: &str) -> Result<bool> {
        Ok(self.find(id)?.is_some() || self.held_changes().has(id)?)
    }

    /// The ids of messages with attachments that another program has deleted.
    pub fn abandoned_uses(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT message FROM attachment_uses AS u
                   WHERE NOT EXISTS (SELECT 1 FROM messages WHERE id = u.message)
                     AND NOT EXISTS (SELECT 1 FROM held_changes WHERE message = u.message)";
        self.all(sql, [], |row| text(row, 0))
    }

    /// Removes the files that no message names, which a kill or a restored backup leaves behind.
    pub fn remove_stray_files(&self) -> Result<()> {
        let sql = "SELECT DISTINCT file FROM attachment_uses";
        let used = self.all(sql, [], |row| text(row, 0))?;
        self.folder().remove_all_but(&HashSet::from_iter(used));
        Ok(())
    }

    /// The ids of up to `limit` messages that lack an attachment.
    pub fn lacking_content(&self, limit: i64) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT message FROM attachment_uses WHERE file = '' LIMIT +?";
        self.all(sql, [limit], |row| text(row, 0))
    }
}
