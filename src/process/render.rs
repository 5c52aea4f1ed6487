//! The answers that the command line and the MCP server have in common.
//!
//! Each puts advice for a model around an answer of the core, and leaves out its counts that are zero. `Row` is
//! the form in which the front end shows a message.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    advice::{NextCalls, note_if, open_tasks_hint},
    keys::{OtherKeys, Reworded},
    output, parts,
};
use crate::{
    mail::{json::is_zero, message::Envelope, page::PAGE_BYTES, terms::Terms},
    mailbox::{
        Mailbox,
        messages::{
            ack::Acked,
            next::NextSteps,
            read::{ReadResult, Reading},
            send::{Receipt, Sent},
            watch::Unread,
        },
        tasks::finish::Finished,
    },
};

#[derive(Serialize)]
pub struct SendAnswer<Row> {
    #[serde(flatten)]
    receipts: Receipts<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(flatten)]
    next: Option<NextCalls>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Receipts<Row> {
    One(Row),
    Many { messages: Vec<Row>, count: usize },
}

impl<Row> SendAnswer<Row> {
    pub fn new<'a>(
        mailbox: &Mailbox,
        sent: &'a Sent,
        row: impl Fn(&'a Receipt) -> Row,
        terms: &dyn Terms,
    ) -> Self {
        let first = sent.receipts.first();
        Self {
            receipts: match &sent.receipts[..] {
                [one] if !sent.is_for_many => Receipts::One(row(one)),
                many => Receipts::Many {
                    messages: many.iter().map(row).collect(),
                    count: many.len(),
                },
            },
            note: note_if(sent.inherits_subject && first.is_some()),
            warnings: sent.warnings(terms),
            next: first.and_then(|receipt| NextCalls::if_lapsed(mailbox, &receipt.from, terms)),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct FinishAnswer<'a> {
    #[serde(flatten)]
    finished: OtherKeys<&'a Finished>,
    #[serde(flatten)]
    next: Option<NextCalls>,
}

impl Reworded for Finished {
    const KEYS: &'static [&'static str] = &[];
}

impl<'a> FinishAnswer<'a> {
    pub fn new(mailbox: &Mailbox, agent: &str, finished: &'a Finished, terms: &dyn Terms) -> Self {
        Self {
            finished: OtherKeys(finished),
            next: NextCalls::if_lapsed(mailbox, agent, terms),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ReadAnswer<'a, Row> {
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    messages: &'a [Row],
    count: usize,
    #[serde(skip_serializing_if = "is_zero")]
    remaining: i64,
    #[serde(flatten)]
    others: OtherKeys<ReadResult<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    hint: Option<String>,
    #[serde(flatten)]
    next: NextCalls,
}

impl Reworded for ReadResult<'_> {
    const KEYS: &'static [&'static str] = &["messages", "remaining"];
}

impl<'a, Row> ReadAnswer<'a, Row> {
    /// `rows` stand for the first messages of `reading`. `has_text` says whether they hold a sender's words.
    pub fn new(
        agent: &'a str,
        reading: &'a Reading,
        rows: &'a [Row],
        has_text: bool,
        terms: &dyn Terms,
    ) -> Self {
        let mut result = reading.result(rows.len());
        let tasks = result.messages.iter();
        let tasks = tasks.filter(|message| message.is_open_task() && message.to == agent);
        let tasks = Vec::from_iter(tasks.map(|message| &message.envelope));
        let hint = result
            .open_tasks
            .map(|open| open_tasks_hint(agent, open, &tasks, terms));
        // The rows take the place of the messages, which would be serialised only to be left out.
        result.messages.clear();
        Self {
            agent,
            note: note_if(has_text),
            messages: rows,
            count: rows.len(),
            remaining: result.remaining,
            hint,
            others: OtherKeys(result),
            next: NextCalls::new(agent, &reading.next_steps(rows.len()), terms),
        }
    }
}

impl<Row: Serialize> ReadAnswer<'_, Row> {
    /// The answer's JSON, with a warning if its one message is larger than a page.
    pub fn text(&self, reading: &Reading, terms: &dyn Terms, is_compact: bool) -> String {
        fn write(answer: &impl Serialize, is_compact: bool) -> String {
            if is_compact {
                output::compact(answer)
            } else {
                output::render(answer)
            }
        }
        let text = write(self, is_compact);
        match reading
            .sole_message(self.count)
            .filter(|_| text.len() >= PAGE_BYTES)
        {
            None => text,
            message => write(
                &parts::with_warning(output::to_value(self), message, terms),
                is_compact,
            ),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct WatchAnswer<'a, Row> {
    agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    messages: Vec<Row>,
    count: usize,
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(skip)]
    remaining: i64,
    timeout: bool,
    #[serde(flatten)]
    others: OtherKeys<&'a Unread>,
    #[serde(flatten)]
    next: NextCalls,
}

impl Reworded for Unread {
    const KEYS: &'static [&'static str] = &["messages", "remaining"];
}

impl<'a, Row> WatchAnswer<'a, Row> {
    pub fn new(
        agent: &'a str,
        unread: &'a Unread,
        shown: usize,
        row: impl Fn(&'a Envelope) -> Row,
        steps: &NextSteps,
        terms: &dyn Terms,
    ) -> Self {
        Self {
            agent,
            note: note_if(!unread.messages.is_empty()),
            messages: unread.messages[..shown].iter().map(row).collect(),
            count: shown,
            remaining: unread.remaining + (unread.messages.len() - shown) as i64,
            timeout: unread.messages.is_empty(),
            others: OtherKeys(unread),
            next: NextCalls::new(agent, steps, terms),
        }
    }
}

/// `Ids` is the form in which the front end lists what was acknowledged.
#[derive(Serialize, JsonSchema)]
pub struct AckAnswer<'a, Ids> {
    agent: &'a str,
    #[serde(flatten)]
    ids: Ids,
    #[serde(skip_serializing_if = "is_zero")]
    skipped_unread: i64,
    #[serde(skip_serializing_if = "is_zero")]
    skipped_busy: i64,
    #[serde(flatten)]
    others: OtherKeys<&'a Acked>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(flatten)]
    next: NextCalls,
}

impl Reworded for Acked {
    const KEYS: &'static [&'static str] = &["ids", "skippedUnread", "skippedBusy"];
}

impl<'a, Ids> AckAnswer<'a, Ids> {
    pub fn new(agent: &'a str, acked: &'a Acked, ids: Ids, terms: &dyn Terms) -> Self {
        Self {
            agent,
            ids,
            skipped_unread: acked.skipped_unread,
            skipped_busy: acked.skipped_busy,
            others: OtherKeys(acked),
            hint: acked
                .open_tasks
                .map(|open| open_tasks_hint(agent, open, &[], terms)),
            next: NextCalls::new(agent, &acked.next_steps, terms),
        }
    }
}
