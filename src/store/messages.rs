//! Rows of `messages`.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{
    Tx,
    inbox::Page,
    tx::{maybe_text, text},
};
use crate::mail::{
    error::{Error, Result},
    message::{Envelope, Headers, Message, Seq, Stamped},
    record::CopyRecord,
    task::{Priority, TaskState},
};

/// The columns that `envelope` reads.
pub(super) const ENVELOPE: &str = "seq, id, sender, recipient, subject, created, type, from_machine, \
    (SELECT headers FROM message_headers WHERE message = seq), (SELECT state FROM tasks WHERE message = seq)";
/// The index of the first column after those.
pub(super) const AFTER_ENVELOPE: usize = 10;
/// The further columns that `message` reads.
pub(super) const CONTENT: &str = "body, refs, reply_to, from_handler IS 1";
pub(super) const AFTER_MESSAGE: usize = AFTER_ENVELOPE + 4;

pub(super) fn envelope(row: &Row) -> rusqlite::Result<Envelope> {
    let mut headers: Headers = maybe_text(row, 8)?
        .and_then(|json| serde_json::from_str(&json).ok())
        .unwrap_or_default();
    if let Some(task) = &mut headers.task {
        task.state = TaskState::parse(&text(row, 9)?).unwrap_or(task.state);
    }
    Ok(Envelope {
        seq: row.get(0)?,
        id: text(row, 1)?,
        from: text(row, 2)?,
        to: text(row, 3)?,
        subject: text(row, 4)?,
        date: text(row, 5)?,
        kind: text(row, 6)?,
        origin: maybe_text(row, 7)?,
        headers,
    })
}

pub(super) fn message(row: &Row) -> rusqlite::Result<Message> {
    Ok(Message {
        envelope: envelope(row)?,
        body: text(row, AFTER_ENVELOPE)?,
        refs: maybe_text(row, AFTER_ENVELOPE + 1)?,
        reply_to: maybe_text(row, AFTER_ENVELOPE + 2)?,
        from_handler: row.get(AFTER_ENVELOPE + 3)?,
    })
}

/// A copy without its message means that the derived tables are wrong.
fn expected<T>(row: Option<T>) -> Result<T> {
    row.ok_or(Error::Sqlite(rusqlite::Error::QueryReturnedNoRows))
}

