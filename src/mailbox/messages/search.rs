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
        message::{Envelope, Seq},
        words::snippet,
    },
    mailbox::{Mailbox, let_others_write},
    platform::local_time::parse_since,
    store::{
        Tx,
        long_job::Job,
        search::{Criteria, phrases},
    },
};

const BATCH: i64 = 4000;
/// Taking a message out of the index costs about this many times as much as putting it in.
const REMOVAL_COST: i64 = 100;
const MAX_TEXT: usize = 2000;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchRequest {
    /// Words that must all match
    ///
    /// Plain words, all of which must be in the subject or the body.
    pub text: Option<String>,
    /// Sender
    pub from: Option<String>,
    /// Recipient
    pub to: Option<String>,
    /// A date, instant or age (2h, 3d)
    #[schemars(extend("tsType" = "string | Date"))]
    pub since: Option<String>,
    /// Default 50, max 200
    ///
    /// Default: 50. More than 200 is taken as 200.
    pub limit: Option<i64>,
    /// Last id of the previous page
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub envelope: Envelope,
    pub snippet: String,
}

impl Mailbox {
    pub fn search(&self, query: &SearchRequest) -> Result<Vec<Hit>> {
        let text = query.text.as_deref().unwrap_or_default();
        let from = query.from.as_deref();
        let to = query.to.as_deref();
        let length = text.chars().count();
        if length > MAX_TEXT {
            return Err(BadInput::SearchTooLong {
                length,
                limit: MAX_TEXT,
            }
            .into());
        }
        for address in from.into_iter().chain(to.filter(|to| *to != EVERYONE)) {
            check_address(address)?;
        }
        let since = query
            .since
            .as_deref()
            .map(|when| parse_since(when, self.now()))
            .transpose()?;
        let limit = page_size(query.limit)?;
        let found = loop {
            let end = if phrases(text).is_some() {
                self.catch_up()?
            } else {
                0
            };
            let found = self.store.read(|tx| {
                let criteria = Criteria {
                    text,
                    from,
                    to,
                    since,
                    before: before(tx, query.before.as_deref())?,
                    limit,
                };
                // Another process may have dropped the index since it caught up.
                (tx.search_index().searchable()? >= end)
                    .then(|| tx.search_index().find(&criteria))
                    .transpose()
            })?;
            if let Some(found) = found {
                break found;
            }
        };
        Ok(found
            .into_iter()
            .map(|(envelope, body)| Hit {
                envelope,
                snippet: snippet(&body, text),
            })
            .collect())
    }

    /// Indexes what has arrived or changed, in batches that each stand if the process is killed. Gives the last
    /// message that the index then has.
    fn catch_up(&self) -> Result<Seq> {
        self.refresh_index()?;
        let (start, end) = self
            .store
            .read(|tx| Ok((tx.search_index().searchable()?, tx.last_seq()?)))?;
        if start < end {
            let job = self.store.long_job(Job::Index, end - start);
            self.write_in_batches(|tx| {
                let reached = tx.search_index().index_more(end, BATCH)?;
                job.iter()
                    .for_each(|job| job.report(reached - start, end - start));
                Ok(reached < end)
            })?;
        }
        Ok(end)
    }

    /// Takes the former words of changed and deleted messages out of the index. If building the index again is the
    /// smaller job, this drops it and leaves that to the next search.
    pub(in crate::mailbox) fn refresh_index(&self) -> Result<()> {
        let (stale, total) = self.store.read(|tx| {
            Ok((
                tx.search_index().count_stale()?,
                tx.count_messages_quickly()?,
            ))
        })?;
        if stale * REMOVAL_COST > total.max(BATCH) {
            let _job = self.store.long_job(Job::Index, total + stale);
            self.store.write_derived(|tx| tx.search_index().discard())
        } else if stale > 0 {
            self.write_in_batches(|tx| tx.search_index().reindex_stale(BATCH / REMOVAL_COST))
        } else {
            Ok(())
        }
    }

    /// Repeats `batch` for as long as it says that there is more, and lets other writers in between.
    fn write_in_batches(&self, batch: impl Fn(&Tx) -> Result<bool>) -> Result<()> {
        loop {
            let (locked_at, has_more) = self
                .store
                .write_derived(|tx| Ok((Instant::now(), batch(tx)?)))?;
            if !has_more {
                return Ok(());
            }
            let_others_write(locked_at);
        }
    }
}
