//! Something that the person is writing: its fields, the keys that edit them, and the completion of addresses.

use std::cell::Cell;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::field::{Field, FieldName};
use crate::{
    mail::{address::Address, message::Message},
    mailbox::team::state::AgentState,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Reply,
    Compose,
    Task,
    Cancel,
    Reassign,
    Finish,
    Fail,
}

/// An entry that the To field can complete to. A whole project has no state.
#[derive(Clone)]
pub struct Candidate {
    pub address: String,
    pub state: Option<AgentState>,
}

pub enum FormAction {
    Continue,
    Submit,
    Close,
}

pub struct Form {
    pub purpose: Purpose,
    /// The address that acts.
    pub from: Address,
    /// The person's address, if `from` is an agent's.
    pub by: Option<Address>,
    /// The message that it answers, or the task that it changes.
    pub original: Option<Message>,
    pub fields: Vec<Field>,
    pub focus: usize,
    /// What To held when the form was first opened.
    given_to: String,
    pub candidates: Vec<Candidate>,
    /// Which of the suggestions Tab would take.
    pub suggested: usize,
    /// The first line of the original that shows, and how many do. Drawing knows the limits, so it corrects these.
    pub scroll: Cell<(usize, usize)>,
}

impl Form {
    pub fn new(purpose: Purpose, from: Address, original: Option<Message>, to: &str) -> Self {
        let names: &[FieldName] = match purpose {
            Purpose::Reply => &[FieldName::To, FieldName::Body],
            Purpose::Compose => &[FieldName::To, FieldName::Subject, FieldName::Body],
            Purpose::Task => &[
                FieldName::To,
                FieldName::Subject,
                FieldName::Due,
                FieldName::Body,
            ],
            Purpose::Cancel => &[FieldName::Reason],
            Purpose::Reassign => &[FieldName::To],
            Purpose::Finish | Purpose::Fail => &[FieldName::Body],
        };
        let mut fields: Vec<_> = names.iter().copied().map(Field::new).collect();
        if !to.is_empty() {
            fields[0].set(to);
        }
        Self {
            purpose,
            from,
            by: None,
            original,
            given_to: fields[0].text(),
            fields,
            focus: usize::from(!to.is_empty()),
            candidates: Vec::new(),
            suggested: 0,
            scroll: Cell::default(),
        }
    }

    pub fn original_id(&self) -> Option<&str> {
        self.original.as_ref().map(|original| original.id.as_str())
    }

    /// Whether `other` was opened by the same key on the same row.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.purpose, self.original_id(), &self.given_to)
            == (other.purpose, other.original_id(), &other.given_to)
    }

    /// None if the field is blank, or the form has no such field.
    pub fn text(&self, name: FieldName) -> Option<String> {
        self.fields
            .iter()
            .find(|field| field.name == name)
            .map(Field::text)
            .filter(|text| !text.trim().is_empty())
    }

    /// Whether it holds words that would be lost. An address is not worth keeping.
    pub fn is_draft(&self) -> bool {
        [FieldName::Subject, FieldName::Body, FieldName::Reason]
            .into_iter()
            .any(|name| self.text(name).is_some())
    }

    pub fn title(&self) -> &'static str {
        match self.purpose {
            Purpose::Reply => "Reply",
            Purpose::Compose => "New message",
            Purpose::Task => "New task",
            Purpose::Cancel => "Cancel",
            Purpose::Reassign => "Reassign",
            Purpose::Finish => "Finish as done",
            Purpose::Fail => "Finish as failed",
        }
    }

    pub fn focused(&self) -> FieldName {
        self.fields[self.focus].name
    }

    pub fn is_at_last_field(&self) -> bool {
        self.focus + 1 == self.fields.len()
    }

    /// The To field's text up to its last entry, and that entry.
    fn split_to(&self) -> (String, String) {
        let mut before = self.fields[self.focus].text();
        let last = before
            .rsplit(',')
            .next()
            .unwrap_or_default()
            .trim_start()
            .len();
        let entry = before.split_off(before.len() - last);
        (before, entry)
    }

    /// The addresses that contain the entry being typed in To. There are none once it is one of them.
    pub fn suggestions(&self) -> Vec<&Candidate> {
        if self.focused() != FieldName::To {
            return Vec::new();
        }
        let (before, entry) = self.split_to();
        if entry == "*"
            || self
                .candidates
                .iter()
                .any(|candidate| candidate.address == entry)
        {
            return Vec::new();
        }
        let entry = entry.to_lowercase();
        let is_listed = |address: &str| before.split(',').any(|listed| listed.trim() == address);
        self.candidates
            .iter()
            .filter(|candidate| {
                candidate.address.contains(&entry) && !is_listed(&candidate.address)
            })
            .collect()
    }

    /// Gives false if there was nothing to complete.
    fn complete(&mut self) -> bool {
        let Some(address) = self
            .suggestions()
            .get(self.suggested)
            .map(|candidate| candidate.address.clone())
        else {
            return false;
        };
        let text = self.split_to().0 + &address;
        self.fields[self.focus].set(&text);
        self.suggested = 0;
        true
    }

    pub fn insert(&mut self, text: &str) -> Result<(), String> {
        self.suggested = 0;
        self.fields[self.focus].insert(text)
    }

    /// Handles a key. An Enter that `is_pasted` must not send the form, since only part of the paste has arrived.
    pub fn press(&mut self, key: KeyEvent, is_pasted: bool) -> Result<FormAction, String> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let count = self.fields.len();
        let suggestions = self.suggestions().len();
        let is_line = !self.focused().has_many_lines();
        let (top, page) = self.scroll.get();
        match key.code {
            KeyCode::Esc => return Ok(FormAction::Close),
            KeyCode::Char('c') if control && !alt => return Ok(FormAction::Close),
            KeyCode::Char('j') if control && !alt => self.insert("\n")?,
            KeyCode::Enter
                if !key.modifiers.is_empty() || (is_pasted && self.is_at_last_field()) =>
            {
                self.insert("\n")?
            }
            KeyCode::Enter if self.is_at_last_field() => {
                return Ok(if self.complete() {
                    FormAction::Continue
                } else {
                    FormAction::Submit
                });
            }
            KeyCode::Enter => {
                self.complete();
                self.focus += 1;
            }
            KeyCode::Tab if self.complete() => {}
            KeyCode::Tab => self.focus = (self.focus + 1) % count,
            KeyCode::BackTab => self.focus = (self.focus + count - 1) % count,
            KeyCode::Down if suggestions > 0 => self.suggested = (self.suggested + 1) % suggestions,
            KeyCode::Up if suggestions > 0 => {
                self.suggested = (self.suggested + suggestions - 1) % suggestions
            }
            KeyCode::Down if is_line => self.focus = (self.focus + 1).min(count - 1),
            KeyCode::Up if is_line => self.focus = self.focus.saturating_sub(1),
            KeyCode::PageDown if self.original.is_some() => self.scroll.set((top + page, page)),
            KeyCode::PageUp if self.original.is_some() => {
                self.scroll.set((top.saturating_sub(page), page))
            }
            // Windows reports AltGr as both Ctrl and Alt.
            KeyCode::Char(typed) if !(control || alt) || (control && alt && cfg!(windows)) => {
                self.insert(&typed.to_string())?
            }
            _ => {
                self.suggested = 0;
                self.fields[self.focus].edit(key);
            }
        }
        Ok(FormAction::Continue)
    }
}
