//! Reading a body from a file or a pipe, as people really save them.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use super::spec::Args;
use crate::{
    mail::{
        draft::{MAX_BODY, gather},
        error::Error,
        text::clip,
    },
    platform::paths,
    process::text::{DecodeError, decode},
};

const MAX_BYTES: u64 = 16 << 20;

pub const STDIN: &str = "-";

/// Why a body cannot be read. Each `name` is the file as the user gave it.
#[derive(Debug, thiserror::Error)]
enum BodyError {
    #[error("Standard input is an interactive terminal. Pipe the body in, or give it with --body.")]
    Terminal,

    #[error("Standard input is empty. Pipe the body in, or leave the flag out to send no body.")]
    EmptyStdin,

    #[error(
        "--body-file not found: {} (resolved to {}). Create the file, or correct the path.",
        clip(name), clip(&path.to_string_lossy())
    )]
    NotFound { name: String, path: PathBuf },

    #[error(
        "{} is a folder. Give a file, or send the folder with --ref.",
        label(name)
    )]
    Folder { name: String },

    #[error(
        "{} cannot be read: {cause}. Give a readable file, or use --body.",
        label(name)
    )]
    Unreadable { name: String, cause: io::Error },

    #[error(
        "{} is over 16 MiB, so reading stopped; the limit for a body is {MAX_BODY} characters. Keep the text \
         in a file and send its path with --ref.",
        label(name)
    )]
    TooLarge { name: String },

    #[error("{} {cause}", label(name))]
    NotText { name: String, cause: DecodeError },

    #[error(
        "{} has a byte-order mark but no text. Write the body into it.",
        label(name)
    )]
    OnlyByteOrderMark { name: String },
}

impl From<BodyError> for Error {
    fn from(error: BodyError) -> Self {
        Self::Command(Box::new(error))
    }
}

fn is_stdin(name: &str) -> bool {
    matches!(name, STDIN | "/dev/stdin")
}

fn label(name: &str) -> String {
    if is_stdin(name) {
        "Standard input".into()
    } else {
        format!("--body-file {}", clip(name))
    }
}

/// The body that `--body` or `--body-file` gives, and the name of its file if that can be sent as a ref instead.
pub fn from_flags(args: &Args, problems: &mut Vec<Error>) -> (Option<String>, Option<String>) {
    gather(
        problems,
        args.exclude("body", &["body-file"], "Choose one."),
    );
    let file = match args.text("body") {
        Some(body) if body != STDIN => return (Some(body), None),
        dash => dash.or_else(|| args.text("body-file")),
    };
    let body = file
        .clone()
        .and_then(|file| gather(problems, read_text(file).map_err(Error::from)));
    (
        body,
        file.filter(|file| Path::new(file).is_file() && !file.starts_with("/dev/")),
    )
}

fn read_text(name: String) -> Result<String, BodyError> {
    let is_stdin = is_stdin(&name);
    if is_stdin && io::stdin().is_terminal() {
        return Err(BodyError::Terminal);
    }
    let path = paths::locate(&name, None);
    let input: io::Result<Box<dyn Read>> = if is_stdin {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(&path).map(|file| Box::new(file) as _)
    };
    match input.and_then(read_bounded) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(BodyError::NotFound { name, path })
        }
        Err(_) if path.is_dir() => Err(BodyError::Folder { name }),
        Err(cause) => Err(BodyError::Unreadable { name, cause }),
        Ok(bytes) if bytes.len() as u64 > MAX_BYTES => Err(BodyError::TooLarge { name }),
        Ok(bytes) if bytes.is_empty() && is_stdin => Err(BodyError::EmptyStdin),
        Ok(bytes) => match decode(&bytes) {
            Ok(text) if text.is_empty() && !bytes.is_empty() => {
                Err(BodyError::OnlyByteOrderMark { name })
            }
            decoded => decoded.map_err(|cause| BodyError::NotText { name, cause }),
        },
    }
}

fn read_bounded(input: Box<dyn Read>) -> io::Result<Vec<u8>> {
    let mut input = input.take(MAX_BYTES + 1);
    let mut bytes = Vec::new();
    loop {
        match input.read_to_end(&mut bytes) {
            // An inherited pipe may be non-blocking.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(std::time::Duration::from_millis(5))
            }
            outcome => return outcome.map(|_| bytes),
        }
    }
}
