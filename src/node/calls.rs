//! The quick calls, by the name of their method.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::parse;
use crate::{
    mail::{
        address::Address,
        draft::Draft,
        error::{Error, Result},
        message::{Message, Stored},
    },
    mailbox::{
        Mailbox,
        ack::Selection,
        cleanup::{Cleaned, CleanupOptions},
        list::ListOptions,
        read::ReadOptions,
        status::StatusFilter,
    },
};

/// Declares the arguments of a call and parses them out of the request.
macro_rules! arguments {
    ($request:expr => $($name:ident: $kind:ty),+) => {
        #[derive(serde::Deserialize)]
        struct Arguments { $($name: $kind),+ }
        let Arguments { $($name),+ } = super::parse($request)?;
    };
}
pub(super) use arguments;

pub fn encode(answer: impl Serialize) -> Result<String> {
    serde_json::to_string(&answer).map_err(|error| Error::Output(error.to_string()))
}

pub fn call(mailbox: &Mailbox, name: &str, request: &str) -> Result<String> {
    match name {
        "send" => {
            arguments!(request => draft: Draft);
            if draft.is_for_many() {
                return Err(Error::Invalid(
                    "send takes one address or '*'. Use sendMany for a list or a project.".into(),
                ));
            }
            encode(mailbox.send(vec![draft])?.first())
        }
        "sendMany" => {
            arguments!(request => drafts: Vec<Draft>);
            encode(mailbox.send(drafts)?)
        }
        "read" => {
            arguments!(request => agent: String, options: ReadOptions);
            let reading = mailbox.look(&Address::parse(&agent)?, &options)?;
            let shown = reading.messages().len();
            mailbox.mark(&reading, shown)?;
            encode(json!({ "messages": messages(reading.messages()), "remaining": reading.remaining(shown) }))
        }
        "list" => {
            arguments!(request => agent: String, options: ListOptions);
            encode(mailbox.list(&Address::parse(&agent)?, &options)?)
        }
        "ack" => {
            let (agent, selection) = selection(request)?;
            encode(mailbox.ack(&agent, &selection)?)
        }
        "status" => {
            arguments!(request => filter: StatusFilter);
            encode(mailbox.status(&filter)?)
        }
        "cleanup" => {
            arguments!(request => options: CleanupOptions);
            encode(cleaned(&mailbox.cleanup(&options)?, options.dry_run))
        }
        "storage" => encode(mailbox.storage()),
        _ => panic!("no call is named {name}"),
    }
}

fn messages<'a>(stored: impl Iterator<Item = &'a Stored>) -> Vec<Message> {
    stored.cloned().map(Message::from).collect()
}

fn selection(request: &str) -> Result<(Address, Selection)> {
    #[derive(Deserialize)]
    struct Arguments {
        agent: String,
        ids: Value,
    }
    let Arguments { agent, ids } = parse(request)?;
    let wrong = |_| Error::Invalid("Invalid ids: expected an array of message ids, or 'all'.".into());
    let selection = if ids == "all" {
        Selection::All
    } else {
        Selection::Ids(serde_json::from_value(ids).map_err(wrong)?)
    };
    Ok((Address::parse(&agent)?, selection))
}

fn cleaned(cleaned: &Cleaned, dry_run: bool) -> Value {
    if dry_run {
        return json!({
            "dryRun": true, "wouldDelete": cleaned.count, "oldest": cleaned.oldest(), "newest": cleaned.newest(),
            "messages": cleaned.examples,
        });
    }
    let mut answer = json!({ "deletedCount": cleaned.count });
    if cleaned.count > 0 {
        answer["oldestDeleted"] = cleaned.oldest().into();
        answer["newestDeleted"] = cleaned.newest().into();
    }
    if cleaned.unread > 0 {
        answer["unreadDeleted"] = cleaned.unread.into();
    }
    answer
}
