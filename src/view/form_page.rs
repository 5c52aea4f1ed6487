//! Drawing a form: the message that it is about, and below that its fields.

use ratatui::{
    layout::Position,
    style::{Style, Stylize},
    text::{Line, Span},
};

use super::{
    field::{Field, FieldName},
    form::{Candidate, Form, Purpose},
    overview::state_style,
    theme::{BAD, Painter, QUIET, WARNING, recipient_label},
    thread::{self, wrapped},
};

const LABEL_WIDTH: usize = 9;
/// The quoted message is shortened until the body has this many lines.
const MIN_BODY_HEIGHT: usize = 3;

pub fn keys(form: &Form) -> Vec<(&'static str, &'static str)> {
    let enter = match form.purpose {
        _ if !form.suggestions().is_empty() => "take the address",
        _ if !form.is_at_last_field() => "next",
        Purpose::Cancel => "cancel it",
        Purpose::Reassign => "reassign it",
        Purpose::Finish | Purpose::Fail => "finish it",
        Purpose::Reply | Purpose::Compose | Purpose::Task => "send",
    };
    let keys = [
        (true, ("Enter", enter)),
        (form.suggestions().len() > 1, ("Up Down", "choose")),
        (form.focused().has_many_lines(), ("Ctrl-J", "new line")),
        (
            form.fields.len() > 1 && form.suggestions().is_empty(),
            ("Tab", "field"),
        ),
        (
            true,
            (
                "Esc",
                if form.is_draft() {
                    "keep for later"
                } else {
                    "back"
                },
            ),
        ),
    ];
    keys.into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, key)| key)
        .collect()
}

/// The lines, and the place among them where typing goes.
pub fn page(painter: Painter, form: &Form, room: usize) -> (Vec<Line<'static>>, Position) {
    let mut lines = vec![painter.heading(form.title(), &format!("as {}", form.from))];
    if form.by.is_some() {
        let text = format!(
            "{} gave this task, and will be told what you do.",
            form.from
        );
        lines.extend(wrapped(painter, "", &text, WARNING));
    }
    let mut caret = Position::ORIGIN;
    let mut has_body = false;
    let mut quoted = Vec::new();
    for (at, field) in form.fields.iter().enumerate() {
        let is_focused = at == form.focus;
        let (drawn, mut position) = if field.name.has_many_lines() {
            lines.push(painter.styled_heading(label(field, is_focused), counter(field)));
            has_body = true;
            quoted = original(
                painter,
                form,
                room.saturating_sub(lines.len() + MIN_BODY_HEIGHT),
            );
            let (drawn, position) = field.draw(
                painter.width.saturating_sub(2),
                room.saturating_sub(lines.len() + quoted.len()),
            );
            (
                drawn
                    .into_iter()
                    .map(|line| painter.line([" ".into()].into_iter().chain(line)))
                    .collect(),
                position,
            )
        } else {
            one_line(painter, form, field, is_focused)
        };
        if is_focused {
            position.x += 1;
            position.y += lines.len() as u16;
            caret = position;
        }
        lines.extend(drawn);
    }
    if !has_body {
        quoted = original(painter, form, room.saturating_sub(lines.len()));
    }
    caret.y += quoted.len() as u16;
    ([quoted, lines].concat(), caret)
}

fn label(field: &Field, is_focused: bool) -> Span<'static> {
    Span::styled(
        field.name.label(),
        if is_focused {
            Style::new().bold()
        } else {
            QUIET
        },
    )
}

fn counter(field: &Field) -> Span<'static> {
    match (field.length(), field.name.limit()) {
        (length, Some(limit)) if length > limit => Span::styled(
            format!("{length}/{limit}, {} too many", length - limit),
            BAD,
        ),
        (length, Some(limit)) => Span::styled(format!("{length}/{limit}"), QUIET),
        _ => Span::default(),
    }
}

/// A field beside its label. While To has the focus, its suggestions are on the line below.
fn one_line(
    painter: Painter,
    form: &Form,
    field: &Field,
    is_focused: bool,
) -> (Vec<Line<'static>>, Position) {
    let is_near_limit = field
        .name
        .limit()
        .is_some_and(|limit| field.length() > limit * 3 / 4);
    let counter = if is_near_limit {
        counter(field)
    } else {
        Span::default()
    };
    let (drawn, position) = field.draw(
        painter
            .width
            .saturating_sub(LABEL_WIDTH + counter.width() + 2),
        1,
    );
    let label = label(field, is_focused);
    let label = Span::styled(format!(" {:LABEL_WIDTH$}", label.content), label.style);
    let mut lines = vec![
        painter.line(
            [label]
                .into_iter()
                .chain(drawn.into_iter().flatten())
                .chain([" ".into(), counter]),
        ),
    ];
    if field.name == FieldName::To && is_focused {
        lines.push(suggestions(painter, form));
    }
    (
        lines,
        Position {
            x: position.x + LABEL_WIDTH as u16,
            ..position
        },
    )
}

fn suggestions(painter: Painter, form: &Form) -> Line<'static> {
    let entry = |(at, candidate): (usize, &&Candidate)| {
        let state = candidate
            .state
            .map(|state| Span::styled(format!(" {}", state.name()), state_style(state)));
        let name = if at == form.suggested {
            format!("[{}]", candidate.address).reversed()
        } else {
            candidate.address.clone().into()
        };
        Line::from_iter([name].into_iter().chain(state).chain(["  ".into()]))
    };
    let entries: Vec<_> = form.suggestions().iter().enumerate().map(entry).collect();
    let room = painter.width.saturating_sub(LABEL_WIDTH + 1);
    let fits_from = |first: &usize| {
        entries[*first..=form.suggested]
            .iter()
            .map(Line::width)
            .sum::<usize>()
            <= room
    };
    let first = (0..form.suggested)
        .find(fits_from)
        .unwrap_or(form.suggested);
    painter.line(
        [" ".repeat(LABEL_WIDTH + 1).into()]
            .into_iter()
            .chain(entries.into_iter().skip(first).flatten()),
    )
}

/// As much of the original as fits in `room`.
fn original(painter: Painter, form: &Form, room: usize) -> Vec<Line<'static>> {
    let Some(original) = form.original.as_ref().filter(|_| room > 1) else {
        return Vec::new();
    };
    let lines = thread::content(painter, original);
    let shown = lines.len().min(room - 1);
    let top = form.scroll.get().0.min(lines.len() - shown);
    form.scroll.set((top, shown));
    let detail = match shown < lines.len() {
        true => format!("{}-{} of {}, PgUp PgDn", top + 1, top + shown, lines.len()),
        false => original
            .task_state()
            .map(|state| format!("task, {}", state.name()))
            .unwrap_or_default(),
    };
    let parties = format!(
        "{}{}{}",
        original.from,
        painter.arrow(),
        recipient_label(&original.to)
    );
    [
        &[painter.heading(&parties, &detail)],
        &lines[top..top + shown],
    ]
    .concat()
}
