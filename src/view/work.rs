//! The rows of what needs the person, of open tasks and of reserved paths.

use jiff::SignedDuration;
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{
    overview::{Rows, column},
    theme::{self, BAD, BUSY, GOOD, Painter, QUIET, WARNING, width_of},
};
use crate::{
    mail::task::TaskState,
    mailbox::team::overview::{Cause, Need, OpenTask, ReservedPath},
};

/// A body is left out if less than this would show, since so short a piece says nothing.
const MIN_DETAIL_WIDTH: usize = 14;

fn age(age: Option<SignedDuration>) -> Span<'static> {
    Span::styled(
        format!("{:>4} ", age.map(theme::age).unwrap_or_default()),
        QUIET,
    )
}

fn label(cause: Cause) -> (&'static str, Style) {
    match cause {
        Cause::Urgent => ("urgent", BAD),
        Cause::Mail => ("mail", WARNING.bold()),
        Cause::Task => ("task", WARNING.bold()),
        Cause::Blocked(_) => ("blocked", BAD),
        Cause::Gone => ("gone", BAD),
        Cause::Quiet => ("quiet", BAD),
        Cause::Late => ("late", BAD),
        Cause::Failed => ("failed", BAD),
        Cause::Done => ("done", GOOD),
        Cause::Notice => ("notice", WARNING),
        Cause::Fyi => ("fyi", QUIET),
    }
}

pub fn needs(painter: Painter, needs: &[Need], rows: &Rows) -> Vec<Line<'static>> {
    let name_width = column(needs.iter().map(|need| &need.agent), painter.width / 4);
    rows.draw(painter, needs, |need| {
        let (label, style) = label(need.cause);
        let (text, more) = match (need.cause, &need.message) {
            (Cause::Gone | Cause::Quiet | Cause::Late, Some(task)) => {
                (task.subject.as_str(), format!("a task from {}", task.from))
            }
            (_, Some(mail)) => (
                mail.subject.as_str(),
                mail.body.chars().take(painter.width).collect(),
            ),
            (Cause::Blocked("permission"), _) => {
                ("Waits for permission", "answer in its terminal".into())
            }
            (Cause::Blocked("question"), _) => ("Has a question", "answer in its terminal".into()),
            (Cause::Blocked("limit"), _) => {
                ("Is at a rate or usage limit", "see its terminal".into())
            }
            _ => ("Its turn ended in an error", "see its terminal".into()),
        };
        let has_room = 16 + name_width + width_of(text) + MIN_DETAIL_WIDTH <= painter.width;
        let more = if has_room && !more.trim().is_empty() {
            format!("{}{more}", painter.dot())
        } else {
            String::new()
        };
        vec![
            age(need.age),
            Span::styled(format!("{label:7} "), style),
            painter.name(&need.agent, name_width).into(),
            format!("  {text}").into(),
            Span::styled(more, QUIET),
        ]
    })
}

pub fn tasks(painter: Painter, tasks: &[OpenTask], rows: &Rows) -> Vec<Line<'static>> {
    // A narrow terminal needs the sender's room for the subject.
    let shows_sender = painter.width >= 80;
    let max_width = painter.width / if shows_sender { 5 } else { 4 };
    let from = column(tasks.iter().map(|task| &task.envelope.from), max_width);
    let to = column(tasks.iter().map(|task| &task.envelope.to), max_width);
    let deadline = |task: &OpenTask| task.time_left.map(theme::deadline).unwrap_or_default();
    let deadline_width = tasks
        .iter()
        .map(|task| deadline(task).len())
        .max()
        .unwrap_or(0);
    rows.draw(painter, tasks, |task| {
        let mut cells = vec![age(task.age)];
        if shows_sender {
            cells.extend([
                painter.name(&task.envelope.from, from).into(),
                Span::styled(painter.arrow(), QUIET),
            ]);
        }
        let (state, style) = match task.envelope.task_state().unwrap_or_default() {
            _ if task.is_abandoned => ("gone", BAD),
            _ if task.is_quiet() => ("quiet", BAD),
            state @ TaskState::Started => (state.name(), BUSY),
            state => (state.name(), Style::new()),
        };
        cells.extend([
            painter.name(&task.envelope.to, to).into(),
            Span::styled(format!(" {state:8}"), style),
        ]);
        if deadline_width > 0 {
            let style = if task.is_late() { BAD } else { QUIET };
            cells.push(Span::styled(
                format!("{:deadline_width$}  ", deadline(task)),
                style,
            ));
        }
        cells.push(task.envelope.subject.clone().into());
        cells
    })
}

pub fn reserved(painter: Painter, paths: &[ReservedPath], rows: &Rows) -> Vec<Line<'static>> {
    let name_width = column(
        paths.iter().map(|reserved| &reserved.agent),
        painter.width / 4,
    );
    rows.draw(painter, paths, |reserved| {
        vec![
            Span::styled(
                format!("{:>4} left ", theme::age(reserved.time_left)),
                QUIET,
            ),
            painter.name(&reserved.agent, name_width).into(),
            "  ".into(),
            painter
                .name(
                    &reserved.path,
                    painter.width.saturating_sub(13 + name_width),
                )
                .into(),
        ]
    })
}
