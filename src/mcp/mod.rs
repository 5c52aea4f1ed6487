//! The MCP server, on stdio.

mod arguments;
mod calls;
mod capacity;
mod input;
mod notices;
mod outline;
mod spare;
mod spawn;
mod terms;
mod tools;
mod transport;

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::{
    calls::{Answer, Call},
    capacity::Capacity,
    spare::Spare,
    tools::TOOLS,
    transport::{AfterWrites, Stdio},
};
use crate::{
    mail::{
        address::{Address, project_of},
        error::{Error, Result},
        text::clip,
    },
    process::{output, signals, unopened_mailbox_refusing_link},
    runtimes::{
        self,
        server::{self, Caller},
    },
};

const INSTRUCTIONS: &str = "Mail between coding agents. Addresses are project:name. Keep messages short, \
    and put anything long in a file named in refs. When a result lists next, make those calls before you end your turn.";

const TEND_EVERY: Duration = Duration::from_millis(500);

struct Server {
    agent: Option<String>,
    capacity: Capacity,
    spare: Spare,
    after_writes: Arc<AfterWrites>,
    /// This is cancelled when the input has closed or a signal has come.
    ending: CancellationToken,
    companion: Arc<OnceLock<Option<JoinHandle<()>>>>,
}

pub fn serve(agent: Option<String>) -> Result<()> {
    output::wait_until_writable()?;
    if let (Some(agent), Ok(mailbox)) = (&agent, unopened_mailbox_refusing_link()) {
        server::hold_name(&mailbox, &Address::parse(agent)?);
    }
    let capacity = Capacity::new();
    let failed =
        |cause: &dyn std::fmt::Display| Error::Output(format!("The MCP server failed: {cause}."));
    let after_writes = Arc::new(AfterWrites::default());
    let ending = CancellationToken::new();
    let on_signal = ending.clone();
    signals::catch_signals(move || on_signal.cancel());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .map_err(|error| failed(&error))?;
    let companion = Arc::new(OnceLock::new());
    let spare = Spare::default();
    runtime.spawn(keep_tending(spare.clone()));
    let outcome = runtime.block_on(async {
        let transport = Stdio::new(after_writes.clone(), ending.clone());
        match (Server {
            agent,
            capacity,
            spare: spare.clone(),
            after_writes,
            ending: ending.clone(),
            companion: companion.clone(),
        })
        .serve(transport)
        .await
        {
            Ok(running) => running
                .waiting()
                .await
                .map(drop)
                .map_err(|error| failed(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    });
    ending.cancel();
    spare.close();
    server::release_name();
    companion.get().into_iter().flatten().for_each(let_finish);
    // A thread may still be blocked on a stdout that nobody reads.
    runtime.shutdown_background();
    outcome
}

async fn keep_tending(spare: Spare) {
    loop {
        tokio::time::sleep(TEND_EVERY).await;
        spare.tend(Instant::now());
    }
}

/// Gives a thread time to remove its files. It may be stuck on another program, so we do not join it.
fn let_finish(companion: &JoinHandle<()>) {
    let deadline = Instant::now() + Duration::from_secs(1);
    while !companion.is_finished() && Instant::now() < deadline {
        companion.thread().unpark();
        thread::sleep(Duration::from_millis(5));
    }
}

/// A plugin's server offers nothing beside the one from `setup`, whose mailbox it may not share.
fn is_second_server() -> bool {
    runtimes::ALL
        .iter()
        .any(|runtime| runtime.is_server_beside_setup())
}

fn refusal(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(
        json!({ "error": error.text(&terms::ToolTerms) }).to_string(),
    )])
}

impl Server {
    fn caller(&self, context: &RequestContext<RoleServer>) -> Caller {
        let client = context
            .client_info()
            .map(|client| client.name.clone())
            .unwrap_or_default();
        let caller = Caller::new(self.agent.clone(), &client, &json!(context.meta));
        spawn::note_client(caller.runtime);
        caller
    }

    /// Starts whatever the caller's runtime runs beside its server. A failure there costs only a wake-up.
    fn start_companion(&self, caller: Caller) -> Option<JoinHandle<()>> {
        let runtime = caller.runtime?;
        let ending = self.ending.clone();
        let run = move || {
            let is_ending = || ending.is_cancelled();
            if let Some(error) = runtime
                .run_beside_server(&caller, &is_ending)
                .err()
                .filter(|_| !is_ending())
            {
                output::warning(&error.to_string());
            }
        };
        thread::Builder::new().spawn(run).ok()
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agent-mail", env!("CARGO_PKG_VERSION")));
        if is_second_server() {
            info
        } else {
            info.with_instructions(INSTRUCTIONS)
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if is_second_server() {
            return Ok(ListToolsResult::with_all_items(Vec::new()));
        }
        self.companion
            .get_or_init(|| self.start_companion(self.caller(&context)));
        Ok(ListToolsResult::with_all_items(
            tools::offered().map(tools::Tool::describe).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == request.name) else {
            let names = tools::offered()
                .map(|tool| tool.name)
                .collect::<Vec<_>>()
                .join(", ");
            return Err(ErrorData::invalid_params(
                format!("Unknown tool: {}. Use one of {names}.", clip(&request.name)),
                None,
            ));
        };
        let _running = match context
            .ct
            .run_until_cancelled(self.capacity.admit(tool))
            .await
        {
            Some(Ok(permit)) => permit,
            refused => {
                return Ok(CallToolResponse::Complete(refusal(
                    &refused.and_then(Result::err).unwrap_or(Error::Closed),
                )));
            }
        };
        self.after_writes.settled().await;
        let mut caller = self.caller(&context);
        let abandoned = self.ending.child_token();
        let (nudge, nudges) = mpsc::sync_channel(1);
        let stop = abandoned.clone();
        let wake = nudge.clone();
        let spare = self.spare.clone();
        // Calls that overlap each have a thread and a connection, so a wait holds up no other.
        let mut work = tokio::task::spawn_blocking(move || {
            let mut arguments = arguments::check(tool, request.arguments.unwrap_or_default())?;
            let mailbox = spare.borrow()?;
            let agent = caller.agent(&mailbox, arguments.named_caller.take().as_deref())?;
            mailbox.show_only(project_of(&agent));
            mailbox.note_progress(&agent);
            (tool.run)(Call {
                mailbox,
                agent,
                arguments,
                caller,
                abandoned,
                nudges: (nudge, nudges),
            })
        });
        let outcome = tokio::select! {
            outcome = &mut work => outcome,
            _ = context.ct.run_until_cancelled(stop.cancelled()) => {
                stop.cancel();
                let _ = wake.try_send(());
                work.await
            }
        };
        let result = match outcome.unwrap_or_else(|panic| {
            Err(Error::Output(format!(
                "Internal error in agent-mail: {panic}."
            )))
        }) {
            Ok(Answer {
                blocks,
                after_write,
            }) => {
                if let Some(after_write) = after_write.filter(|_| !context.ct.is_cancelled()) {
                    self.after_writes.add(context.id, after_write);
                }
                CallToolResult::success(blocks.into_iter().map(ContentBlock::text).collect())
            }
            Err(error) => refusal(&error),
        };
        Ok(CallToolResponse::Complete(result))
    }
}
