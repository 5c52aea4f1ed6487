//! How much of an answer a model can be given at once.

/// Every runtime shows its model an answer of less than this whole. Codex has the lowest limit, for a model that it
/// does not know.
pub const PAGE_BYTES: usize = 10_000;

/// The most of `count` items whose text from `render` fits in a page, but one at least, and that text.
/// Unless `is_paged`, all of them are shown.
pub fn fit(is_paged: bool, count: usize, render: impl Fn(usize) -> String) -> (usize, String) {
    let whole = render(count);
    if !is_paged || whole.len() < PAGE_BYTES || count <= 1 {
        return (count, whole);
    }
    let shown = Vec::from_iter(1..count)
        .partition_point(|shown| render(*shown).len() < PAGE_BYTES)
        .max(1);
    (shown, render(shown))
}
