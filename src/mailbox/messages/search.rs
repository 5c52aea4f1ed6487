//! Finding mail by its words, parties and age.

use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::{before, page_size};
use crate::{
    mail::{
        address::{EVERYONE, check_address},
        bad_input::BadInput,
        error::Result,
        message::Envelope,
        time::parse_since,
        words::snippet,
    },
    mailbox::{Mailbox, let_others_write},
    store::{
        long_job::Job,
        search::{Criteria, phrases},
    },
};

const BATCH: i64 = 4000;
const MAX_TEXT: usize = 2000;

/// MCP shows the comment of each field.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchRequest {
    /// Plain words, all of which must match
    pub text: Option<String>,
    /// Sender
    pub from: Option<String>,
    /// Recipient
    pub to: Option<String>,
    /// A date, an instant, or an age such as 2h or 3d
    pub since: Option<String>,
    /// Default 50, at most 200
    pub limit: Option<i64>,
    /// The last id of the previous page
    pub before: Option<String>,
}

#[derive(Serialize)]
pub struct Hit {
    #[serde(flatten)]
    pub envelope: Envelope,
    pub snippet: String,
}

impl Mailbox {
    pub fn search(&self, query: &SearchRequest) -> Result<Vec<Hit>> {
        let (text, from, to) =
            (query.text.as_deref().unwrap_or_default(), query.from.as_deref(), query.to.as_deref());
        let length = text.chars().count();
        if length > MAX_TEXT {
            return Err(BadInput::SearchTooLong { length, limit: MAX_TEXT }.into());
        }
        for address in from.into_iter().chain(to.filter(|to| *to != EVERYONE)) {
            check_address(address)?;
        }
        let since = query.since.as_deref().map(|when| parse_since(when, self.now())).transpose()?;
        let limit = page_size(query.limit)?;
        if phrases(text).is_some() {
            self.catch_up()?;
        }
        let found = self.store.read(|tx| {
            tx.search(&Criteria {
                text,
                from,
                to,
                since,
                before: before(tx, query.before.as_deref())?,
                limit,
            })
        })?;
        Ok(found
            .into_iter()
            .map(|(envelope, body)| Hit { envelope, snippet: snippet(&body, text) })
            .collect())
    }

    /// Indexes what has arrived or changed, in batches that each stand if the process is killed.
    fn catch_up(&self) -> Result<()> {
        let (start, end, mut done) = self.store.read(|tx| {
            let end = tx.last_seq()?;
            Ok((tx.searchable()?, end, tx.is_searchable(end)?))
        })?;
        let job = self.store.long_job(Job::Index, end - start);
        while !done {
            let mut locked_at = Instant::now();
            done = self.store.write_derived(|tx| {
                locked_at = Instant::now();
                let reached = tx.index_more(end, BATCH)?;
                job.iter().for_each(|job| job.report(reached - start, end - start));
                Ok(reached >= end && !tx.reindex_stale(BATCH)?)
            })?;
            if !done {
                let_others_write(locked_at);
            }
        }
        Ok(())
    }
}
