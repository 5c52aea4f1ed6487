//! Handing a finished form to the mailbox, and saying what came of it.

use heck::ToTitleCase;

use super::{
    field::FieldName,
    form::{Form, Purpose},
    theme::recipient_label,
};
use crate::{
    mail::{
        draft::{Draft, To},
        error::{Error, Result},
        terms::{Call, Shell, Terms},
    },
    mailbox::{
        Mailbox,
        tasks::{cancel::CancelRequest, finish::FinishRequest, reassign::ReassignRequest},
    },
};

/// Errors name a form's fields. What a form cannot do, they give as a command.
pub struct FormTerms;

impl Terms for FormTerms {
    fn option(&self, name: &str) -> String {
        match name {
            "to" | "subject" | "due" | "body" | "reason" => name.to_title_case(),
            _ => Shell.option(name),
        }
    }

    fn operation(&self, name: &str) -> String {
        Shell.operation(name)
    }

    fn call(&self, call: &Call) -> String {
        Shell.call(call)
    }
}

/// A sentence that says what was done, and the mailbox's warnings.
pub type Done = (String, Vec<String>);

pub fn submit(mailbox: &Mailbox, form: &Form) -> Result<Done> {
    let id = form.original_id().unwrap_or_default();
    let to = form.text(FieldName::To);
    let recipient = form.original.as_ref().map_or("", |original| &original.to);
    let body = form.text(FieldName::Body);
    let by = form.by.clone();
    let behalf = if by.is_some() {
        format!(" for {}, who is told", form.from)
    } else {
        String::new()
    };
    match form.purpose {
        Purpose::Cancel => {
            let request = CancelRequest {
                reason: form.text(FieldName::Reason),
                by,
            };
            let heard = if mailbox.cancel(&form.from, id, &request)?.seen {
                "is told"
            } else {
                "had not seen it"
            };
            Ok((
                format!("Cancelled{behalf}. {recipient} {heard}."),
                Vec::new(),
            ))
        }
        Purpose::Reassign => {
            let any = Draft {
                to: to.clone().map(To::One),
                ..Draft::default()
            }
            .is_for_many();
            let receipt = mailbox.reassign(
                &form.from,
                id,
                ReassignRequest {
                    to: to.map(To::One),
                    any,
                    by,
                    ..ReassignRequest::default()
                },
            )?;
            Ok((
                format!("Reassigned to {}{behalf}.", receipt.to),
                receipt.warnings,
            ))
        }
        Purpose::Finish | Purpose::Fail => {
            let request = FinishRequest {
                body,
                fail: form.purpose == Purpose::Fail,
                ..FinishRequest::default()
            };
            let finished = mailbox.finish(&form.from, id, request)?;
            // The task had its outcome already and these words were not sent, so they stay a draft.
            if finished.duplicate && !finished.warnings.is_empty() {
                return Err(Error::Missing(finished.warnings.join(" ")));
            }
            Ok((
                format!(
                    "The task is {}.",
                    if form.purpose == Purpose::Fail {
                        "marked as failed"
                    } else {
                        "done"
                    }
                ),
                finished.warnings,
            ))
        }
        Purpose::Reply | Purpose::Compose | Purpose::Task => {
            let task = form.purpose == Purpose::Task;
            let sent = mailbox.send(vec![Draft {
                from: Some(form.from.to_string()),
                to: to.map(To::One),
                subject: form.text(FieldName::Subject),
                body,
                reply_to: form.original_id().map(Into::into),
                task,
                due: form.text(FieldName::Due),
                ..Draft::default()
            }])?;
            let whom = match &sent.receipts[..] {
                [one] => recipient_label(&one.to).into(),
                many => format!("{} recipients", many.len()),
            };
            Ok((
                format!("{} to {whom}.", if task { "Gave the task" } else { "Sent" }),
                sent.warnings(&FormTerms),
            ))
        }
    }
}
