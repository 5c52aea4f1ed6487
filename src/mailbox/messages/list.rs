//! Pages of a folder, newest first, without bodies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        copy::{DeliveryStatus, Folder, State},
        error::Result,
        message::{Envelope, Seq},
    },
    mailbox::{Mailbox, count_or},
    store::{
        Tx,
        inbox::{Filter, Page},
    },
};

pub const DEFAULT_LIMIT: i64 = 50;
pub const MAX_LIMIT: i64 = 200;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListRequest {
    /// inbox (default), sent, archive or failed
    pub folder: Option<String>,
    /// Default 50, max 200
    ///
    /// Default: 50. More than 200 is taken as 200.
    pub limit: Option<i64>,
    /// Rows to skip
    pub offset: Option<i64>,
    /// Last id of the previous page
    ///
    /// The last id of the previous page. Unlike `offset`, it is stable while mail arrives.
    pub before: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    #[serde(flatten)]
    pub envelope: Envelope,
    #[serde(flatten)]
    pub detail: Detail,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Detail {
    #[schemars(title = "InboxRow")]
    Received { read: bool },
    #[schemars(title = "SentRow")]
    Sent { delivery_status: DeliveryStatus },
    #[schemars(title = "FailedRow")]
    Failed {
        read: bool,
        presentations: i64,
        reason: String,
    },
}

pub(in crate::mailbox) fn page_size(limit: Option<i64>) -> Result<i64> {
    Ok(count_or("limit", limit, DEFAULT_LIMIT)?.min(MAX_LIMIT))
}

pub(in crate::mailbox) fn before(tx: &Tx, id: Option<&str>) -> Result<Seq> {
    id.map_or(Ok(Seq::MAX), |id| tx.position(id))
}

fn sent_row(tx: &Tx, envelope: Envelope) -> Result<Row> {
    let delivery_status = match envelope.is_broadcast() {
        true if tx.copies().is_read_by_anyone(&envelope)? => DeliveryStatus::Read,
        true => DeliveryStatus::Pending,
        false => tx.copies().get(envelope.seq, &envelope.to)?.state.status(),
    };
    Ok(Row {
        envelope,
        detail: Detail::Sent { delivery_status },
    })
}

fn received_row(tx: &Tx, agent: &str, seq: Seq, state: &State) -> Result<Row> {
    let detail = if state.is_failed() {
        let copy = tx.copies().get(seq, agent)?;
        Detail::Failed {
            read: state.read,
            presentations: copy.presentations,
            reason: copy.reason.unwrap_or_default(),
        }
    } else {
        Detail::Received { read: state.read }
    };
    Ok(Row {
        envelope: tx.envelope(seq)?,
        detail,
    })
}

impl Mailbox {
    pub fn list(&self, agent: &Address, options: &ListRequest) -> Result<Vec<Row>> {
        let received: Option<Filter> = match options.folder.as_deref().unwrap_or("inbox") {
            "inbox" => Some(&State::is_in_inbox),
            "archive" => Some(&|state| state.folder == Folder::Archive),
            "failed" => Some(&State::is_failed),
            "sent" => None,
            other => {
                return Err(BadInput::Folder {
                    given: other.into(),
                }
                .into());
            }
        };
        if options.offset.is_some() && options.before.is_some() {
            return Err(BadInput::conflict(
                "offset",
                "before",
                "Keep the second, which is stable while mail arrives.",
            )
            .into());
        }
        let limit = page_size(options.limit)?;
        let offset = count_or("offset", options.offset, 0)?;
        self.store.read(|tx| {
            let before = before(tx, options.before.as_deref())?;
            let page = Page {
                before,
                offset,
                newest_first: true,
                ..Page::oldest(limit)
            };
            let Some(wanted) = received else {
                return tx
                    .sent(agent, &page)?
                    .into_iter()
                    .map(|envelope| sent_row(tx, envelope))
                    .collect();
            };
            let found = tx.page(&tx.inbox(agent)?, wanted, &page)?;
            found
                .iter()
                .map(|(seq, state)| received_row(tx, agent, *seq, state))
                .collect()
        })
    }
}
