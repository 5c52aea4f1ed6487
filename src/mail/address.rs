//! Addresses (`project:name`) and the audiences that a send may name.

use std::{fmt, ops::Deref};

use super::{bad_input::BadInput, error::Result, task::POSTMASTER};

pub const MAX_ADDRESS: usize = 128;
pub const MAX_MACHINE: usize = 63;
pub const MAX_RECIPIENTS: usize = 1000;
/// The recipient of a broadcast.
pub const EVERYONE: &str = "*";

/// An address as which someone can send, read or wait. That is any but the postmaster's.
#[derive(Debug, Clone, PartialEq)]
pub struct Address(String);

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        check_address(text)?;
        if text == POSTMASTER {
            Err(BadInput::Postmaster.into())
        } else {
            Ok(Self(text.into()))
        }
    }

    pub fn check_for_conversation(&self) -> Result<()> {
        if is_person(self) {
            Err(BadInput::PersonAsConversation {
                agent: self.to_string(),
            }
            .into())
        } else {
            Ok(())
        }
    }
}

impl Deref for Address {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn is_part(part: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
    !part.is_empty() && !part.starts_with('-') && part.bytes().all(allowed)
}

pub fn is_address(text: &str) -> bool {
    text.len() <= MAX_ADDRESS
        && text
            .split_once(':')
            .is_some_and(|(a, b)| is_part(a) && is_part(b))
}

/// How a send names the agents of `project`. It is also the recipient of a waiting task whose agent is still to be chosen.
pub fn anyone_in(project: &str) -> String {
    format!("{project}:*")
}

/// Refuses text that is no address. Unlike `Address::parse` it takes the postmaster's, as a recipient or a filter may be.
pub fn check_address(text: &str) -> Result<()> {
    if is_address(text) {
        return Ok(());
    }
    Err(BadInput::Address {
        given: text.into(),
        fixed: respell(text),
    }
    .into())
}

/// Whether this is the person's address or the postmaster's. No conversation has either.
pub fn is_reserved(text: &str) -> bool {
    is_person(text) || text == POSTMASTER
}

pub fn is_for_conversation(text: &str) -> bool {
    is_address(text) && !is_reserved(text)
}

/// Respells a part such as `Web_App` as `web-app`. Returns None if letters would be lost, because the result
/// would not be an evident correction.
fn respell_part(part: &str) -> Option<String> {
    let words = part
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("-").to_lowercase()).filter(|fixed| is_part(fixed))
}

fn respell(text: &str) -> Option<String> {
    let (project, name) = text.split_once(':').or_else(|| text.split_once('/'))?;
    // Two addresses run together have no single correction.
    if text.len() > 2 * MAX_ADDRESS || name.contains(':') {
        return None;
    }
    Some(format!(
        "{}:{}",
        respell_part(project)?,
        respell_part(name)?
    ))
    .filter(|fixed| is_address(fixed))
}

/// Refuses text that cannot be the project half of an address.
pub fn check_project(project: &str) -> Result<()> {
    if is_part(project) {
        return Ok(());
    }
    let fixed = respell_part(project_of(project));
    Err(BadInput::Project {
        given: project.into(),
        fixed,
    }
    .into())
}

/// Refuses text that cannot name a machine. Such a name becomes part of addresses.
pub fn check_machine(name: &str) -> Result<()> {
    if is_part(name) && name.len() <= MAX_MACHINE {
        return Ok(());
    }
    // A URL that was put here by mistake may hold a password.
    let fixed = respell_part(name)
        .filter(|fixed| fixed.len() <= MAX_MACHINE && !name.contains("://"))
        .unwrap_or("laptop".into());
    Err(BadInput::Machine {
        given: name.into(),
        fixed,
    }
    .into())
}

/// One entry of `--to`.
#[derive(Debug, Clone, PartialEq)]
pub enum Audience {
    Agent(String),
    Project(String),
    Everyone,
}

impl Audience {
    pub fn parse(text: &str) -> Result<Self> {
        if text == EVERYONE {
            Ok(Self::Everyone)
        } else if let Some(project) = text.strip_suffix(":*") {
            check_project(project).map(|()| Self::Project(project.into()))
        } else {
            check_address(text).map(|()| Self::Agent(text.into()))
        }
    }
}

/// Whether this is `PROJECT:human`, the address of the person who runs that project's agents.
pub fn is_person(agent: &str) -> bool {
    agent.ends_with(":human")
}

/// The part of an address before its colon.
pub fn project_of(address: &str) -> &str {
    address.split(':').next().unwrap_or_default()
}
