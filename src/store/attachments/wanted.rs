//! The contents that relayed messages lack here, and when other machines are next asked for each.

use rusqlite::{Params, params};

use super::hex;
use crate::{
    mail::{
        attachment::{Attachment, Hash},
        change::Change,
        error::Result,
        file_change::{FileChange, FileStep},
    },
    store::tx::{queries, text},
};

/// For how long a download may stand still before the first request.
const FIRST_PATIENCE_MS: i64 = 5000;
/// The longest wait is about four months.
const MAX_DOUBLINGS: i64 = 21;

pub struct Want {
    pub sha256: Hash,
    pub size: u32,
    /// An address in the project of a message that lacks the content.
    pub agent: String,
    /// How many times an offer has followed a request.
    answered: i64,
    /// How many requests there have been since the last offer.
    unanswered: i64,
}

impl Want {
    /// Each answer doubles it, so that it outgrows the pauses of a slow upload. A request stays open on the machines
    /// that have read it, so one that has no answer is repeated ever more seldom.
    fn patience_ms(&self) -> i64 {
        FIRST_PATIENCE_MS << (self.answered + 3 * self.unanswered).clamp(0, MAX_DOUBLINGS)
    }
}

queries!(WantedFiles from wanted_files);

impl WantedFiles<'_> {
    fn select(&self, which: &str, params: impl Params) -> Result<Vec<Want>> {
        let sql =
            format!("SELECT sha256, size, agent, answered, unanswered FROM wanted_files {which}");
        self.all(&sql, params, |row| {
            Ok(Want {
                sha256: hex(row, 0)?,
                size: row.get(1)?,
                agent: text(row, 2)?,
                answered: row.get(3)?,
                unanswered: row.get(4)?,
            })
        })
    }

    pub fn get(&self, sha256: &Hash) -> Result<Option<Want>> {
        Ok(self.select("WHERE sha256 = ?", [&**sha256])?.pop())
    }

    /// Those whose time to ask has come.
    pub fn due(&self) -> Result<Vec<Want>> {
        self.select("WHERE ask_at <= ?", [self.now_ms()])
    }

    /// Starts the wait afresh, for a new message in the project of `agent`. Its sender may not know of earlier requests.
    pub fn add(&self, attachment: &Attachment, agent: &str) -> Result<()> {
        self.run(
            "INSERT INTO wanted_files (sha256, size, agent, ask_at) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (sha256)
             DO UPDATE SET size = ?2, agent = ?3, ask_at = ?4, answered = min(1, answered + unanswered), unanswered = 0",
            params![
                &*attachment.sha256,
                attachment.size,
                agent,
                self.now_ms() + FIRST_PATIENCE_MS
            ],
        )
        .map(drop)
    }

    /// Records the counts of `want`, and starts its wait again.
    fn put(&self, want: &Want) -> Result<()> {
        self.run(
            "UPDATE wanted_files SET answered = ?, unanswered = ?, ask_at = ? WHERE sha256 = ?",
            params![
                want.answered,
                want.unanswered,
                self.now_ms() + want.patience_ms(),
                &*want.sha256
            ],
        )
        .map(drop)
    }

    pub fn note_request(&self, want: Want) -> Result<()> {
        self.put(&Want {
            unanswered: want.unanswered + 1,
            ..want
        })
    }

    pub fn note_offer(&self, want: Want) -> Result<()> {
        self.put(&Want {
            answered: want.answered + want.unanswered.min(1),
            unanswered: 0,
            ..want
        })
    }

    /// A chunk that comes by itself answers as well as an offer.
    pub fn note_chunk(&self, sha256: &Hash) -> Result<()> {
        self.get(sha256)?
            .map_or(Ok(()), |want| self.note_offer(want))
    }

    /// The content is here. If other machines have been asked for it, they are told.
    pub(super) fn fulfil(&self, sha256: &Hash) -> Result<()> {
        let Some(want) = self.get(sha256)? else {
            return Ok(());
        };
        if want.answered + want.unanswered > 0 && self.machine().is_some() {
            self.queue_step(&want.agent, sha256, FileStep::Received)?;
        }
        self.remove(sha256)
    }

    pub fn remove(&self, sha256: &Hash) -> Result<()> {
        self.run("DELETE FROM wanted_files WHERE sha256 = ?", [&**sha256])
            .map(drop)
    }

    pub fn queue_step(&self, agent: &str, sha256: &Hash, step: FileStep) -> Result<()> {
        let change = Change::File(FileChange {
            agent: agent.into(),
            sha256: sha256.clone(),
            step,
        });
        self.outbox().queue(None, None, &change).map(drop)
    }
}
