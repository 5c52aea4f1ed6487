//! The changes that wait to be published.

use rusqlite::{Row, params};

use crate::{
    mail::{
        change::{Change, Numbered},
        error::Result,
    },
    store::{
        Tx,
        records::{copy_record, record},
        tx::text,
    },
};

fn numbered(row: &Row) -> rusqlite::Result<Numbered> {
    let change = match text(row, 20)?.as_str() {
        "message" => Change::Message { message: record(row)?.into() },
        "state" => Change::State { id: text(row, 0)?, copy: copy_record(row, 11)? },
        "deleted" => Change::Deleted { id: text(row, 0)? },
        "home" => Change::Home { agent: text(row, 11)?, rank: row.get(21)? },
        _ => Change::Unknown,
    };
    Ok(Numbered { n: row.get(22)?, change })
}

impl Tx<'_> {
    /// The number of the last change that was published, and up to `limit` of the next.
    pub fn outbox(&self, limit: i64) -> Result<(i64, Vec<Numbered>)> {
        let sql = "SELECT id, sender, recipient, subject, body, refs, reply_to, created, type, NULL, from_handler IS 1,
                     agent, place, read_at, acked_at, consumer, presentations, first_presented, due, reason, kind, rank, n
                   FROM relay_outbox ORDER BY n LIMIT +?";
        Ok((self.number("SELECT published FROM relay", [])?, self.all(sql, [limit], numbered)?))
    }

    pub fn backlog(&self) -> Result<i64> {
        self.number("SELECT count(*) FROM relay_outbox", [])
    }

    pub fn announce_home(&self, agent: &str, rank: i64) -> Result<()> {
        let sql = "INSERT INTO relay_outbox (n, kind, agent, rank) SELECT n, 'home', ?, ? FROM relay_next";
        self.run(sql, params![agent, rank]).map(drop)
    }

    pub fn mark_published(&self, through: i64) -> Result<()> {
        self.run("DELETE FROM relay_outbox WHERE n <= ?", [through])?;
        self.run("UPDATE relay SET published = max(published, ?)", [through]).map(drop)
    }
}
