//! Aligned columns that fit the terminal.

use ratatui::text::Span;

use super::{Printer, cut};
use crate::{
    mail::text::visible_line,
    view::theme::{QUIET, width_of},
};

const GAP: &str = "  ";
/// Prose is not cut to less than this.
const NARROWEST: usize = 14;
/// No column is wider than this, so that one long value from another tool does not widen every row.
const WIDEST: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// The column is never cut, so that it can be copied.
    Whole(&'static str),
    /// The column is aligned to the right, and is the last to be left out.
    Figure(&'static str),
    /// The column is cut to fit.
    Prose(&'static str),
    /// The column is cut to fit, and left out if that is not enough.
    Extra(&'static str),
    /// The column is left out if it does not fit whole.
    Spare(&'static str),
}

impl Column {
    fn title(self) -> &'static str {
        let (Self::Whole(title)
        | Self::Figure(title)
        | Self::Prose(title)
        | Self::Extra(title)
        | Self::Spare(title)) = self;
        title
    }
}

impl Printer {
    /// A column with nothing in it is left out. With no rows, this gives `if_empty`.
    pub(super) fn table<const N: usize>(
        &self,
        columns: [Column; N],
        rows: Vec<[Span; N]>,
        if_empty: &str,
    ) -> String {
        if rows.is_empty() {
            return self.remark(if_empty);
        }
        let natural = std::array::from_fn(|at| {
            let widest = rows
                .iter()
                .map(|row| width_of(&visible_line(&row[at].content)))
                .max()
                .unwrap_or(0);
            if widest == 0 {
                0
            } else {
                widest.clamp(columns[at].title().len(), WIDEST)
            }
        });
        let widths = fit(columns, natural, self.width.unwrap_or(usize::MAX));
        let line = |row: &[Span; N]| {
            let cells = (0..N).filter(|at| widths[*at] > 0).map(|at| {
                let text = cut(&visible_line(&row[at].content), widths[at]);
                let padding = " ".repeat(widths[at].saturating_sub(width_of(&text)));
                let text = self.paint(&text, row[at].style);
                if matches!(columns[at], Column::Figure(_)) {
                    padding + &text
                } else {
                    text + &padding
                }
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
        };
        [columns.map(|column| Span::styled(column.title(), QUIET))]
            .iter()
            .chain(&rows)
            .map(line)
            .collect()
    }
}

/// The width of each column, which is 0 for one that is left out.
fn fit<const N: usize>(columns: [Column; N], mut natural: [usize; N], room: usize) -> [usize; N] {
    let total = |widths: &[usize]| {
        widths
            .iter()
            .filter(|width| **width > 0)
            .map(|width| width + GAP.len())
            .sum::<usize>()
            .saturating_sub(GAP.len())
    };
    let is_prose = |at: &usize| matches!(columns[*at], Column::Prose(_) | Column::Extra(_));
    loop {
        let mut widths = natural;
        while total(&widths) > room
            && let Some(widest) = (0..N)
                .filter(is_prose)
                .max_by_key(|at| widths[*at])
                .filter(|at| widths[*at] > NARROWEST)
        {
            widths[widest] -= 1;
        }
        let last = |is_kind: fn(Column) -> bool| {
            (0..N).rfind(|at| is_kind(columns[*at]) && natural[*at] > 0)
        };
        let least_needed = last(|column| matches!(column, Column::Extra(_) | Column::Spare(_)))
            .or_else(|| last(|column| matches!(column, Column::Figure(_))));
        match least_needed {
            Some(column) if total(&widths) > room => natural[column] = 0,
            _ => return widths,
        }
    }
}
