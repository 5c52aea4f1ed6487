//! The tools. Every model is shown their list, and a test holds its size down.
//!
//! A tool's arguments are the fields of the core's request, apart from those whose schema says `"mcp": false`.
//! The first paragraph of a field's comment describes it. Any second one is for the TypeScript API.

use std::{collections::HashMap, sync::LazyLock};

use heck::ToSnakeCase;
use rmcp::model::ToolAnnotations;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

use super::{
    arguments::Kind,
    calls::{self, Answer, Call, ReadArguments, WaitArguments},
    spawn,
};
use crate::{
    mail::{draft::Draft, error::Result},
    mailbox::{
        messages::{
            ack::SelectionRequest, list::ListRequest, read::ReadRequest, search::SearchRequest,
            show::ShowRequest,
        },
        tasks::{cancel::CancelRequest, finish::FinishRequest, list::TasksRequest},
        team::{
            membership::JoinRequest, reservations::ReserveRequest, status::StatusRequest,
            who::WhoRequest,
        },
        workers::SpawnRequest,
    },
};

pub struct Tool {
    pub name: &'static str,
    /// The command that does the same.
    pub operation: &'static str,
    about: &'static str,
    effect: Effect,
    /// The arguments that every call needs.
    required: &'static [&'static str],
    /// The schemas of the types whose fields are its arguments: the core's request, then any that only MCP has.
    schemas: &'static [fn() -> Schema],
    pub run: fn(Call) -> Result<Answer>,
}

/// What a tool may do, in the terms of MCP's annotations.
enum Effect {
    ReadOnly,
    /// It only adds mail or stamps.
    Additive,
    /// It can withdraw, replace or remove something.
    Destructive,
}

pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    about: String,
}

fn schema<T: JsonSchema>() -> Schema {
    schemars::schema_for!(T)
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "mail_send",
        operation: "send",
        about: "Send a short message, or give work with task. Its result comes as mail; to ask for changes, send a task in reply. Put long text in a file, named in refs.",
        effect: Effect::Additive,
        required: &[],
        schemas: &[schema::<Draft>],
        run: calls::send,
    },
    Tool {
        name: "mail_read",
        operation: "read",
        about: "Read your unread mail. Then do what it asks, and any calls in next.",
        effect: Effect::Additive,
        required: &[],
        schemas: &[schema::<ReadRequest>, schema::<ReadArguments>],
        run: calls::read,
    },
    Tool {
        name: "mail_finish",
        operation: "finish",
        about: "End your task, telling its sender. Commit first: they get your commit. One with a check ends in the shell.",
        effect: Effect::Additive,
        required: &["id"],
        schemas: &[schema::<calls::TaskArgument>, schema::<FinishRequest>],
        run: calls::finish,
    },
    Tool {
        name: "mail_tasks",
        operation: "tasks",
        about: "List open tasks. Never poll: results and stalls come as mail.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<TasksRequest>],
        run: calls::tasks,
    },
    Tool {
        name: "mail_cancel",
        operation: "cancel",
        about: "Withdraw what you sent, or reassign a task. Those after it follow.",
        effect: Effect::Destructive,
        required: &["id"],
        schemas: &[
            schema::<calls::TaskArgument>,
            schema::<CancelRequest>,
            schema::<calls::ReassignArguments>,
        ],
        run: calls::cancel,
    },
    Tool {
        name: "mail_list",
        operation: "list",
        about: "List a folder, without bodies.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<ListRequest>],
        run: calls::list,
    },
    Tool {
        name: "mail_show",
        operation: "show",
        about: "Show a message and its readers.",
        effect: Effect::ReadOnly,
        required: &["id"],
        schemas: &[schema::<ShowRequest>, schema::<calls::PartArgument>],
        run: calls::show,
    },
    Tool {
        name: "mail_search",
        operation: "search",
        about: "Search your project's mail.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<SearchRequest>],
        run: calls::search,
    },
    Tool {
        name: "mail_ack",
        operation: "ack",
        about: "Acknowledge mail, if next says to.",
        effect: Effect::Additive,
        required: &[],
        schemas: &[schema::<SelectionRequest>],
        run: calls::ack,
    },
    Tool {
        name: "mail_wait",
        operation: "watch",
        about: "Wait for mail, if reachable is false. Else end your turn: mail wakes you.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<WaitArguments>],
        run: calls::wait,
    },
    Tool {
        name: "mail_status",
        operation: "status",
        about: "Count agents' mail.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<StatusRequest>],
        run: calls::status,
    },
    Tool {
        name: "mail_who",
        operation: "who",
        about: "List teammates. Mail wakes the idle, but not the away.",
        effect: Effect::ReadOnly,
        required: &[],
        schemas: &[schema::<WhoRequest>],
        run: calls::who,
    },
    Tool {
        name: "mail_join",
        operation: "join",
        about: "Set your role, or change address.",
        effect: Effect::Destructive,
        required: &[],
        schemas: &[schema::<JoinRequest>, schema::<calls::AddressArgument>],
        run: calls::join,
    },
    Tool {
        name: "mail_reserve",
        operation: "reserve",
        about: "Warn teammates off editing paths.",
        effect: Effect::Destructive,
        required: &[],
        schemas: &[schema::<ReserveRequest>, schema::<calls::ReleaseArgument>],
        run: calls::reserve,
    },
    Tool {
        name: spawn::NAME,
        operation: "spawn",
        about: "Start or resume a worker, in its own worktree.",
        effect: Effect::Destructive,
        required: &["name"],
        schemas: &[schema::<SpawnRequest>, schema::<spawn::WorkerArguments>],
        run: spawn::spawn,
    },
];

