//! Keeping one project's mail from another, for the MCP server. Every query by which a caller can find a message that
//! is not its own has the condition `IS_VISIBLE`.

use super::{Store, Tx};
use crate::mail::{error::Result, message::Seq};

/// Whether the row's `sender` and `recipient` let `:project` see it. The postmaster writes for every project, and so
/// belongs to none. Bind `Tx::project` to the parameter.
pub(super) const IS_VISIBLE: &str = "(:project ISNULL OR recipient = '*' \
    OR instr(nullif(sender, 'agent-mail:postmaster'), :project || ':') = 1 \
    OR instr(nullif(recipient, 'agent-mail:postmaster'), :project || ':') = 1)";

impl Store {
    /// From now on, ids, searches and lists of tasks find only broadcasts, and mail to or from `project`.
    pub fn show_only(&self, project: &str) {
        self.project.replace(Some(project.into()));
    }

    pub fn project(&self) -> Option<String> {
        self.project.borrow().clone()
    }
}

impl Tx<'_> {
    /// The project that `show_only` has set.
    pub fn project(&self) -> Option<&str> {
        self.project.as_deref()
    }

    pub fn is_visible(&self, seq: Seq) -> Result<bool> {
        let Some(project) = self.project() else {
            return Ok(true);
        };
        Ok(self.number(
            &format!("SELECT 1 FROM messages WHERE seq = ? AND {IS_VISIBLE}"),
            (seq, project),
        )? == 1)
    }
}
