//! Long jobs on stderr: a bar for our own, on a terminal only, and a notice for one that we wait for.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::output;
use crate::mailbox::Event;

pub fn observer() -> impl Fn(Event) + Send {
    let (bar, told) = (RefCell::new(None), Cell::new(false));
    move |event| match event {
        Event::Progress { job, done, total } => {
            let mut bar = bar.borrow_mut();
            bar.get_or_insert_with(|| start(job.to_string()))
                .set_position((100 * done / total.max(1)) as u64);
        }
        Event::Finished => bar.take().iter().for_each(ProgressBar::finish_and_clear),
        Event::Waiting(job) if !told.replace(true) => {
            output::warning(&format!("Waiting: another process is {job}."))
        }
        Event::Waiting(_) => {}
    }
}

fn start(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}");
    let bar = ProgressBar::new(100)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(message);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
