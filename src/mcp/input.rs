//! Turning a line of input into messages, or into the refusals that its requests are owed.

use std::io::{self, BufRead, Read};

use rmcp::{
    ErrorData,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, JsonRpcRequest,
    },
};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::outline::{Head, MAX_ID_BYTES, Outline};
use crate::mail::{
    json::{MAX_VALUES, has_more_values_than, mend_surrogates},
    text::clip,
};

const MAX_LINE_BYTES: usize = 16 << 20;
/// Each call of a batch takes a thread and a connection to the mailbox.
const MAX_BATCH: usize = 100;

/// One message of a line. An `id` is JSON text, as the client spelt it.
pub enum Entry {
    Request {
        id: String,
        request: Box<ClientRequest>,
    },
    Notification(Box<ClientNotification>),
    Refused {
        id: Option<String>,
        error: ErrorData,
    },
}

#[derive(Default)]
pub struct Line {
    pub is_batch: bool,
    /// The length of the text from which the entries were parsed.
    pub bytes: usize,
    pub entries: Vec<Entry>,
}

impl Line {
    /// Refuses a whole line, once for each of its requests' `ids`, or just once if it has none.
    pub fn refused(is_batch: bool, ids: impl Iterator<Item = String>, error: &ErrorData) -> Self {
        let refuse = |id| Entry::Refused {
            id,
            error: error.clone(),
        };
        let entries: Vec<_> = ids.map(Some).map(refuse).collect();
        if entries.is_empty() {
            Self {
                is_batch: false,
                bytes: 0,
                entries: vec![refuse(None)],
            }
        } else {
            Self {
                is_batch,
                bytes: 0,
                entries,
            }
        }
    }
}

/// The next line, or `None` at the end of the input. Of a line over the limit only the ids are kept.
pub fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut outline = Outline::default();
    let mut kept = Vec::new();
    let mut piece = Vec::new();
    while !piece.ends_with(b"\n") {
        piece.clear();
        if input.take(1 << 16).read_until(b'\n', &mut piece)? == 0 {
            break;
        }
        outline.feed(&piece);
        if outline.length <= MAX_LINE_BYTES {
            kept.extend_from_slice(&piece);
        }
    }
    outline.end_message();
    Ok((outline.length > 0).then(|| interpret(&kept, outline)))
}

fn interpret(bytes: &[u8], outline: Outline) -> Line {
    // The server asks nothing, so a response is noise; to refuse one could start an endless exchange.
    if !outline.heads.is_empty() && outline.heads.iter().all(Head::is_response) {
        return Line::default();
    }
    let text = check_line(bytes, &outline);
    let heads = outline.heads.into_iter().filter(|head| !head.is_response());
    match text {
        Ok(text) => {
            let entries = heads.filter_map(|head| entry(text, head)).collect();
            Line {
                is_batch: outline.is_batch,
                bytes: text.len(),
                entries,
            }
        }
        Err(error) => Line::refused(outline.is_batch, heads.filter_map(|head| head.id), &error),
    }
}

fn invalid(message: impl Into<String>) -> ErrorData {
    ErrorData::invalid_request(message.into(), None)
}

/// The text of a line, unless it has a fault that spoils all its messages.
fn check_line<'a>(bytes: &'a [u8], outline: &Outline) -> Result<&'a str, ErrorData> {
    if outline.length > MAX_LINE_BYTES {
        return Err(invalid(format!(
            "The request is {} bytes; the limit is {MAX_LINE_BYTES}. Put anything long in a file, and name it in refs.",
            outline.length
        )));
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        let message = format!(
            "The request has the byte {:#04x} at offset {at}. Send UTF-8.",
            bytes[at]
        );
        ErrorData::parse_error(message, None)
    })?;
    let json = text.trim_start_matches('\u{feff}').trim_ascii_end();
    if json.is_empty() {
        return Ok(text);
    }
    if has_more_values_than(MAX_VALUES, json) {
        return Err(invalid(format!(
            "The request has over {MAX_VALUES} values in its arrays and objects, which is the limit. Send shorter lists."
        )));
    }
    // This checks the syntax alone, so a huge number or deep nesting spoils only its own message.
    serde_json::from_str::<IgnoredAny>(json).map_err(|error| {
        let message =
            format!("The request is not JSON: {error}. Send each message as one line of JSON.");
        ErrorData::parse_error(message, None)
    })?;
    match outline.heads.len() {
        0 => Err(invalid(format!(
            "Expected a JSON-RPC message, got {}. Send an object.",
            clip(json)
        ))),
        1..=MAX_BATCH => Ok(text),
        _ => Err(invalid(format!(
            "A batch holds at most {MAX_BATCH} messages. Split it."
        ))),
    }
}

/// Gives `None` for a faulty notification, which JSON-RPC forbids us to answer.
fn entry(line: &str, head: Head) -> Option<Entry> {
    let json = &line[head.span.clone()];
    if head.is_notification() {
        let message: ClientJsonRpcMessage = serde_json::from_str(&mend_surrogates(json)).ok()?;
        return message
            .into_notification()
            .map(|sent| Entry::Notification(sent.into()));
    }
    let Some(id) = head.id else {
        let error = invalid(format!(
            "A request is an object with a method, and an id that is a number or a string of at most {MAX_ID_BYTES} bytes."
        ));
        return Some(Entry::Refused { id: None, error });
    };
    Some(match request(json) {
        Ok(request) => Entry::Request {
            id,
            request: request.into(),
        },
        Err(error) => Entry::Refused {
            id: Some(id),
            error,
        },
    })
}

fn request(json: &str) -> Result<ClientRequest, ErrorData> {
    let mut message: Value = serde_json::from_str(&mend_surrogates(json)).map_err(|error| {
        let fix = "Keep numbers below 1e308, and nesting within 127 levels.";
        ErrorData::parse_error(format!("The request cannot be read: {error}. {fix}"), None)
    })?;
    let got = |key: &str| clip(&message[key].to_string()).into_owned();
    if message["jsonrpc"] != "2.0" {
        return Err(invalid(format!(
            r#"jsonrpc must be "2.0", got {}."#,
            got("jsonrpc")
        )));
    }
    if !message["method"].is_string() {
        return Err(invalid(format!(
            "method must be a string, got {}.",
            got("method")
        )));
    }
    if message.get("result").or(message.get("error")).is_some() {
        return Err(invalid("A request has no result or error. Leave them out."));
    }
    // The transport numbers the requests itself, so an id that rmcp would refuse does no harm.
    message["id"] = 0.into();
    let fix = match serde_json::from_value::<ClientJsonRpcMessage>(message.clone()) {
        Ok(JsonRpcMessage::Request(JsonRpcRequest { request, .. })) => match &request {
            // rmcp takes a known method whose params it cannot read for an unknown method.
            ClientRequest::CustomRequest(custom) if custom.method == "initialize" => {
                "Give protocolVersion, capabilities, and clientInfo with a name and a version."
            }
            _ => return Ok(request),
        },
        _ => "Give an object, whose _meta is an object too if it has one.",
    };
    let params = clip(&message["params"].to_string()).into_owned();
    Err(ErrorData::invalid_params(
        format!("Invalid params: {params}. {fix}"),
        None,
    ))
}
