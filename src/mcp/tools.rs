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
    },
};

pub struct Tool {
    pub name: &'static str,
    /// The command that does the same.
    pub operation: &'static str,
    about: &'static str,
    read_only: bool,
    /// The schemas of the types whose fields are its arguments: the core's request, then any that only MCP has.
    schemas: &'static [fn() -> Schema],
    pub run: fn(Call) -> Result<Answer>,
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
        about: "Send a short message to another agent. Put anything long in a file, named in refs.",
        read_only: false,
        schemas: &[schema::<Draft>],
        run: calls::send,
    },
    Tool {
        name: "mail_read",
        operation: "read",
        about: "Read your unread mail, and mark it read. Then reply, mail_ack, or for a task mail_finish.",
        read_only: false,
        schemas: &[schema::<ReadRequest>, schema::<ReadArguments>],
        run: calls::read,
    },
    Tool {
        name: "mail_finish",
        operation: "finish",
        about: "End a task of yours, telling its sender. A reply or ack leaves it open.",
        read_only: false,
        schemas: &[schema::<calls::TaskArgument>, schema::<FinishRequest>],
        run: calls::finish,
    },
    Tool {
        name: "mail_tasks",
        operation: "tasks",
        about: "List your project's open tasks.",
        read_only: true,
        schemas: &[schema::<TasksRequest>],
        run: calls::tasks,
    },
    Tool {
        name: "mail_cancel",
        operation: "cancel",
        about: "Withdraw a task or message that you sent, or reassign a task.",
        read_only: false,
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
        about: "List a folder, newest first, without bodies.",
        read_only: true,
        schemas: &[schema::<ListRequest>],
        run: calls::list,
    },
    Tool {
        name: "mail_show",
        operation: "show",
        about: "Show one message and who has read it.",
        read_only: true,
        schemas: &[schema::<ShowRequest>, schema::<calls::PartArgument>],
        run: calls::show,
    },
    Tool {
        name: "mail_search",
        operation: "search",
        about: "Search your project's mail, newest first.",
        read_only: true,
        schemas: &[schema::<SearchRequest>],
        run: calls::search,
    },
    Tool {
        name: "mail_ack",
        operation: "ack",
        about: "Record that you have acted on your mail. Give ids or all.",
        read_only: false,
        schemas: &[schema::<SelectionRequest>],
        run: calls::ack,
    },
    Tool {
        name: "mail_wait",
        operation: "watch",
        about: "Wait for unread mail; then use mail_read. A timeout is normal.",
        read_only: true,
        schemas: &[schema::<WaitArguments>],
        run: calls::wait,
    },
    Tool {
        name: "mail_status",
        operation: "status",
        about: "Count each agent's mail.",
        read_only: true,
        schemas: &[schema::<StatusRequest>],
        run: calls::status,
    },
    Tool {
        name: "mail_who",
        operation: "who",
        about: "List your teammates with role and state. Mail wakes an idle one, but not one that is away.",
        read_only: true,
        schemas: &[schema::<WhoRequest>],
        run: calls::who,
    },
    Tool {
        name: "mail_join",
        operation: "join",
        about: "Set your role, or take another address.",
        read_only: false,
        schemas: &[schema::<JoinRequest>, schema::<calls::AddressArgument>],
        run: calls::join,
    },
    Tool {
        name: "mail_reserve",
        operation: "reserve",
        about: "Reserve paths, to warn teammates off editing them.",
        read_only: false,
        schemas: &[schema::<ReserveRequest>, schema::<calls::ReleaseArgument>],
        run: calls::reserve,
    },
];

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
        let schema = Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties.into()),
        ]);
        let hints = ToolAnnotations::new().open_world(false);
        let hints = if self.read_only {
            hints.read_only(true)
        } else {
            hints.destructive(false)
        };
        rmcp::model::Tool::new(self.name, self.about, schema).with_annotations(hints)
    }
}
