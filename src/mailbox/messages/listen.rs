//! Reporting each message once, with no state but a cursor.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        copy::State,
        cursor::Cursor,
        error::Result,
        message::{Envelope, Seq},
        task::Priority,
    },
    mailbox::{
        Mailbox,
        wait::{Check, WaitCondition},
    },
    store::{
        Tx,
        inbox::{Inbox, Only, Page},
        watches::WatchKind,
    },
};

/// The most messages that are held in memory, however far behind the reader is.
const BATCH: i64 = 100;

#[derive(Serialize, JsonSchema)]
pub struct Arrival {
    pub cursor: String,
    #[serde(flatten)]
    pub envelope: Envelope,
}

pub struct Arrivals {
    agent: Address,
    cursor: Cursor,
}

impl Mailbox {
    /// Fixes the starting point now, so that mail that arrives before the first check is reported.
    pub fn arrivals(&self, agent: Address, since: Option<&str>) -> Result<Arrivals> {
        let given = since
            .filter(|since| *since != "now")
            .map(Cursor::parse)
            .transpose()?;
        let end = self.store.read(|tx| tx.last_seq())?;
        let cursor = given.unwrap_or(Cursor {
            after: if since.is_some() { end } else { 0 },
            backlog_end: end,
        });
        if cursor.after.max(cursor.backlog_end) > end {
            return Err(BadInput::CursorAhead {
                given: cursor.to_string(),
            }
            .into());
        }
        Ok(Arrivals { agent, cursor })
    }
}

impl Arrivals {
    /// The next messages after the cursor.
    fn page(&self, tx: &Tx, inbox: &Inbox, only: Only) -> Result<Vec<(Seq, State)>> {
        let (Cursor { after, backlog_end }, page) = (
            self.cursor,
            Page {
                only,
                ..Page::oldest(BATCH)
            },
        );
        if self.cursor.is_in_backlog() {
            let backlog = tx.page(
                inbox,
                &State::is_unread,
                &Page {
                    after,
                    before: backlog_end + 1,
                    ..page
                },
            )?;
            if !backlog.is_empty() {
                return Ok(backlog);
            }
        }
        // An arrival is reported even if it has been read, since another reader may have got to it first.
        let is_kept = |state: &State| state.is_in_inbox() || state.is_failed();
        tx.page(
            inbox,
            &is_kept,
            &Page {
                after: after.max(backlog_end),
                ..page
            },
        )
    }
}

impl WaitCondition for Arrivals {
    type Found = Vec<Arrival>;

    fn watch_kind(&self) -> WatchKind {
        WatchKind::Listen
    }

    fn agent(&self) -> &Address {
        &self.agent
    }

    fn check(&mut self, mailbox: &Mailbox) -> Result<Check<Vec<Arrival>>> {
        let Cursor { after, backlog_end } = self.cursor;
        let found = mailbox.store.read(|tx| {
            let inbox = tx.inbox(&self.agent)?;
            let page = self.page(tx, &inbox, Only::Any)?;
            let found: Vec<_> = page
                .into_iter()
                .map(|(seq, _)| tx.envelope(seq))
                .collect::<Result<_>>()?;
            let is_all_fyi = !found.is_empty()
                && found
                    .iter()
                    .all(|message| message.headers.priority == Priority::Fyi);
            Ok((!is_all_fyi || !self.page(tx, &inbox, Only::NotFyi)?.is_empty()).then_some(found))
        })?;
        // A line of `listen` wakes its reader, so an fyi waits for the next message that may.
        let Some(found) = found else {
            return Ok(Check::Nothing(None));
        };
        self.cursor.after = found.last().map_or(after.max(backlog_end), |last| last.seq);
        let arrival = |envelope: Envelope| Arrival {
            cursor: Cursor {
                after: envelope.seq,
                backlog_end,
            }
            .to_string(),
            envelope,
        };
        Ok(if found.is_empty() {
            Check::Nothing(None)
        } else {
            Check::Found(found.into_iter().map(arrival).collect())
        })
    }
}
