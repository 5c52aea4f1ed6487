//! A thread as Markdown. Stored text stays text: it can add no heading, link, image or HTML.

use crate::mail::{
    address::EVERYONE,
    attachment,
    record::{CopyRecord, Record},
    text::{visible, visible_line},
};

fn escaped(text: &str) -> String {
    let escape = |c: char| {
        r"\`*_[]<>#&~"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    visible_line(text).chars().flat_map(escape).collect()
}

/// A run of at least `least` backticks that is longer than any run in `text`, so that `text` cannot close it.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .fold(least, usize::max),
    )
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let text = visible_line(text);
    let pad = if fence.len() > 1 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{text}{pad}{fence}")
}

fn copy_state(copy: &CopyRecord) -> String {
    let stamps = [("read", &copy.read_at), ("acknowledged", &copy.acked_at)];
    let mut facts: Vec<_> = stamps
        .iter()
        .filter_map(|(what, at)| Some(format!("{what} {}", escaped(at.as_ref()?))))
        .collect();
    match copy.place.as_str() {
        "inbox" | "own" if facts.is_empty() => facts.push("unread".into()),
        "inbox" | "own" => {}
        "failed" => facts.push(format!(
            "failed ({})",
            escaped(copy.reason.as_deref().unwrap_or_default())
        )),
        _ => facts.push(escaped(&copy.place.replace('_', " "))),
    }
    format!("{}: {}", escaped(&copy.agent), facts.join(", "))
}

pub fn message(record: &Record, is_first: bool) -> String {
    let to = if record.to == EVERYONE {
        "everyone".into()
    } else {
        escaped(&record.to)
    };
    let mut facts = vec![
        format!("Subject: {}", escaped(&record.subject)),
        format!("Date: {}", escaped(&record.date)),
    ];
    facts.push(format!("Id: {}", code(&record.id)));
    facts.extend(
        record
            .reply_to
            .iter()
            .map(|id| format!("In reply to: {}", code(id))),
    );
    facts.extend(
        record
            .origin
            .iter()
            .map(|machine| format!("Sent on: {}", escaped(machine))),
    );
    let unparsed = record
        .refs_raw
        .iter()
        .filter(|_| record.refs.as_ref().is_none_or(Vec::is_empty));
    let paths = attachment::labelled(
        record.refs.clone().unwrap_or_default(),
        &record.headers.attachments,
    );
    facts.extend(
        paths
            .iter()
            .chain(unparsed)
            .map(|path| format!("Ref: {}", code(path))),
    );
    facts.extend(
        record
            .copies
            .iter()
            .map(|copy| format!("Receipt of {}", copy_state(copy))),
    );

    let mut page = if is_first {
        format!("# {}\n", escaped(&record.subject))
    } else {
        String::new()
    };
    page += &format!(
        "\n## {} to {to}\n\n- {}\n",
        escaped(&record.from),
        facts.join("\n- ")
    );
    if !record.body.is_empty() {
        let fence = fence(&record.body, 3);
        page += &format!(
            "\n{fence}text\n{}\n{fence}\n",
            visible(&record.body).trim_end_matches('\n')
        );
    }
    page
}
