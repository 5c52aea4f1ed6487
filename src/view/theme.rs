//! Glyphs, colours, and fitting text into columns. All stored text reaches the screen through here.

use jiff::SignedDuration;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};
use unicode_truncate::UnicodeTruncateStr;

use crate::mail::{address::EVERYONE, text::visible_line};

pub const BAD: Style = Style::new().red().bold();
/// Yellow would be hard to read on a light background.
pub const WARNING: Style = Style::new().magenta();
pub const GOOD: Style = Style::new().green();
pub const BUSY: Style = Style::new().cyan();
pub const QUIET: Style = Style::new().dim();

/// Draws lines of one width.
#[derive(Clone, Copy)]
pub struct Painter {
    pub width: usize,
    pub ascii: bool,
}

pub fn width_of(text: &str) -> usize {
    Span::raw(text).width()
}

pub fn age(age: SignedDuration) -> String {
    match age.as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds @ ..63_072_000 => format!("{}d", seconds / 86_400),
        seconds => format!("{}y", seconds / 31_536_000),
    }
}

pub fn deadline(time_left: SignedDuration) -> String {
    match time_left.is_positive() {
        true => format!("due in {}", age(time_left)),
        false => format!("{} late", age(time_left.abs())),
    }
}

/// Abbreviates `number` to four columns at most.
pub fn count(number: i64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{}M", number / 1_000_000),
    }
}

pub fn recipient_label(address: &str) -> &str {
    if address == EVERYONE {
        "everyone"
    } else {
        address
    }
}

pub fn status(name: &str) -> (&str, Style) {
    match name {
        "failed" => (name, BAD),
        "unread" | "pending" | "overdue" => (name, WARNING),
        "in_progress" => ("working", BUSY),
        "read" => (name, Style::new()),
        _ => (name, QUIET),
    }
}

impl Painter {
    pub fn glyph(self, unicode: &'static str, ascii: &'static str) -> &'static str {
        if self.ascii { ascii } else { unicode }
    }

    pub fn dot(self) -> &'static str {
        self.glyph(" · ", " | ")
    }

    pub fn arrow(self) -> &'static str {
        self.glyph(" → ", " > ")
    }

    /// Exactly `width` columns of `text`.
    pub fn cell(self, text: &str, width: usize) -> String {
        // Stored text may be of any length, and only its start can show.
        let mut text = visible_line(&text.chars().take(8 * width + 8).collect::<String>());
        if width_of(&text) > width && width > 0 {
            text = text.unicode_truncate(width - 1).0.to_owned() + self.glyph("…", "~");
        }
        let text = text.unicode_truncate(width).0;
        format!("{text}{}", " ".repeat(width.saturating_sub(width_of(text))))
    }

    /// As `cell`, but it keeps the end, which is what tells the agents of one project apart.
    pub fn name(self, address: &str, width: usize) -> String {
        let name = visible_line(recipient_label(address));
        if width_of(&name) <= width || width < 8 {
            return self.cell(&name, width);
        }
        let (start, used) = name.unicode_truncate(width / 4);
        self.cell(
            &format!(
                "{start}{}{}",
                self.glyph("…", "~"),
                name.unicode_truncate_start(width - used - 1).0
            ),
            width,
        )
    }

    /// `spans`, cut at the right edge.
    pub fn line(self, spans: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
        let mut room = self.width;
        let fit = |span: Span<'static>| {
            let text = self.cell(
                &span.content,
                width_of(&visible_line(&span.content)).min(room),
            );
            room = room.saturating_sub(width_of(&text));
            span.content(text)
        };
        spans.into_iter().map(fit).collect()
    }

    pub fn note(self, text: impl Into<String>) -> Line<'static> {
        self.line([" ".into(), Span::styled(text.into(), QUIET)])
    }

    pub fn heading(self, title: &str, detail: &str) -> Line<'static> {
        self.styled_heading(
            Span::raw(title.to_owned()),
            Span::styled(detail.to_owned(), QUIET),
        )
    }

    pub fn styled_heading(self, title: Span<'static>, detail: Span<'static>) -> Line<'static> {
        let rule = |length| Span::styled(self.glyph("─", "-").repeat(length), QUIET);
        let gap = if detail.content.is_empty() { "" } else { " " };
        let mut line = self.line([
            rule(1),
            " ".into(),
            title.bold(),
            " ".into(),
            detail,
            gap.into(),
        ]);
        line.push_span(rule(self.width.saturating_sub(line.width())));
        line
    }

    /// The line of keys. Those that do not fit are left out, from the last but one backwards.
    pub fn keys(self, keys: &[(&str, &str)]) -> Line<'static> {
        let mut keys = keys.to_vec();
        let width = |keys: &[(&str, &str)]| {
            keys.iter()
                .map(|(key, does)| width_of(key) + width_of(does) + 3)
                .sum::<usize>()
        };
        while keys.len() > 1 && width(&keys) > self.width + 1 {
            keys.remove(keys.len() - 2);
        }
        let hint = |(at, (key, does)): (usize, (&str, &str))| {
            [
                format!("{}{key}", if at == 0 { " " } else { "  " }).into(),
                Span::styled(format!(" {does}"), QUIET),
            ]
        };
        self.line(keys.into_iter().enumerate().flat_map(hint))
    }

    /// A row of a list. The mark shows the cursor where a terminal has no reverse video.
    pub fn row(self, is_chosen: bool, cells: Vec<Span<'static>>) -> Line<'static> {
        let mark = Span::raw(if is_chosen {
            self.glyph("›", ">")
        } else {
            " "
        });
        let mut line = self.line([mark].into_iter().chain(cells));
        if is_chosen {
            line.push_span(" ".repeat(self.width.saturating_sub(line.width())));
            line.spans
                .iter_mut()
                .for_each(|span| span.style = Style::new().reversed());
        }
        line
    }

    /// The bars are scaled by the square root, so that a quiet agent shows beside a busy one.
    pub fn sparkline(self, values: &[u32], peak: u32) -> String {
        let bars: Vec<_> = self.glyph("▁▂▃▄▅▆▇", ".:-=+*#").chars().collect();
        let level = |value: u32| {
            ((f64::from(value) / f64::from(peak)).sqrt() * (bars.len() - 1) as f64).round()
        };
        values
            .iter()
            .map(|value| {
                if *value == 0 {
                    ' '
                } else {
                    bars[level(*value) as usize]
                }
            })
            .collect()
    }
}