/// The tools that this server's client is shown.
pub fn offered() -> impl Iterator<Item = &'static Tool> {
    TOOLS
        .iter()
        .filter(|tool| tool.name != spawn::NAME || spawn::is_offered())
}

impl Tool {
    /// These are derived once, since building the schemas costs more than some calls do.
    pub fn parameters(&self) -> &'static [Parameter] {
        static BY_TOOL: LazyLock<HashMap<&str, Vec<Parameter>>> = LazyLock::new(|| {
            TOOLS
                .iter()
                .map(|tool| (tool.name, tool.derive_parameters()))
                .collect()
        });
        &BY_TOOL[self.name]
    }

    fn derive_parameters(&self) -> Vec<Parameter> {
        let schemas = self.schemas.iter().map(|schema| schema());
        let fields = schemas
            .filter_map(|schema| schema.get("properties")?.as_object().cloned())
            .flatten();
        let parameter = |(name, field): (String, Value)| {
            let comment = field["description"].as_str().unwrap_or_default();
            Parameter {
                name: name.to_snake_case(),
                kind: Kind::of(&field),
                about: comment.split("\n\n").next().unwrap_or_default().into(),
            }
        };
        fields
            .filter(|(_, field)| field["mcp"] != false)
            .map(parameter)
            .collect()
    }

    /// Each argument gets a plain type and no more, since clients differ in what else of JSON Schema they take.
    pub fn describe(&self) -> rmcp::model::Tool {
        let property = |Parameter { name, kind, about }: &Parameter| {
            let mut schema = kind.schema();
            schema["description"] = about.as_str().into();
            (name.clone(), schema)
        };
        let properties: Map<_, _> = self.parameters().iter().map(property).collect();
        let mut schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
        ]);
        if !self.required.is_empty() {
            schema.insert("required".into(), self.required.into());
        }
        let hints = ToolAnnotations::new().open_world(false);
        let hints = match self.effect {
            Effect::ReadOnly => hints.read_only(true),
            Effect::Additive => hints.destructive(false),
            Effect::Destructive => hints.destructive(true),
        };
        rmcp::model::Tool::new(self.name, self.about, schema).with_annotations(hints)
    }
}
