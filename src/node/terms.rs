//! Operations and options as the TypeScript API has them: methods and camelCase keys.

use heck::ToLowerCamelCase;
use serde_json::Value;

use crate::mail::terms::{Call, Terms};

pub struct MethodTerms;

fn method(operation: &str) -> &str {
    match operation {
        "claim" => "deliverNext",
        "complete" => "completeDelivery",
        "release" => "releaseDelivery",
        "extend" => "extendDelivery",
        other => other,
    }
}

impl Terms for MethodTerms {
    fn option(&self, name: &str) -> String {
        name.to_lower_camel_case()
    }

    fn operation(&self, name: &str) -> String {
        format!("{}()", method(name))
    }

    fn call(&self, call: &Call) -> String {
        let option = |(name, value): &(&str, Value)| format!("{}: {value}", self.option(name));
        let options = match &call.options[..] {
            [] => None,
            // The methods that take ids take 'all' in their place.
            [("all", _)] => Some("\"all\"".into()),
            options => Some(format!(
                "{{ {} }}",
                options.iter().map(option).collect::<Vec<_>>().join(", ")
            )),
        };
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|(_, value)| value.to_string())
            .chain(options)
            .collect();
        format!("{}({})", method(call.operation), arguments.join(", "))
    }
}
