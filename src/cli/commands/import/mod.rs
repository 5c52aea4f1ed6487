//! `import` reads its file twice: to check every line, and only then to store.

mod error;
mod lines;

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Read},
};

use schemars::JsonSchema;
use serde::Serialize;

use self::{error::ImportError, lines::Lines};
use crate::{
    cli::{
        body::STDIN,
        spec::{Args, Spec, file},
    },
    mail::{error::Result, text::clip},
    platform::paths,
    process::{answer::changing_mailbox, keys},
    relay::settings::rejoin,
};

pub const SPEC: Spec = Spec {
    name: "import",
    about: "Add the messages of an export. Those already here are left as they are.",
    mutating: true,
    args: || vec![file("What export printed, or - for standard input")],
    needs: &[],
    output_fields: keys::all::<Answer>,
    notes: None,
    examples: &["import mail.jsonl"],
    run,
};

#[derive(Serialize, JsonSchema)]
struct Answer {
    imported: i64,
    skipped: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

fn run(args: &Args) -> Result<()> {
    let name = args.text("file").unwrap_or_default();
    let (mailbox, pending) = changing_mailbox()?;
    let file = check(&name).map_err(|error| error.noting("Nothing was imported."))?;
    rejoin(&mailbox)?;
    let mut lines = Lines::of_file(&file, &name, "importing")?;
    lines.own_machine = mailbox.machine()?;
    let outcome = mailbox.import(lines)?;
    let warnings = [
        (
            "Some skipped messages differ from the mail that has their ids here, which was kept",
            &outcome.differing,
        ),
        (
            "The export lacks the content of some attachments, which are marked as missing in",
            &outcome.incomplete,
        ),
    ];
    let warnings = warnings.iter().filter(|(_, ids)| !ids.is_empty());
    let warnings: Vec<_> = warnings
        .map(|(warning, ids)| format!("{warning}: {}", clip(&ids.join(", "))))
        .collect();
    let answer = Answer {
        imported: outcome.imported,
        skipped: outcome.skipped,
        warnings,
    };
    pending.finish(&answer, || {
        format!("imported {} messages", outcome.imported)
    })
}

/// Checks every line, and gives a file from which they can be read again.
fn check(name: &str) -> Result<File> {
    let opened = match name {
        STDIN if io::stdin().is_terminal() => Err(io::Error::other("standard input is a terminal")),
        STDIN => return check_and_copy(io::stdin(), name),
        _ => File::open(paths::locate(name, None)).and_then(|file| Ok((file.metadata()?, file))),
    };
    match opened.map_err(|cause| ImportError::Unreadable {
        name: name.into(),
        cause,
    })? {
        (found, _) if found.is_dir() => Err(ImportError::Unreadable {
            name: name.into(),
            cause: io::ErrorKind::IsADirectory.into(),
        }
        .into()),
        (found, file) if found.is_file() => {
            Lines::of_file(&file, name, "checking")?.try_for_each(|record| record.map(drop))?;
            Ok(file)
        }
        (_, pipe) => check_and_copy(pipe, name),
    }
}

/// A pipe can be read only once. Its lines are copied as they pass, so endless junk does not fill the disk.
fn check_and_copy(pipe: impl Read, name: &str) -> Result<File> {
    let copy = tempfile::tempfile().map_err(ImportError::CannotCopy)?;
    let mut writer = BufWriter::new(copy);
    Lines::new(pipe, name)
        .copying_to(&mut writer)
        .try_for_each(|record| record.map(drop))?;
    Ok(writer
        .into_inner()
        .map_err(|error| ImportError::CannotCopy(error.into_error()))?)
}
