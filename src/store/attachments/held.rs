//! Relayed changes that wait: messages whose files are not whole yet, and whatever depends on those.

use rusqlite::{Params, params};

use crate::{
    mail::{
        change::{Change, Numbered},
        error::Result,
    },
    store::tx::{maybe_text, queries, text},
};

pub struct Held {
    /// The machine that made the change, or None for this one.
    pub origin: Option<String>,
    pub numbered: Numbered,
}

queries!(HeldChanges from held_changes);

impl HeldChanges<'_> {
    pub fn has_any(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM held_changes", [])
    }

    pub fn count_messages(&self) -> Result<i64> {
        self.number("SELECT count(message) FROM held_changes", [])
    }

    /// Holds a change behind the message `behind`, or else until its own files are here.
    pub fn hold(&self, Held { origin, numbered }: &Held, behind: Option<&str>) -> Result<()> {
        let message = match &numbered.change {
            Change::Message { message } => Some(message),
            _ => None,
        };
        let finishes = message.and_then(|reply| reply.headers.outcome.and(reply.reply_to.as_ref()));
        self.run(
            "INSERT INTO held_changes (message, behind, finishes, origin, change) VALUES (?, ?, ?, ?, ?)",
            params![
                message.map(|message| &message.id),
                behind,
                finishes,
                origin,
                serde_json::json!(numbered).to_string()
            ],
        )
        .map(drop)
    }

    pub fn has(&self, id: &str) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM held_changes WHERE message = ?", [id])? == 1)
    }

    /// The held reply that gives the task `id` its outcome.
    pub fn outcome_of(&self, id: &str) -> Result<Option<String>> {
        self.first(
            "SELECT message FROM held_changes WHERE finishes = ?",
            [id],
            |row| text(row, 0),
        )
    }

    /// The oldest held message that waits for no other, and for no download.
    pub fn first_releasable(&self) -> Result<Option<String>> {
        let sql = "SELECT message FROM held_changes AS h WHERE behind ISNULL AND NOT EXISTS (
                     SELECT 1 FROM attachment_uses AS u CROSS JOIN attachment_transfers USING (sha256)
                     WHERE u.message = h.message AND file <> '' AND send ISNULL)
                   ORDER BY n LIMIT 1";
        self.first(sql, [], |row| text(row, 0))
    }

    /// Takes the message `id`, if it waits only for its files.
    pub fn take_message(&self, id: &str) -> Result<Option<Held>> {
        Ok(self.take_held("message = ? AND behind ISNULL", [id])?.pop())
    }

    pub fn take_behind(&self, id: &str) -> Result<Vec<Held>> {
        self.take_held("behind = ?", [id])
    }

    fn take_held(&self, which: &str, params: impl Params + Copy) -> Result<Vec<Held>> {
        let sql = format!("SELECT origin, change FROM held_changes WHERE {which} ORDER BY n");
        let rows = self.all(&sql, params, |row| Ok((maybe_text(row, 0)?, text(row, 1)?)))?;
        self.run(&format!("DELETE FROM held_changes WHERE {which}"), params)?;
        let parse = |(origin, change): (_, String)| {
            Some(Held {
                origin,
                numbered: serde_json::from_str(&change).ok()?,
            })
        };
        Ok(rows.into_iter().filter_map(parse).collect())
    }
}
