//! Completing a delivery together with its reply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{bad_input::BadInput, draft::Draft, error::Result, terms::Terms},
    mailbox::{Mailbox, messages::send::Receipt},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompleteRequest {
    /// The delivery supplies `from`, `replyTo`, and unless they are given, `to` and `subject`.
    #[schemars(extend("tsType" = "Partial<Draft>"))]
    pub reply: Option<Draft>,
    /// A `consume` handler wrote the reply, so the guard against loops of handlers applies.
    #[serde(skip)]
    pub from_handler: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Completed {
    #[schemars(with = "String")]
    id: Option<String>,
    #[schemars(extend("enum" = ["acked"]))]
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Receipt>,
    /// Why a handler's reply was withheld.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Mailbox {
    /// Completes the delivery, and in the same transaction sends the reply if there is one.
    pub fn complete_with_reply(
        &self,
        token: &str,
        request: CompleteRequest,
        terms: &dyn Terms,
    ) -> Result<Completed> {
        let mut reply = None;
        let mut warnings = Vec::new();
        if let Some(draft) = request.reply {
            if draft.is_for_many() {
                return Err(BadInput::OneRecipient {
                    operation: "A reply",
                    instead: "Leave `to` out to answer the sender.",
                }
                .into());
            }
            let sent = self.send(vec![Draft {
                complete: Some(token.into()),
                from_handler: request.from_handler,
                ..draft
            }])?;
            if sent.receipts.is_empty() {
                warnings = sent.warnings(terms);
            }
            reply = sent.receipts.into_iter().next();
        }
        let id = match &reply {
            Some(receipt) => receipt.acked.clone(),
            None => Some(self.complete(token)?.id),
        };
        Ok(Completed {
            id,
            status: "acked",
            reply,
            warnings,
        })
    }
}
