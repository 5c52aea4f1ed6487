//! Reading an export line by line, and checking each.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, Write},
};

use super::error::{ImportError, LineError};
use crate::{
    cli::{
        body::STDIN,
        commands::export::{self, Header},
    },
    mail::{error::Result, json::has_more_values_than, record::Record},
    process::{progress, text::decoding_reader},
};

/// A message with the most attachments and refs takes 50 MiB.
pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const MAX_LINE_VALUES: usize = 1_000_000;

/// The messages of a file. Several exports may stand one after another.
pub struct Lines<'a> {
    name: &'a str,
    input: Box<dyn BufRead + 'a>,
    number: u64,
    /// How many more messages the latest header promises. None before the first.
    remaining: Option<u64>,
    /// The machine that wrote the latest export, if its mailbox was relayed.
    exporting_machine: Option<String>,
    /// This machine, if the mailbox is relayed.
    pub own_machine: Option<String>,
    copy: Option<&'a mut dyn Write>,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a, name: &'a str) -> Self {
        Self {
            name: if name == STDIN {
                "standard input"
            } else {
                name
            },
            input: Box::new(BufReader::with_capacity(1 << 16, decoding_reader(input))),
            number: 0,
            remaining: None,
            exporting_machine: None,
            own_machine: None,
            copy: None,
        }
    }

    /// Reads `file` from its start, and shows the progress.
    pub fn of_file(mut file: &'a File, name: &'a str, doing: &'static str) -> Result<Self> {
        let size = file
            .rewind()
            .and_then(|()| file.metadata())
            .map_err(|cause| ImportError::Unreadable {
                name: name.into(),
                cause,
            })?
            .len();
        let bar = progress::bar(doing);
        bar.set_length(size);
        Ok(Self::new(bar.wrap_read(BufReader::new(file)), name))
    }

    /// Gives `copy` every line that is not blank, in UTF-8.
    pub fn copying_to(self, copy: &'a mut dyn Write) -> Self {
        Self {
            copy: Some(copy),
            ..self
        }
    }

    fn next_record(&mut self) -> Result<Option<Record>, LineError> {
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            self.number += 1;
            let read = self
                .input
                .by_ref()
                .take(MAX_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut bytes);
            if read.map_err(LineError::Unreadable)? == 0 {
                return self.end_export().map(|()| None);
            }
            // Each of several concatenated exports may start with a byte-order mark of its own.
            let line = text(&bytes)?.trim_start_matches('\u{FEFF}').trim();
            if line.is_empty() {
                continue;
            }
            if has_more_values_than(MAX_LINE_VALUES, line) {
                return Err(LineError::TooManyValues);
            }
            self.copy
                .iter_mut()
                .try_for_each(|copy| writeln!(copy, "{line}"))
                .map_err(LineError::CannotCopy)?;
            let record = serde_json::from_str::<Record>(line);
            match (self.remaining, record) {
                (Some(remaining), Ok(record)) => {
                    record
                        .check()
                        .map_err(|cause| LineError::InvalidMessage(cause.to_string()))?;
                    self.remaining = Some(remaining.saturating_sub(1));
                    return Ok(Some(
                        match self
                            .exporting_machine
                            .as_ref()
                            .zip(self.own_machine.as_ref())
                        {
                            Some((there, here)) if there != here => record.carried(there, here),
                            _ => record,
                        },
                    ));
                }
                (_, record) => self.begin_export(line, record.err())?,
            }
        }
    }

    /// Reads `line` as the header of an export. `as_message` says why it could not be read as a message.
    fn begin_export(
        &mut self,
        line: &str,
        as_message: Option<serde_json::Error>,
    ) -> Result<(), LineError> {
        let header = match serde_json::from_str::<Header>(line) {
            Err(_) if line.contains('\r') => {
                return Err(LineError::CrLineEnds);
            }
            Err(error)
                if self.remaining.is_none()
                    && line.starts_with('{')
                    && line.contains(export::FORMAT) =>
            {
                return Err(LineError::MalformedHeader(error));
            }
            header => header.ok().filter(|header| header.format == export::FORMAT),
        };
        match (header, as_message.filter(|_| self.remaining.is_some())) {
            (
                Some(Header {
                    version: export::VERSION,
                    messages,
                    machine,
                    ..
                }),
                _,
            ) => {
                self.remaining.map_or(Ok(()), |_| self.end_export())?;
                self.remaining = Some(messages.unwrap_or(0));
                self.exporting_machine = machine;
                Ok(())
            }
            (Some(Header { version, .. }), _) => Err(LineError::UnknownVersion(version)),
            (None, Some(error)) => Err(LineError::MalformedMessage(error)),
            (None, None) => Err(LineError::NoHeader),
        }
    }

    fn end_export(&self) -> Result<(), LineError> {
        match self.remaining {
            Some(0) => Ok(()),
            Some(remaining) => Err(LineError::CutShort { missing: remaining }),
            None => Err(LineError::Empty),
        }
    }
}

/// A decoded line as text, or the likeliest reason why it is none.
fn text(bytes: &[u8]) -> Result<&str, LineError> {
    match str::from_utf8(bytes) {
        _ if bytes.starts_with(b"SQLite format 3\0") => Err(LineError::Mailbox),
        _ if bytes.starts_with(b"\x1f\x8b") => Err(LineError::Compressed),
        _ if bytes.contains(&0) => Err(LineError::Nul),
        _ if bytes.len() > MAX_LINE_BYTES => Err(LineError::TooLong),
        text => text.map_err(|_| LineError::NotUtf8),
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_record().transpose()?;
        Some(next.map_err(|cause| {
            ImportError::Line {
                name: self.name.into(),
                number: self.number,
                cause,
            }
            .into()
        }))
    }
}
