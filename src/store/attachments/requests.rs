//! Other machines' requests for files. Only the latest word of each machine on each file counts.

use rusqlite::params;

use super::hex;
use crate::{
    mail::{attachment::Hash, error::Result, file_change::Stuck},
    store::tx::{queries, text},
};

pub struct FileRequest {
    pub sha256: Hash,
    pub machine: String,
    /// The number of its change.
    pub n: i64,
    pub stuck: Vec<Stuck>,
    /// Since when this machine has had both the request and the content.
    pub since: i64,
}

queries!(FileRequests from file_requests);

impl FileRequests<'_> {
    /// Records the change `n` of `machine`: a request, or with no `stuck` that it has the file.
    pub fn put(&self, sha256: &Hash, machine: &str, n: i64, stuck: Option<&[Stuck]>) -> Result<()> {
        self.run(
            "INSERT INTO file_requests VALUES (?, ?, ?, ?, ?) ON CONFLICT (sha256, machine)
             DO UPDATE SET n = excluded.n, stuck = excluded.stuck, since = excluded.since WHERE excluded.n > n",
            params![
                &**sha256,
                machine,
                n,
                serde_json::json!(stuck).to_string(),
                stuck.map(|_| self.now_ms())
            ],
        )
        .map(drop)
    }

    /// The open requests for contents that are here, oldest first.
    pub fn open(&self) -> Result<Vec<FileRequest>> {
        let sql = "SELECT sha256, machine, n, stuck, since FROM file_requests AS r INDEXED BY file_requests_open
                   WHERE since NOT NULL AND EXISTS (SELECT 1 FROM attachment_chunks WHERE content = r.sha256)
                   ORDER BY since";
        self.all(sql, [], |row| {
            Ok(FileRequest {
                sha256: hex(row, 0)?,
                machine: text(row, 1)?,
                n: row.get(2)?,
                stuck: serde_json::from_str(&text(row, 3)?).unwrap_or_default(),
                since: row.get(4)?,
            })
        })
    }

    /// Gives false if the request has been closed or replaced meanwhile.
    pub fn close(&self, request: &FileRequest) -> Result<bool> {
        let sql = "UPDATE file_requests SET since = NULL WHERE sha256 = ? AND machine = ? AND n = ? AND since NOT NULL";
        Ok(self.run(sql, params![&*request.sha256, request.machine, request.n])? == 1)
    }

    pub fn close_all(&self, sha256: &Hash) -> Result<()> {
        let sql = "UPDATE file_requests SET since = NULL WHERE sha256 = ?";
        self.run(sql, [&**sha256]).map(drop)
    }

    /// The content has just come, so the wait for this machine's turn begins.
    pub(super) fn restart(&self, sha256: &Hash) -> Result<()> {
        let sql = "UPDATE file_requests SET since = ? WHERE sha256 = ? AND since NOT NULL";
        self.run(sql, params![self.now_ms(), &**sha256]).map(drop)
    }

    pub(super) fn remove(&self, sha256: &Hash) -> Result<()> {
        self.run("DELETE FROM file_requests WHERE sha256 = ?", [&**sha256])
            .map(drop)
    }
}
