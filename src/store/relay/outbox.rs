//! The changes that wait to be published.

use rusqlite::{Row, params};

use crate::{
    mail::{
        change::{Change, Numbered},
        error::Result,
        task::TaskState,
    },
    store::{
        Tx,
        messages::{AFTER_MESSAGE, CONTENT, ENVELOPE, message},
        records::copy_record,
        tx::text,
    },
};

fn numbered(row: &Row) -> rusqlite::Result<Numbered> {
    let [kind, rank, n, outcome, copy] = std::array::from_fn(|at| AFTER_MESSAGE + at);
    let change = match text(row, kind)?.as_str() {
        "message" => Change::Message {
            message: Box::new(message(row)?.into()),
        },
        "state" => Change::State {
            id: text(row, 1)?,
            copy: copy_record(row, copy)?,
            rank: row.get(rank)?,
            outcome: TaskState::parse(&text(row, outcome)?),
        },
        "deleted" => Change::Deleted { id: text(row, 1)? },
        "home" => Change::Home {
            agent: text(row, copy)?,
            rank: row.get(rank)?,
        },
        _ => Change::Tick,
    };
    Ok(Numbered {
        n: row.get(n)?,
        change,
    })
}

impl Tx<'_> {
    /// The number of the last change that was published.
    pub fn published(&self) -> Result<i64> {
        self.number("SELECT published FROM relay", [])
    }

    /// The oldest queued changes whose numbers are `first` or higher.
    pub fn outbox(&self, first: i64, limit: i64) -> Result<Vec<Numbered>> {
        // The outbox has its own copy of the shared columns. The headers are those of the stored message.
        let sql = format!(
            "SELECT {ENVELOPE}, {CONTENT}, kind, rank, n,
               ifnull((SELECT iif(state IN ('done', 'failed') AND reply ISNULL AND (acked_at NOT NULL OR place IN ('failed', 'archived')),
                                  state, 'started') FROM tasks WHERE message = seq), ''),
               agent, place, read_at, acked_at, consumer, presentations, first_presented, due, reason
             FROM (SELECT ifnull((SELECT seq FROM messages WHERE id = o.id), 0) AS seq, NULL AS from_machine, *
                   FROM relay_outbox AS o WHERE n >= ? ORDER BY n LIMIT +?) ORDER BY n"
        );
        self.all(&sql, [first, limit], numbered)
    }

    pub fn backlog(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM relay_outbox", [])
    }

    /// Takes the words out of the queued copy of each of these messages that has been deleted. The empty message is
    /// still published, just before its deletion, because other machines may wait for the outcome of a task.
    pub fn blank_deleted_in_outbox(&self, ids: &[String]) -> Result<()> {
        if self.machine()?.is_none() {
            return Ok(());
        }
        let mut deleted = Vec::new();
        for id in ids {
            deleted.extend(self.was_deleted(id)?.then_some(id));
        }
        if deleted.is_empty() {
            return Ok(());
        }
        self.drop_old_envelopes()?;
        let sql = "UPDATE relay_outbox SET subject = '', body = '', refs = NULL
                   WHERE kind = 'message' AND id IN (SELECT value FROM json_each(?))";
        self.run(sql, [serde_json::json!(deleted).to_string()])
            .map(drop)
    }

    pub fn announce_home(&self, agent: &str, rank: i64) -> Result<()> {
        let sql = "INSERT INTO relay_outbox (n, kind, agent, rank) SELECT n, 'home', ?, ? FROM relay_next";
        self.run(sql, params![agent, rank]).map(drop)
    }

    /// Queues mail that was sent since `joined`, in Unix microseconds, while the mailbox had no outbox.
    /// A time in the future proves nothing, and would take all later arrivals with it.
    pub(super) fn queue_since(&self, joined: i64) -> Result<()> {
        let recent = "SELECT min(+seq) FROM messages INDEXED BY idx_messages_created
                      WHERE created >= date(?1 / 1e6, 'unixepoch', '-1 day')
                        AND unixepoch(created, 'subsec') BETWEEN ?1 / 1e6 AND unixepoch('subsec')";
        let first = self.number(recent, [joined])?;
        if first == 0 {
            return Ok(());
        }
        self.run("UPDATE relay SET since = min(since, ? - 1)", [first])?;
        self.run(
            "INSERT INTO relay_outbox (n, kind, id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler)
             SELECT n + seq - ?1, 'message', id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler
             FROM relay_next, relay_mail AS m WHERE seq >= ?1 AND (SELECT from_machine FROM messages WHERE seq = m.seq) ISNULL",
            [first],
        )?;
        let touched = "INSERT INTO relay_stating SELECT seq, agent FROM copies WHERE seq >= ? AND (stamps OR place NOT IN ('inbox', 'own'))";
        self.run(touched, [first]).map(drop)
    }

    pub fn announce_homes(&self) -> Result<()> {
        let sql =
            "SELECT agent, rank FROM relay_homes WHERE machine = (SELECT machine FROM mailbox)";
        let homes = self.all(sql, [], |row| Ok((text(row, 0)?, row.get(1)?)))?;
        homes
            .iter()
            .try_for_each(|(agent, rank)| self.announce_home(agent, *rank))
    }

    /// For a change of ours that is found in the stream: takes it out of the outbox, and gives false if it is not
    /// there. Its number alone proves nothing, since a restored mailbox may have given that to another change.
    pub fn unqueue(&self, sent: &Numbered) -> Result<bool> {
        let is_queued = self
            .outbox(sent.n, 1)?
            .iter()
            .any(|it| it.n == sent.n && it.change.is_same_act(&sent.change));
        if is_queued {
            self.run("DELETE FROM relay_outbox WHERE n = ?", [sent.n])?;
        }
        Ok(is_queued)
    }

    /// Raises the numbers of queued changes above `used`, keeping their order and moving as few as it can.
    /// Gives the new numbers, lowest first.
    pub fn renumber_above(&self, used: i64) -> Result<Vec<i64>> {
        let sql =
            "SELECT n, raised FROM (SELECT n, ? + row_number() OVER (ORDER BY n) AS raised FROM relay_outbox)
                   WHERE n < raised ORDER BY n";
        let moves: Vec<(i64, i64)> = self.all(sql, [used], |row| row.try_into())?;
        for (n, raised) in moves.iter().rev() {
            self.run("UPDATE relay_outbox SET n = ? WHERE n = ?", [raised, n])?;
        }
        Ok(moves.into_iter().map(|(_, raised)| raised).collect())
    }

    /// Makes this machine's next change have a number above `n`, by queueing a change that does nothing.
    pub fn count_past(&self, n: i64) -> Result<()> {
        // No clock gives a number near the limit, and taking one would leave none for later changes.
        let sql = "INSERT INTO relay_outbox (n, kind) SELECT ?1, 'tick' FROM relay_next WHERE n <= ?1 AND ?1 < 1 << 62";
        self.run(sql, [n]).map(drop)
    }

    /// Records that the stream has this machine's changes up to `through`.
    pub fn raise_published(&self, through: i64) -> Result<()> {
        self.run("UPDATE relay SET published = max(published, ?)", [through])
            .map(drop)
    }

    /// The changes of a new key start afresh.
    pub fn forget_published(&self) -> Result<()> {
        self.run("UPDATE relay SET published = 0", []).map(drop)
    }

    pub fn mark_published(&self, through: i64) -> Result<()> {
        self.run("DELETE FROM relay_outbox WHERE n <= ?", [through])?;
        self.raise_published(through)
    }
}
