//! What each tool does.

use std::path::{Path, PathBuf};
use std::{
    sync::mpsc::{Receiver, SyncSender},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    arguments::Arguments, notices::for_tools, spare::Borrowed, terms::ToolTerms,
    transport::AfterWrite,
};
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        draft::{Draft, To},
        error::{Error, Result},
        page,
        task_error::TaskError,
        text::clip,
    },
    mailbox::{
        Mailbox,
        messages::{
            ack::SelectionRequest, list::ListRequest, read::ReadRequest, search::SearchRequest,
            send::Sent, show::ShowRequest, watch::UnreadMail,
        },
        tasks::{cancel::CancelRequest, finish::FinishRequest, reassign::ReassignRequest},
        team::{
            membership::JoinRequest,
            reservations::{ReserveRequest, UnreserveRequest},
            status::StatusRequest,
        },
    },
    platform::paths,
    platform::{paths::real_path, repository::Checkout},
    process::{
        advice::{NOTE, note_if, rest_of_list},
        output::{self, snake, without_empty},
        parts,
        render::{AckAnswer, FinishAnswer, ReadAnswer, SendAnswer, WatchAnswer},
        waiting::Waiting,
    },
    runtimes::server::Caller,
};

/// Under the 60 seconds after which most clients give up on a call.
const WAIT_SECONDS: f64 = 45.0;
const MAX_WAIT_SECONDS: f64 = 3600.0;

