//! How messages hang together: replies, and the copies of a list.

use std::collections::{BTreeSet, HashSet};

use super::{
    Tx,
    messages::{CONTENT, ENVELOPE, envelope, message},
};
use crate::mail::{
    error::Result,
    message::{Envelope, Message, Seq},
};

impl Tx<'_> {
    /// Every message linked to `id` by replies, in arrival order, though some links be deleted. The copies of
    /// a list share a thread once one of them has a reply to all.
    pub fn thread(&self, id: &str) -> Result<Vec<Seq>> {
        // UNION drops ids already seen, so a cycle written by another tool ends too.
        let sql = "WITH RECURSIVE linked (id) AS (
                     VALUES (?1), (lower(?1)), (upper(?1))
                     UNION SELECT reply_to FROM linked CROSS JOIN messages USING (id) WHERE reply_to <> ''
                     UNION SELECT m.id FROM linked CROSS JOIN messages AS m ON reply_to = linked.id
                   )
                   SELECT seq, (SELECT instr(headers, '\"alsoTo\"') FROM message_headers WHERE message = seq) IS TRUE
                   FROM linked CROSS JOIN messages USING (id)";
        let mut thread = BTreeSet::new();
        let mut examined = HashSet::new();
        let mut starts = vec![(0, self.whole_id(id)?)];
        while let Some((start, id)) = starts.pop() {
            if thread.contains(&start) {
                continue;
            }
            for (seq, is_of_list) in self.all(sql, [id], |row| <(Seq, bool)>::try_from(row))? {
                thread.insert(seq);
                if is_of_list && !examined.contains(&seq) {
                    let copies = self.list_copies(seq)?;
                    examined.extend(copies.iter().map(|copy| copy.seq));
                    if self.has_reply_to_all(&copies)? {
                        starts.extend(copies.into_iter().map(|copy| (copy.seq, copy.id)));
                    }
                }
            }
        }
        Ok(thread.into_iter().collect())
    }

    fn has_reply_to_all(&self, copies: &[Envelope]) -> Result<bool> {
        for copy in copies {
            if self
                .replies(&copy.id)?
                .iter()
                .any(|reply| reply.headers.reply_all)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each recipient's copy of the message to a list that `seq` is one copy of.
    pub fn list_copies(&self, seq: Seq) -> Result<Vec<Envelope>> {
        let sql = format!("SELECT {ENVELOPE} FROM messages INDEXED BY idx_messages_created
             WHERE (created, sender, subject, body, ifnull(reply_to, '')) =
               (SELECT created, sender, subject, body, ifnull(reply_to, '') FROM messages WHERE seq = ?) ORDER BY seq");
        let mut copies = self.all(&sql, [seq], envelope)?;
        copies.retain(|copy| !copy.headers.also_to.is_empty());
        Ok(copies)
    }

    pub fn has_replies(&self, id: &str) -> Result<bool> {
        self.exists(
            "SELECT 1 FROM messages INDEXED BY messages_by_reply WHERE reply_to = ?",
            [id],
        )
    }

    /// The direct replies to `id`, oldest first.
    pub fn replies(&self, id: &str) -> Result<Vec<Message>> {
        let sql = format!(
            "SELECT {ENVELOPE}, {CONTENT} FROM messages INDEXED BY messages_by_reply WHERE reply_to = ? ORDER BY seq"
        );
        self.all(&sql, [id], |row| {
            Ok(self.attachments().with_files(message(row)?))
        })
    }

    /// The first reply to `id` that someone else sent to `asker`, and has not withdrawn.
    pub fn first_reply(&self, id: &str, asker: &str) -> Result<Option<Seq>> {
        let sql = "SELECT seq FROM messages AS m INDEXED BY messages_by_reply
                   WHERE reply_to IN (?1, upper(?1)) AND recipient IN (?2, '*') AND sender <> ?2
                     AND NOT EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND agent = m.recipient AND folder IN ('withdrawn', 'waiting'))
                   ORDER BY seq LIMIT 1";
        self.first(sql, [id, asker], |row| row.get(0))
    }

    /// The direct replies to `id` that `agent` has not read.
    pub fn unread_replies(&self, id: &str, agent: &str) -> Result<Vec<Envelope>> {
        let sql = format!("SELECT {ENVELOPE} FROM messages AS m INDEXED BY messages_by_reply WHERE reply_to = ?1 AND recipient = ?2
             AND EXISTS (SELECT 1 FROM copies WHERE seq = m.seq AND agent = ?2 AND folder = 'inbox' AND stamps = 0)");
        self.all(&sql, [id, agent], envelope)
    }
}
