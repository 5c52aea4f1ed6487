use std::io::{self, IsTerminal};

use serde::{Deserialize, Serialize};

use crate::{
    cli::{
        markdown,
        spec::{Args, Spec, switch, text},
    },
    mail::error::{Error, Result},
    mailbox::upkeep::transfer::Exported,
    process::{output, progress},
};

pub const FORMAT: &str = "agent-mail-export";
/// Goes up only if an older `import` would misread the lines. New keys do not change it.
pub const VERSION: u64 = 1;

/// The first line of an export.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub version: u64,
    /// How many messages follow. A person who removes some may leave this out.
    pub messages: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

pub const SPEC: Spec = Spec {
    name: "export",
    about: "Print every message and its state as JSON Lines, which import reads.",
    mutating: false,
    args: || {
        vec![
            text("thread", "ID", "Only the conversation around this message"),
            switch(
                "markdown",
                "With --thread: a page for people rather than JSON",
            ),
        ]
    },
    needs: &[],
    output_fields: Vec::new,
    notes: None,
    examples: &["export > mail.jsonl", "export --thread ID --markdown"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let thread = args.text("thread");
    let is_markdown = args.is_given("markdown");
    if is_markdown && thread.is_none() {
        return Err(Error::Missing(
            "--markdown shows one thread: agent-mail export --thread ID --markdown".into(),
        ));
    }
    let mailbox = crate::process::mailbox()?;
    // If stdout is the terminal too, a progress bar would be drawn among the exported lines.
    let bar = (!io::stdout().is_terminal()).then(|| progress::bar("exporting"));
    let mut pending = String::new();
    let mut done = 0;
    let mut total = 0;
    mailbox.export(thread.as_deref(), |item| {
        match item {
            Exported::Header { .. } if is_markdown => {}
            Exported::Header { count, machine } => {
                total = count;
                pending += &output::render_line(&Header {
                    format: FORMAT.into(),
                    version: VERSION,
                    messages: Some(count as u64),
                    machine,
                });
            }
            Exported::Message(record) => {
                pending += &match is_markdown {
                    true => markdown::message(&record, done == 0),
                    false => output::render_line(&record),
                };
                done += 1;
            }
        }
        if pending.len() < 1 << 16 {
            return Ok(());
        }
        bar.iter()
            .for_each(|bar| progress::advance(bar, done, total));
        output::text(&std::mem::take(&mut pending))
    })?;
    output::text(&pending)
}
