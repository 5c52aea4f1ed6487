//! A conversation as a page of text.

use jiff::Timestamp;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::theme::{self, BAD, BUSY, Painter, QUIET, recipient_label};
use crate::{
    mail::{message::Message, text::visible},
    mailbox::messages::show::{ReadReceipt, Shown},
};

/// `text` in full, in as many lines as that takes, beside `label`.
pub fn wrapped(
    painter: Painter,
    label: &'static str,
    text: &str,
    style: Style,
) -> Vec<Line<'static>> {
    let text = visible(text).replace('\t', "    ");
    let options = textwrap::Options::new(painter.width.saturating_sub(label.len() + 2).max(2))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let line = |(at, text): (usize, std::borrow::Cow<str>)| {
        let label = format!(" {:1$}", if at == 0 { label } else { "" }, label.len());
        painter.line([
            Span::styled(label, QUIET),
            Span::styled(text.into_owned(), style),
        ])
    };
    textwrap::wrap(text.trim_end(), options)
        .into_iter()
        .enumerate()
        .map(line)
        .collect()
}

fn ago(stamp: &str, now: Timestamp) -> String {
    stamp.parse().map_or(stamp.into(), |then| {
        format!("{} ago", theme::age(now.duration_since(then)))
    })
}

fn recipient_state(painter: Painter, state: &ReadReceipt, now: Timestamp) -> Vec<Line<'static>> {
    let ReadReceipt {
        agent,
        status,
        read_at,
        acked_at,
        reason,
    } = state;
    let status = status.name();
    let (status, style) = theme::status(if status == "pending" && read_at.is_none() {
        "unread"
    } else {
        status
    });
    let stamps = [("read", read_at), ("acked", acked_at)];
    let mut facts: Vec<_> = stamps
        .iter()
        .filter_map(|(what, at)| Some(format!("{what} {}", ago(at.as_ref()?, now))))
        .collect();
    if !["read", "acked"].contains(&status) {
        facts.push(
            reason
                .as_ref()
                .map_or(status.into(), |reason| format!("{status}: {reason}")),
        );
    }
    wrapped(
        painter,
        "receipt ",
        &format!("{agent}: {}", facts.join(", ")),
        style,
    )
}

/// The subject, body and refs.
pub fn content(painter: Painter, message: &Message) -> Vec<Line<'static>> {
    let mut lines = wrapped(painter, "", &message.subject, Style::new().bold());
    if !message.body.is_empty() {
        lines.extend(wrapped(painter, "", &message.body, Style::new()));
    }
    let (paths, unparsed) = crate::mail::refs::decode(message.refs.as_deref());
    let paths = crate::mail::attachment::labelled(paths, &message.headers.attachments);
    lines.extend(
        paths
            .iter()
            .chain(&unparsed)
            .flat_map(|path| wrapped(painter, "ref     ", path, BUSY)),
    );
    let headers = &message.headers;
    let facts = [
        ("check   ", message.check().map(Into::into)),
        ("work    ", headers.work.as_ref().map(ToString::to_string)),
        (
            "passed  ",
            headers.checked.as_ref().map(ToString::to_string),
        ),
    ];
    for (label, fact) in facts {
        lines.extend(
            fact.iter()
                .flat_map(|fact| wrapped(painter, label, fact, Style::new())),
        );
    }
    lines
}

/// The state and deadline of a task, or the outcome that a reply gives one.
fn task_lines(painter: Painter, message: &Message, now: Timestamp) -> Vec<Line<'static>> {
    if let Some(outcome) = message.headers.outcome {
        return wrapped(
            painter,
            "outcome ",
            outcome.name(),
            theme::status(outcome.name()).1,
        );
    }
    let Some(task) = &message.headers.task else {
        return Vec::new();
    };
    let due = task
        .due
        .as_ref()
        .filter(|_| task.state.is_open())
        .and_then(|due| due.parse::<Timestamp>().ok());
    let deadline = due
        .map(|due| format!(", {}", theme::deadline(due.duration_since(now))))
        .unwrap_or_default();
    let style = if due.is_some_and(|due| due <= now) {
        BAD
    } else {
        Style::new()
    };
    wrapped(
        painter,
        "task    ",
        &format!("{}{deadline}", task.state.name()),
        style,
    )
}

pub struct Page {
    pub width: usize,
    pub lines: Vec<Line<'static>>,
    /// The line on which the chosen message starts.
    pub start: usize,
}

pub fn page(painter: Painter, thread: &[Shown], id: &str, now: Timestamp) -> Page {
    let mut lines = Vec::new();
    let mut start = 0;
    for Shown {
        message, receipts, ..
    } in thread
    {
        if message.id == id {
            start = lines.len();
        }
        let origin = message
            .origin
            .as_ref()
            .map(|machine| format!(" on {machine}"))
            .unwrap_or_default();
        let parties = format!(
            "{}{}{}",
            message.from,
            painter.arrow(),
            recipient_label(&message.to)
        );
        lines.push(painter.heading(&parties, &(ago(&message.date, now) + &origin)));
        lines.extend(content(painter, message));
        lines.extend(task_lines(painter, message, now));
        lines.extend(
            receipts
                .iter()
                .flat_map(|receipt| recipient_state(painter, receipt, now)),
        );
        lines.extend(wrapped(painter, "id      ", &message.id, QUIET));
        lines.push(Line::default());
    }
    if lines.pop().is_none() {
        lines.push(painter.line([" This message has been deleted.".dim()]));
    }
    Page {
        width: painter.width,
        lines,
        start,
    }
}
