//! Long jobs on stderr: a bar for our own, on a terminal only, and a notice for one that we wait for.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output;
use crate::mailbox::Event;

pub fn observer() -> impl Fn(Event) + Send {
    let shown = RefCell::new(None);
    let has_warned = Cell::new(false);
    move |event| match event {
        Event::Progress { job, done, total } => {
            advance(
                shown
                    .borrow_mut()
                    .get_or_insert_with(|| bar(&job.to_string())),
                done,
                total,
            );
        }
        Event::Finished => drop(shown.take()),
        Event::Waiting(job) if !has_warned.replace(true) => {
            output::warning(&format!("Waiting: another process is {job}."))
        }
        Event::Waiting(_) => {}
    }
}

/// Starts a progress bar, which is erased when it is dropped.
pub fn bar(doing: &str) -> ProgressBar {
    start("{msg} {wide_bar} {percent}% {elapsed}", doing)
}

/// Starts a spinner, for a job that cannot measure its progress.
pub fn spinner(doing: &str) -> ProgressBar {
    start("{msg} {spinner} {elapsed}", doing)
}

pub fn advance(bar: &ProgressBar, done: i64, total: i64) {
    bar.set_position((100 * done / total.max(1)) as u64);
}

fn start(template: &str, doing: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(100)
        .with_style(style)
        .with_message(doing.to_owned())
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
