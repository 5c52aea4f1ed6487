//! `mail_spawn`, which a conversation has only if the person has allowed it.

use std::sync::OnceLock;

use schemars::JsonSchema;

use super::calls::{Answer, Call, answer};
use crate::{
    mail::{
        address::{Address, project_of},
        error::{Error, Result},
        text::clip,
    },
    mailbox::workers::{SpawnRequest, StopRequest},
    process::output::snake,
    runtimes::Runtime,
    workers::{self, Caller},
};

pub const NAME: &str = "mail_spawn";

#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
pub struct WorkerArguments {
    /// Such as api
    name: String,
    /// End it
    stop: bool,
}

/// The runtime of the client, if it is one. A server has one client.
static CLIENT: OnceLock<Option<&'static dyn Runtime>> = OnceLock::new();

pub fn note_client(runtime: Option<&'static dyn Runtime>) {
    CLIENT.get_or_init(|| runtime);
}

pub fn is_offered() -> bool {
    let runtime = CLIENT.get().copied().flatten();
    runtime.is_some_and(|runtime| workers::cap_for(runtime) > 0)
}

/// The address of the worker `name` in the project of `caller`. A model may give the whole address too.
fn worker_address(caller: &Address, name: Option<String>) -> Result<Address> {
    let project = project_of(caller);
    let name = name.ok_or(Error::Missing(
        "Give name: the worker's, such as api.".into(),
    ))?;
    match name.split_once(':') {
        None => Address::parse(&format!("{project}:{name}")),
        Some((given, _)) if given == project => Address::parse(&name),
        Some(_) => Err(Error::Missing(format!(
            "{} is not in your project, {project}. Give only a name, such as api.",
            clip(&name)
        ))),
    }
}

pub fn spawn(mut call: Call) -> Result<Answer> {
    let runtime = call.caller.runtime.ok_or(Error::Missing(
        "Only a runtime that has been set up with `agent-mail setup RUNTIME --workers N` may start workers.".into(),
    ))?;
    let worker = worker_address(&call.agent, call.arguments.take_text("name"))?;
    let is_stop = call.arguments.take_switch("stop");
    let request: SpawnRequest = call.arguments.request()?;
    let address = &call.agent;
    let caller = Caller::Agent { address, runtime };
    if is_stop {
        let stopped = workers::stop(&call.mailbox, &worker, &StopRequest::default(), &caller)?;
        return answer(&snake(stopped));
    }
    answer(&snake(workers::spawn(
        &call.mailbox,
        (&worker, &request),
        (&caller, &call.caller.folder),
        &|| call.abandoned.is_cancelled(),
    )?))
}
