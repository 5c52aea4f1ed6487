//! One field of a form. Whatever is typed or pasted enters through `insert`, which lets no control character in.

use ratatui::{
    buffer::Buffer,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    layout::{Position, Rect},
    style::Style,
    text::{Line, Span},
    widgets::Widget,
};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::theme::{QUIET, width_of};
use crate::{
    mail::{
        draft::{MAX_BODY, MAX_SUBJECT},
        text::{visible, visible_line},
    },
    mailbox::tasks::cancel::MAX_REASON,
};

/// A field holds more than can be sent, so that a long paste can be edited down.
pub const MAX_TYPED: usize = 10 * MAX_BODY;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FieldName {
    To,
    Subject,
    Due,
    Body,
    Reason,
}

impl FieldName {
    pub fn label(self) -> &'static str {
        ["To", "Subject", "Due", "Body", "Reason"][self as usize]
    }

    /// The most characters that the mailbox accepts.
    pub fn limit(self) -> Option<usize> {
        match self {
            Self::Subject => Some(MAX_SUBJECT),
            Self::Body => Some(MAX_BODY),
            Self::Reason => Some(MAX_REASON),
            Self::To | Self::Due => None,
        }
    }

    pub fn has_many_lines(self) -> bool {
        matches!(self, Self::Body | Self::Reason)
    }
}

pub struct Field {
    pub name: FieldName,
    area: TextArea<'static>,
}

impl Field {
    pub fn new(name: FieldName) -> Self {
        let mut area = TextArea::default();
        // The terminal's own cursor is used, since an input method draws its candidates there.
        area.set_cursor_style(Style::new());
        area.set_cursor_line_style(Style::new());
        area.set_selection_style(Style::new().reversed());
        area.set_wrap_mode(if name.has_many_lines() {
            WrapMode::WordOrGlyph
        } else {
            WrapMode::None
        });
        area.set_placeholder_text(match name {
            FieldName::Due => "optional, such as 30m or 2h",
            FieldName::Reason => "optional",
            _ => "",
        });
        area.set_placeholder_style(QUIET);
        Self { name, area }
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    /// The length as the mailbox counts it.
    pub fn length(&self) -> usize {
        self.text().chars().count()
    }

    pub fn set(&mut self, text: &str) {
        self.area.select_all();
        self.area.insert_str(visible_line(text));
        self.area.move_cursor(CursorMove::End);
    }

    /// Inserts all of `text`, or else none of it and says why.
    pub fn insert(&mut self, text: &str) -> Result<(), String> {
        // Terminals paste the end of a line as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = if self.name.has_many_lines() {
            visible(&text)
        } else {
            visible_line(text.trim_end_matches('\n'))
        };
        if self.length() + text.chars().count() > MAX_TYPED {
            return Err(format!(
                "Nothing was added, since a field holds {MAX_TYPED} characters. Put long text in a file, and send its path."
            ));
        }
        self.area.insert_str(text);
        Ok(())
    }

    /// Obeys a key that moves or deletes.
    pub fn edit(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Char('u'), true) => drop(self.area.delete_line_by_head()),
            // Terminals send the same byte for Ctrl-_ and Ctrl-7.
            (KeyCode::Char('_' | '7'), true) => drop(self.area.undo()),
            (KeyCode::Char('x'), true) if !self.area.is_selecting() => {
                self.area.select_all();
                self.area.cut();
            }
            (KeyCode::Char('y'), true) => drop(self.insert(&self.area.yank_text())),
            (KeyCode::Char('m'), true) => {}
            _ => drop(self.area.input(key)),
        }
    }

    /// The part of the text around the cursor, and where the cursor is in it.
    pub fn draw(&self, width: usize, height: usize) -> (Vec<Line<'static>>, Position) {
        let size = |length: usize| length.clamp(1, 1000) as u16;
        let mut buffer = Buffer::empty(Rect::new(0, 0, size(width), size(height)));
        self.area.render(buffer.area, &mut buffer);
        let lines = buffer.content.chunks(size(width).into()).map(|cells| {
            let mut line = Line::default();
            let mut at = 0;
            // A wide character covers the cell after its own.
            while let Some(cell) = cells.get(at) {
                line.push_span(Span::styled(cell.symbol().to_owned(), cell.modifier));
                at += width_of(cell.symbol()).max(1);
            }
            line
        });
        let cursor = self.area.screen_cursor();
        let (top, left) = self.area.scroll_offset();
        let caret = Position::new(
            (cursor.col as u16).saturating_sub(left),
            (cursor.row as u16).saturating_sub(top),
        );
        (lines.collect(), caret)
    }
}