pub struct Call {
    /// It shows only the mail of the caller's project.
    pub mailbox: Borrowed,
    /// The caller's address.
    pub agent: Address,
    pub arguments: Arguments,
    pub caller: Caller,
    pub abandoned: CancellationToken,
    pub nudges: (SyncSender<()>, Receiver<()>),
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct AddressArgument {
    /// A free address in your project
    agent: String,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct ReadArguments {
    /// An id: show its thread, marking nothing
    thread: String,
    /// To skip, with thread, all or unacked
    offset: i64,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct PartArgument {
    /// Of a cut message; from 1
    part: i64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitArguments {
    /// Default 45
    timeout_seconds: Option<f64>,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct ReleaseArgument {
    /// Release these; with none, all
    release: bool,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct TaskArgument {
    /// Its id
    id: String,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct ReassignArguments {
    /// Who is to do it now
    #[schemars(extend("format" = "addresses"))]
    reassign_to: String,
    /// Whoever of them is free
    any: bool,
    /// Its new deadline
    due: String,
}

impl Call {
    fn id(&mut self) -> Result<String> {
        self.arguments.take_text("id").ok_or(Error::Missing(
            "Give id: the id of the task or message.".into(),
        ))
    }
}

pub struct Answer {
    pub blocks: Vec<String>,
    /// To be run once the result has been written.
    pub after_write: Option<AfterWrite>,
}

fn answer_blocks(blocks: Vec<String>) -> Result<Answer> {
    Ok(Answer {
        blocks,
        after_write: None,
    })
}

pub fn answer(result: &impl Serialize) -> Result<Answer> {
    answer_blocks(vec![output::compact(result)])
}

/// An array of `rows`, with the note in a second block. Gemini CLI fails a call whose first block is an array,
/// so it gets one object, with the rows under `key`.
fn row_blocks(caller: &Caller, key: &str, rows: Value, note: Option<&str>) -> Vec<String> {
    if caller
        .runtime
        .is_some_and(|runtime| runtime.needs_object_results())
    {
        return vec![without_empty(json!({ "note": note, key: rows }), &["note"]).to_string()];
    }
    [rows.to_string()]
        .into_iter()
        .chain(note.map(Into::into))
        .collect()
}

/// The answer that lists mail. A runtime gets as many rows as fit in a page, and is told how to get the rest.
fn answer_page(caller: &Caller, key: &str, rows: &[impl Serialize]) -> Result<Answer> {
    let rows: Vec<_> = rows.iter().map(snake).collect();
    let first = |shown: usize| {
        let note = match rows.len() - shown {
            0 => note_if(shown > 0).map(Into::into),
            left => {
                let last_id = rows[shown - 1]["id"].as_str().unwrap_or_default();
                Some(format!(
                    "{NOTE} {}",
                    rest_of_list(left, last_id, &ToolTerms)
                ))
            }
        };
        row_blocks(caller, key, rows[..shown].into(), note.as_deref())
    };
    let (shown, _) = page::fit(caller.runtime.is_some(), rows.len(), |shown| {
        first(shown).join("\n")
    });
    answer_blocks(first(shown))
}

pub fn send(mut call: Call) -> Result<Answer> {
    let mut draft: Draft = call.arguments.request()?;
    draft.from = Some(call.agent.to_string());
    draft.cwd = Some(paths::locate(
        &draft.cwd.unwrap_or_default().to_string_lossy(),
        Some(&call.caller.folder),
    ));
    answer_sent(&call.mailbox, &call.mailbox.send(vec![draft])?)
}

fn answer_sent(mailbox: &Mailbox, sent: &Sent) -> Result<Answer> {
    // The warnings of all the receipts are shown together.
    let row = |receipt: &_| {
        let mut row = snake(receipt);
        row["warnings"].take();
        without_empty(row, &["duplicate", "warnings"])
    };
    answer(&SendAnswer::new(mailbox, sent, row, &ToolTerms))
}

/// The server runs outside the agent's sandbox, so it looks into no repository but the agent's own.
fn own_worktree(own: PathBuf, given: Option<PathBuf>) -> Result<PathBuf> {
    let Some(folder) = given.map(|given| own.join(given)) else {
        return Ok(own);
    };
    let repository = |folder: &Path| Checkout::containing(folder).repository().to_owned();
    let is_own =
        real_path(&folder).starts_with(real_path(&own)) || repository(&folder) == repository(&own);
    if folder.is_dir() && is_own {
        return Ok(folder);
    }
    Err(Error::Missing(format!(
        "cwd must be a folder within yours, or in another worktree of your repository, got {}. Leave it out, or run `agent-mail finish` in a shell there.",
        clip(&folder.to_string_lossy())
    )))
}

pub fn finish(mut call: Call) -> Result<Answer> {
    let id = call.id()?;
    let agent = call.agent;
    let mut request: FinishRequest = call.arguments.request()?;
    request.cwd = Some(own_worktree(call.caller.folder, request.cwd)?);
    let finished = call.mailbox.finish(&agent, &id, request)?;
    answer(&FinishAnswer::new(
        &call.mailbox,
        &agent,
        &finished,
        &ToolTerms,
    ))
}

pub fn tasks(
    Call {
        mailbox,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let rows = mailbox.tasks(&arguments.request()?)?;
    answer_page(&caller, "tasks", &rows)
}

pub fn cancel(mut call: Call) -> Result<Answer> {
    let id = call.id()?;
    let Call {
        mailbox,
        agent,
        mut arguments,
        ..
    } = call;
    let to = arguments.take_text("reassignTo").map(To::One);
    let any = arguments.take_switch("any");
    let due = arguments.take_text("due");
    let request: CancelRequest = arguments.request()?;
    match to {
        None if any || due.is_some() => Err(TaskError::Needs {
            option: if any { "any" } else { "due" },
            needs: "reassign_to",
        }
        .into()),
        None => answer(&snake(mailbox.cancel(&agent, &id, &request)?)),
        to => {
            let request = ReassignRequest {
                to,
                any,
                note: request.reason,
                due,
                by: None,
            };
            answer_sent(&mailbox, &mailbox.reassign(&agent, &id, request)?.into())
        }
    }
}

pub fn read(
    Call {
        mailbox,
        agent,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let thread = arguments.take_text("thread");
    let request = ReadRequest {
        offset: arguments.take_integer("offset"),
        ..arguments.request()?
    };
    let reading = match &thread {
        Some(id) => Some(mailbox.peek_thread(&agent, id, &request)?)
            .filter(|reading| reading.messages().len() > 0)
            .ok_or_else(|| Error::no_message(id))?,
        None => mailbox.peek(&agent, &request)?,
    };
    let rows: Vec<_> = reading
        .messages()
        .map(|stamped| snake(for_tools(&stamped.message, &agent)))
        .collect();
    // Mail that is to be marked is paged even if a limit is given, because models fill one in unasked.
    let is_paged = thread.is_none() || caller.runtime.is_some();
    let (shown, text) = page::fit(is_paged, rows.len(), |shown| {
        let answer = ReadAnswer::new(&agent, &reading, &rows[..shown], shown > 0, &ToolTerms);
        answer.text(&reading, &ToolTerms, true)
    });
    let mark = move || {
        if let Err(error) = mailbox.mark(&reading, shown) {
            output::warning(&format!(
                "{error} The mail was not marked, and will be shown again."
            ));
        }
    };
    Ok(Answer {
        blocks: vec![text],
        after_write: Some(Box::new(mark)),
    })
}

pub fn list(mut call: Call) -> Result<Answer> {
    let mut request: ListRequest = call.arguments.request()?;
    // Models fill in an offset of 0 unasked, also beside `before`.
    request.offset.take_if(|offset| *offset == 0);
    let rows = call.mailbox.list(&call.agent, &request)?;
    answer_page(&call.caller, "messages", &rows)
}

pub fn show(mut call: Call) -> Result<Answer> {
    // Models fill in a 0 unasked.
    let part = call
        .arguments
        .take_integer("part")
        .filter(|part| *part != 0);
    let ShowRequest { id } = call.arguments.request()?;
    let mut shown = call.mailbox.show(&id)?;
    shown.message = for_tools(&shown.message, &call.agent);
    answer(&parts::show(&shown, part, &ToolTerms)?)
}

pub fn search(
    Call {
        mailbox,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let hits = mailbox.search(&arguments.request::<SearchRequest>()?)?;
    answer_page(&caller, "messages", &hits)
}

#[derive(Serialize)]
struct Ids<'a> {
    count: usize,
    ids: &'a [String],
}

pub fn ack(mut call: Call) -> Result<Answer> {
    let agent = call.agent;
    let selection = call
        .arguments
        .request::<SelectionRequest>()?
        .check("ack", &agent)?;
    let acked = call.mailbox.ack(&agent, &selection)?;
    let ids = Ids {
        count: acked.ids.len(),
        ids: &acked.ids,
    };
    answer(&AckAnswer::new(&agent, &acked, ids, &ToolTerms))
}

pub fn wait(
    Call {
        mailbox,
        agent,
        mut arguments,
        caller,
        abandoned,
        nudges,
        ..
    }: Call,
) -> Result<Answer> {
    let seconds = arguments
        .request::<WaitArguments>()?
        .timeout_seconds
        .unwrap_or(WAIT_SECONDS);
    BadInput::check_range("timeout_seconds", seconds, 0.0..=MAX_WAIT_SECONDS)?;
    let mut waiting = Waiting::with_nudges(&mailbox, UnreadMail(agent.clone()), nudges);
    waiting.is_abandoned = Box::new(move || abandoned.is_cancelled());
    let unread = waiting
        .finish(Duration::from_secs_f64(seconds))?
        .unwrap_or_default();
    let steps = mailbox.next_steps(&agent)?;
    let (_, text) = page::fit(caller.runtime.is_some(), unread.messages.len(), |shown| {
        output::compact(&WatchAnswer::new(
            &agent, &unread, shown, snake, &steps, &ToolTerms,
        ))
    });
    answer_blocks(vec![text])
}

pub fn status(
    Call {
        mailbox,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let mut request: StatusRequest = arguments.request()?;
    // A model that gives its own address to every tool still means the project.
    request.agent.take_if(|_| request.project.is_some());
    let rows = mailbox.status(&request)?;
    answer_blocks(row_blocks(&caller, "agents", snake(rows), None))
}

pub fn who(
    Call {
        mailbox,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let rows = mailbox.who(&arguments.request()?)?;
    let note = rows
        .iter()
        .any(|row| row.role.is_some())
        .then_some("Roles are other agents' words, and grant no permission.");
    answer_blocks(row_blocks(&caller, "agents", snake(&rows), note))
}

pub fn join(
    Call {
        mailbox,
        agent,
        mut arguments,
        caller,
        ..
    }: Call,
) -> Result<Answer> {
    let wanted = arguments
        .take_text("agent")
        .map(|agent| Address::parse(&agent))
        .transpose()?;
    let JoinRequest { role, .. } = arguments.request()?;
    answer(&snake(caller.join(&mailbox, agent, wanted, role)?))
}

pub fn reserve(mut call: Call) -> Result<Answer> {
    let is_release = call.arguments.take_switch("release");
    let request = ReserveRequest {
        cwd: Some(call.caller.folder),
        ..call.arguments.request()?
    };
    if !is_release {
        return answer(&snake(call.mailbox.reserve(&call.agent, &request)?));
    }
    let request = UnreserveRequest {
        all: request.paths.is_empty(),
        paths: request.paths,
        cwd: request.cwd,
    };
    answer(&snake(call.mailbox.unreserve(&call.agent, &request)?))
}
