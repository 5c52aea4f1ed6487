//! Operations and options as MCP has them: tools and their arguments.

use serde_json::{Map, Value};

use super::tools::offered;
use crate::mail::terms::{Call, Shell, Terms};

pub struct ToolTerms;

/// None for an operation that only the command line has.
fn tool(operation: &str) -> Option<&'static str> {
    offered()
        .find(|tool| tool.operation == operation)
        .map(|tool| tool.name)
}

/// `mail_cancel` reassigns too, under its own names for the options.
fn as_cancel(reassign: &Call) -> Call {
    let mut cancel = reassign.clone();
    cancel.operation = "cancel";
    for (name, _) in &mut cancel.options {
        *name = match *name {
            "to" => "reassign_to",
            "note" => "reason",
            other => other,
        };
    }
    cancel
}

impl Terms for ToolTerms {
    fn option(&self, name: &str) -> String {
        name.into()
    }

    fn operation(&self, name: &str) -> String {
        tool(name).map_or_else(|| Shell.operation(name), Into::into)
    }

    fn call(&self, call: &Call) -> String {
        if call.operation == "reassign" {
            return self.call(&as_cancel(call));
        }
        let Some(tool) = tool(call.operation) else {
            return Shell.call(call);
        };
        // A tool acts as its caller, so it is not told who that is.
        let is_caller = |name: &str| name == "agent" || (call.operation, name) == ("send", "from");
        let arguments = call
            .arguments
            .iter()
            .chain(&call.options)
            .filter(|(name, _)| !is_caller(name));
        let arguments: Map<_, _> = arguments
            .map(|(name, value)| ((*name).into(), value.clone()))
            .collect();
        format!("{tool} {}", Value::from(arguments))
    }
}
