//! Printing a page of `list`, `search` or `tasks`.

use serde::Serialize;
use serde_json::json;

use super::{spec::Args, text::Printer};
use crate::{
    mail::{error::Result, page, terms::Shell},
    process::{advice::rest_of_list, output},
    runtimes::identity::is_models_shell,
};

/// Prints `rows` as JSON, or as `text` gives them. A model that has set no limit gets as many as fit in a page, and
/// a warning that says how to get the rest.
pub fn print<Row: Serialize>(
    args: &Args,
    rows: &[Row],
    id: fn(&Row) -> &String,
    text: impl Fn(&Printer, &[Row]) -> String,
) -> Result<()> {
    let printer = args.printer()?;
    let render = |rows: &[Row]| match &printer {
        Some(printer) => {
            text(printer, rows) + &printer.next_page(rows.iter().map(id), args.get("limit"))
        }
        None => output::render(&output::snake(rows)),
    };
    let warning = |shown: usize| {
        (shown < rows.len()).then(|| rest_of_list(rows.len() - shown, id(&rows[shown - 1]), &Shell))
    };
    let shown = if is_models_shell() && !args.is_given("limit") {
        // A runtime counts standard error as part of the output.
        let with_warning =
            |shown| render(&rows[..shown]) + &output::render(&json!({ "warning": warning(shown) }));
        page::fit(true, rows.len(), with_warning).0
    } else {
        rows.len()
    };
    output::text(&render(&rows[..shown]))?;
    warning(shown).iter().for_each(|text| output::warning(text));
    Ok(())
}
