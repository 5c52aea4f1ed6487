//! Finding an id from its first characters.

use std::collections::BTreeSet;

use super::{Tx, tx::text, visibility::IS_VISIBLE};
use crate::mail::{
    bad_input::BadInput,
    error::{Result, is_short_id},
};

const MAX_LISTED: usize = 10;

/// The query for the first ids in `table` that start with the first parameter.
fn starting_with(table: &str, condition: &str) -> String {
    let limit = MAX_LISTED + 1;
    format!(
        "SELECT id FROM {table} WHERE id >= ?1 AND id < ?1 || char(0x10ffff) AND {condition} ORDER BY id LIMIT {limit}"
    )
}

impl Tx<'_> {
    /// The id of the one message that `given` is the start of, or else `given` itself.
    pub fn whole_id(&self, given: &str) -> Result<String> {
        self.whole_id_among(given, |start| {
            self.all(
                &starting_with("messages", IS_VISIBLE),
                (start, self.project()),
                |row| text(row, 0),
            )
        })
    }

    /// The same among the messages that `delete` has removed.
    pub(super) fn whole_removed_id(&self, given: &str) -> Result<String> {
        self.whole_id_among(given, |start| {
            self.all(&starting_with("removed", "1"), [start], |row| text(row, 0))
        })
    }

    fn whole_id_among(
        &self,
        given: &str,
        ids_starting_with: impl Fn(&str) -> Result<Vec<String>>,
    ) -> Result<String> {
        if !is_short_id(given) {
            return Ok(given.into());
        }
        let mut matches = BTreeSet::new();
        for start in [given.to_ascii_lowercase(), given.to_ascii_uppercase()] {
            matches.extend(ids_starting_with(&start)?);
        }
        // Another tool may have stored a short id, and that must not be taken for the start of a longer one.
        if matches.len() > 1 && !matches.iter().any(|id| id.eq_ignore_ascii_case(given)) {
            let has_more = matches.len() > MAX_LISTED;
            let describe = |id: String| {
                let found = self
                    .find(&id)?
                    .map(|message| format!("{id} ({} to {})", message.from, message.to));
                Ok(found.unwrap_or(id))
            };
            let matches = matches
                .into_iter()
                .take(MAX_LISTED)
                .map(describe)
                .collect::<Result<_>>()?;
            return Err(BadInput::AmbiguousId {
                given: given.into(),
                matches,
                has_more,
            }
            .into());
        }
        Ok(matches
            .into_iter()
            .min_by_key(String::len)
            .unwrap_or(given.into()))
    }
}
