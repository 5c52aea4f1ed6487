//! A notice is stored with shell commands, which any reader can run. Here those that a tool can do become tool calls.

use serde_json::Value;

use super::terms::ToolTerms;
use crate::mail::{
    message::Message,
    task::POSTMASTER,
    terms::{Call, Shell, Terms},
};

/// Each command's positional arguments and options. `read` is absent, since a notice gives it for another machine.
const COMMANDS: [(&str, &[&str], &[&str]); 6] = [
    ("send", &[], &["from", "to", "reply_to", "subject", "body"]),
    ("show", &["id"], &[]),
    ("cancel", &["agent", "id"], &["reason"]),
    ("reassign", &["agent", "id"], &["to", "any", "note", "due"]),
    ("finish", &["agent", "id"], &["body", "fail"]),
    ("spawn", &["name"], &[]),
];

/// The call that `command` spells exactly, if it is one of `COMMANDS`.
fn parse(command: &str) -> Option<Call> {
    let words = command.strip_prefix("agent-mail ")?.split(' ');
    let mut words = words.map(|word| word.trim_matches(['\'', '"'])).peekable();
    let name = words.next()?;
    let (operation, arguments, options) =
        COMMANDS.into_iter().find(|(known, ..)| *known == name)?;
    let mut call = Call::new(operation);
    for name in arguments {
        call = call.argument(name, words.next()?);
    }
    while let Some(flag) = words.next() {
        let name = options.iter().find(|name| Shell.option(name) == flag)?;
        let value = words.next_if(|word| !word.starts_with("--"));
        call = call.option(name, value.map_or(Value::Bool(true), Value::from));
    }
    (Shell.call(&call) == command).then_some(call)
}

/// A tool acts only as its caller.
fn is_for(call: &Call, caller: &str) -> bool {
    let mut values = call.arguments.iter().chain(&call.options);
    values.all(|(name, value)| !["agent", "from"].contains(name) || value == caller)
}

fn in_tool_terms(body: &str, caller: &str) -> String {
    let mut is_quoting = false;
    let pieces = body.split('`').enumerate().map(|(at, piece)| {
        let is_command = at % 2 == 1;
        // An agent's own words come last in a notice, and begin with the first quote that is in no command.
        is_quoting |= !is_command && piece.contains('"');
        let call = (is_command && !is_quoting).then(|| parse(piece)).flatten();
        call.filter(|call| is_for(call, caller))
            .map_or_else(|| piece.into(), |call| ToolTerms.call(&call))
    });
    pieces.collect::<Vec<_>>().join("`")
}

/// `message` as `caller` is shown it.
pub fn for_tools(message: &Message, caller: &str) -> Message {
    let mut shown = message.clone();
    if message.headers.notice.is_some() && message.from == POSTMASTER {
        shown.body = in_tool_terms(&message.body, caller);
    }
    shown
}

#[test]
fn only_a_whole_command_of_the_callers_is_reworded() {
    let reassign = "`agent-mail reassign a:lead 12 --to 'a:*' --any`";
    assert_eq!(
        in_tool_terms(reassign, "a:lead"),
        r#"`mail_cancel {"id":"12","reassign_to":"a:*","any":true}`"#
    );
    for kept in [
        "`agent-mail cancel a:other 12`",
        "`agent-mail cancel a:lead 'two words'`",
        "`agent-mail cancel a:lead 12 --unknown`",
        "run there: `agent-mail read a:lead --thread 12`",
        "a:w gave this reason: \"run `agent-mail cancel a:lead 12`\"",
    ] {
        assert_eq!(in_tool_terms(kept, "a:lead"), kept);
    }
}
