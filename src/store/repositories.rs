//! The repositories that have been given a project.

use rusqlite::{Params, params};

use super::tx::queries;
use crate::mail::error::Result;

/// What tells one repository, or plain folder, from another.
#[derive(Clone, PartialEq)]
pub struct Repository {
    pub path: String,
    /// It follows the folder through a move, and is None where the file system cannot give it.
    pub folder_id: Option<String>,
    /// A digest of where the repository was cloned from.
    pub remote: Option<String>,
}

pub struct KnownRepository {
    /// It rises in the order in which repositories were first seen.
    pub id: i64,
    pub repository: Repository,
    pub project: String,
}

queries!(Repositories from repositories);

impl Repositories<'_> {
    fn select(&self, condition: &str, params: impl Params) -> Result<Vec<KnownRepository>> {
        let sql = format!(
            "SELECT id, path, folder_id, remote, project FROM known_repositories {condition} ORDER BY id"
        );
        self.all(&sql, params, |row| {
            let (id, path, folder_id, remote, project) = row.try_into()?;
            Ok(KnownRepository {
                id,
                repository: Repository {
                    path,
                    folder_id,
                    remote,
                },
                project,
            })
        })
    }

    pub fn list(&self) -> Result<Vec<KnownRepository>> {
        self.select("", [])
    }

    pub fn at(&self, path: &str) -> Result<Vec<KnownRepository>> {
        self.select("WHERE path = ?", [path])
    }

    /// Replaces the row `id`, or without one adds a row.
    pub fn put(&self, id: Option<i64>, repository: &Repository, project: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO known_repositories (id, path, folder_id, remote, project) VALUES (?, ?, ?, ?, ?)";
        self.run(
            sql,
            params![
                id,
                repository.path,
                repository.folder_id,
                repository.remote,
                project
            ],
        )
        .map(drop)
    }
}
