//! Keeping unsent drafts in a file, so that they outlive the dashboard however it ends.

use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use super::{app::App, form::Form};
use crate::mail::text::{visible, visible_line};

pub struct DraftFile {
    folder: PathBuf,
    /// The file exists only while there is a draft.
    file: Option<(File, PathBuf)>,
    text: String,
    is_saved: bool,
}

/// A draft as a person would copy it.
fn as_text(form: &Form) -> String {
    let mut text = format!("--- {}, as {}\n", form.title(), form.from);
    if let Some(original) = &form.original {
        text += &format!(
            "About: {}\n",
            visible_line(&format!("{} ({})", original.subject, original.id))
        );
    }
    for field in form.fields.iter().filter(|field| field.length() > 0) {
        text += &match field.name.has_many_lines() {
            true => format!("\n{}\n", field.text()),
            false => format!("{}: {}\n", field.name.label(), field.text()),
        };
    }
    text
}

impl DraftFile {
    pub fn beside(mailbox: &Path) -> Self {
        Self {
            folder: mailbox.parent().unwrap_or(mailbox).into(),
            file: None,
            text: String::new(),
            is_saved: true,
        }
    }

    /// Makes the file hold the drafts of `app`. A failure is tried again at the next call.
    pub fn save(&mut self, app: &App) {
        let drafts: Vec<_> = app
            .form
            .iter()
            .chain(&app.closed_drafts)
            .filter(|form| form.is_draft())
            .map(as_text)
            .collect();
        let text = drafts.join("\n");
        if text != self.text || !self.is_saved {
            self.text = text;
            self.is_saved = self.write().is_ok();
        }
    }

    fn write(&mut self) -> io::Result<()> {
        if self.text.is_empty() {
            return self
                .file
                .take()
                .map_or(Ok(()), |(_, path)| fs::remove_file(path));
        }
        let (file, _) = match &mut self.file {
            Some(open) if open.1.exists() => open,
            absent => {
                // Only its owner may read the file. The mailbox's folder may not exist yet.
                let mut builder = tempfile::Builder::new();
                builder.prefix("agent-mail-draft-").suffix(".txt");
                absent.insert(
                    builder
                        .tempfile_in(&self.folder)
                        .or_else(|_| builder.tempfile())?
                        .keep()?,
                )
            }
        };
        file.rewind()?;
        file.write_all(self.text.as_bytes())?;
        file.set_len(self.text.len() as u64)
    }

    /// What to print on leaving, if anything is unsent.
    pub fn exit_message(&self) -> Option<String> {
        let place = match self.file.as_ref().filter(|_| self.is_saved) {
            Some((_, path)) => format!("This was not sent. It is kept in {}", path.display()),
            None => {
                "This was not sent, and could not be saved to a file. Copy it from here.".into()
            }
        };
        (!self.text.is_empty()).then(|| visible(&format!("{}\n{place}\n", self.text)))
    }
}