impl Tx<'_> {
    /// Stores `new` as the latest arrival, and gives its `seq`.
    pub fn insert(&self, new: &Message) -> Result<Seq> {
        let linked = (!new.headers.attachments.is_empty())
            .then(|| self.link_attachments(new))
            .transpose()?;
        let new = linked.as_ref().unwrap_or(new);
        let seq = self.insert_row(new, None)?;
        self.follow_headers(seq, new).map(|()| seq)
    }

    /// The row of `messages` alone, with the stamps of `copy` if there is one. Its `ttl_hours` is a century, since
    /// the Python tool's 0.1 deletes whatever is older than that.
    pub(super) fn insert_row(&self, new: &Message, copy: Option<&CopyRecord>) -> Result<Seq> {
        let Envelope {
            id,
            from,
            to,
            subject,
            date,
            kind,
            origin,
            ..
        } = &new.envelope;
        let (read, acked) = copy.map_or((&None, &None), |copy| (&copy.read_at, &copy.acked_at));
        self.run(
            "INSERT INTO messages (id, sender, recipient, subject, created, type, from_machine, body, refs, reply_to,
               from_handler, read_at, acked_at, ttl_hours) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, 876000)",
            params![id, from, to, subject, date, kind, origin, new.body, new.refs, new.reply_to, new.from_handler, read, acked],
        )?;
        Ok(self.connection.last_insert_rowid())
    }

    /// Stores the headers of a message that has just arrived, and what follows from them.
    pub(super) fn follow_headers(&self, seq: Seq, new: &Message) -> Result<()> {
        if !new.headers.is_empty() {
            self.put_headers(seq, &new.headers)?;
            self.follow_arrival(seq, new)?;
        }
        if new.headers.priority == Priority::Urgent {
            self.run("INSERT INTO urgent VALUES (?, ?)", params![new.to, seq])?;
        }
        Ok(())
    }

    /// Finds a message by its id in any letter case, or exactly as another writer stored it.
    pub fn find(&self, id: &str) -> Result<Option<Envelope>> {
        let sql = format!(
            "SELECT {ENVELOPE} FROM messages WHERE id IN (?1, lower(?1), upper(?1)) LIMIT 1"
        );
        self.first(&sql, [id], envelope)
    }

    /// Whether `find` would find one. This is several times quicker.
    pub fn has_message(&self, id: &str) -> Result<bool> {
        let exists = |id: &str| Ok(self.number("SELECT 1 FROM messages WHERE id = ?", [id])? == 1);
        let cases = [id.to_ascii_lowercase(), id.to_ascii_uppercase()];
        cases
            .iter()
            .filter(|case| *case != id)
            .fold(exists(id), |found, case| Ok(found? || exists(case)?))
    }

    /// The message that a caller means by `id`, which may be only the start of its id.
    pub fn get(&self, id: &str) -> Result<Envelope> {
        match self.find(&self.whole_id(id)?)? {
            Some(message) if self.is_visible(message.seq)? => Ok(message),
            _ => Err(Error::no_message(id)),
        }
    }

    pub fn find_seq(&self, seq: Seq) -> Result<Option<Envelope>> {
        self.first(
            &format!("SELECT {ENVELOPE} FROM messages WHERE seq = ?"),
            [seq],
            envelope,
        )
    }

    pub fn envelope(&self, seq: Seq) -> Result<Envelope> {
        expected(self.find_seq(seq)?)
    }

    pub fn find_message(&self, seq: Seq) -> Result<Option<Message>> {
        Ok(self
            .stored_message(seq)?
            .map(|message| self.with_files(message)))
    }

    /// As `find_message`, but it writes no attachment to disk.
    pub(super) fn stored_message(&self, seq: Seq) -> Result<Option<Message>> {
        self.first(
            &format!("SELECT {ENVELOPE}, {CONTENT} FROM messages WHERE seq = ?"),
            [seq],
            message,
        )
    }

    pub fn message(&self, seq: Seq) -> Result<Message> {
        expected(self.find_message(seq)?)
    }

    /// The message with its recipient's stamps, or with `agent`'s if it is a broadcast.
    pub fn stamped(&self, seq: Seq, agent: &str) -> Result<Stamped> {
        let sql = format!(
            "SELECT {ENVELOPE}, {CONTENT},
               iif(recipient = '*', a.read_at, m.read_at), iif(recipient = '*', a.acked_at, m.acked_at)
             FROM messages AS m LEFT JOIN broadcast_acks AS a ON recipient = '*' AND message_id = id AND agent = ?2
             WHERE seq = ?1"
        );
        expected(self.first(&sql, params![seq, agent], |row| {
            let (read_at, acked_at) = (
                maybe_text(row, AFTER_MESSAGE)?,
                maybe_text(row, AFTER_MESSAGE + 1)?,
            );
            Ok(Stamped {
                message: self.with_files(message(row)?),
                read_at,
                acked_at,
            })
        })?)
    }

    /// A page of what `agent` has sent, newest first.
    pub fn sent(&self, agent: &str, page: &Page) -> Result<Vec<Envelope>> {
        let sql = format!(
            "SELECT {ENVELOPE} FROM messages WHERE sender = ? AND seq < ? ORDER BY seq DESC LIMIT +? OFFSET +?"
        );
        self.all(
            &sql,
            params![agent, page.before, page.limit, page.offset],
            envelope,
        )
    }

    /// Where `id` stands in arrival order, or stood until `delete` removed it.
    pub fn position(&self, id: &str) -> Result<Seq> {
        if let Some(message) = self.find(&self.whole_id(id)?)? {
            return Ok(message.seq);
        }
        let id = &self.whole_removed_id(id)?;
        let removed = self.first("SELECT seq FROM removed WHERE id = lower(?)", [id], |row| {
            row.get(0)
        })?;
        removed.ok_or_else(|| Error::no_message(id))
    }

    /// Whether `delete` has removed the message since the last `cleanup` that reached so far.
    pub fn was_deleted(&self, id: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM removed WHERE id = lower(?)", [id])? == 1)
    }

    pub fn keep_position(&self, message: &Envelope, now: Timestamp) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO removed (id, seq, at) VALUES (lower(?), ?, ?)";
        self.run(sql, params![message.id, message.seq, now.as_millisecond()])
            .map(drop)
    }

    /// How many messages there are, by the counters.
    pub fn count_messages_quickly(&self) -> Result<i64> {
        self.number(
            "SELECT sum(n) FROM tally WHERE agent = '*' OR NOT broadcast",
            [],
        )
    }

    /// The last number given to a message, whether or not that message is still there.
    pub fn last_seq(&self) -> Result<Seq> {
        self.number(
            "SELECT seq FROM sqlite_sequence WHERE name = 'messages'",
            [],
        )
    }

    /// Records that the sender has withdrawn a message that is no task.
    pub fn mark_cancelled(&self, message: &Envelope) -> Result<()> {
        self.put_headers(
            message.seq,
            &Headers {
                cancelled: true,
                ..message.headers.clone()
            },
        )
    }

    fn put_headers(&self, seq: Seq, headers: &Headers) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO message_headers VALUES (?, ?)";
        self.run(sql, params![seq, serde_json::json!(headers).to_string()])
            .map(drop)
    }

    /// Deletes the message for everyone.
    pub fn erase(&self, message: &Envelope) -> Result<()> {
        self.run("DELETE FROM messages WHERE seq = ?", [message.seq])?;
        self.run(
            "DELETE FROM broadcast_acks WHERE message_id = ?",
            [&message.id],
        )?;
        if message.headers.attachments.is_empty() {
            Ok(())
        } else {
            self.release_contents(&message.id)
        }
    }
}
