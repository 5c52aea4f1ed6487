//! Telling a sender that its mail may never be seen.

use super::MAX_NAME_HINTS;
use crate::{
    mail::{
        address::{EVERYONE, is_person, project_of},
        error::Result,
        task::POSTMASTER,
        text::nearest,
    },
    mailbox::team::state::{AgentState, may_be_absent, state_of},
    store::{Tx, agents::Scope},
};

/// `hints` counts the unknown recipients of the send.
pub(super) fn about_recipient(
    tx: &Tx,
    from: &str,
    to: &str,
    hints: &mut usize,
) -> Result<Option<String>> {
    if to == from {
        return Ok(Some(format!(
            "{to} is the sender, and an inbox does not show its own mail."
        )));
    }
    if to == EVERYONE {
        return Ok(None);
    }
    if is_person(to) {
        let project = project_of(to);
        let own = project_of(from);
        // Any two names of one or two letters are a slip apart.
        let is_slip = project != own && own.len() > 2 && nearest(project, [own]).is_some();
        let is_stray = is_slip && tx.agents().known(Scope::Project(project))?.is_empty();
        return Ok(is_stray
            .then(|| format!("The project {project} has no agents. Did you mean {own}:human?")));
    }
    if to == POSTMASTER {
        return Ok(Some(format!(
            "Nobody reads mail to {to}. To write about a task, reply to the task itself."
        )));
    }
    if tx.agents().get(to)?.is_known {
        if !may_be_absent(tx, to)? {
            return Ok(None);
        }
        let report = state_of(tx, to)?;
        let until = match (report.state, report.reason) {
            (AgentState::Gone | AgentState::Retired, _) => "it is started again",
            (AgentState::Away, _) => "its next turn",
            (AgentState::Blocked, Some("error" | "limit")) => {
                "it is woken, and its next request may fail too"
            }
            (AgentState::Blocked, _) => "a person answers it",
            _ => return Ok(None),
        };
        let reason = report
            .reason
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        return Ok(Some(format!(
            "{to} is {}{reason}: the message is stored, but will not be seen until {until}.",
            report.state.name()
        )));
    }
    *hints += 1;
    let known = if *hints <= MAX_NAME_HINTS {
        tx.agents().known(Scope::All)?
    } else {
        Vec::new()
    };
    let hint = nearest(
        to,
        known
            .iter()
            .map(String::as_str)
            .filter(|name| *name != from),
    );
    let hint = hint
        .map(|name| format!(" Did you mean {name}?"))
        .unwrap_or_default();
    Ok(Some(format!(
        "{to} has never sent, read or watched; the message waits for it.{hint}"
    )))
}
