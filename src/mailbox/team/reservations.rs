//! Reserving paths, so that agents do not overwrite each other.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{membership::record_use, state::state_of};
use crate::{
    mail::{
        address::Address,
        bad_input::BadInput,
        error::{Error, Result},
        path_fault::PathFault,
        refs,
        terms::Call,
    },
    mailbox::Mailbox,
    platform::{local_time::stamp_millis, new_path, paths::locate, work_path::WorkPath},
    store::{Tx, reservations::Reservation},
};

const DEFAULT_MINUTES: f64 = 60.0;
const MAX_MINUTES: f64 = 24.0 * 60.0;
/// For one request, and for one agent in all.
const MAX_PATHS: usize = 200;

/// MCP shows the first paragraph of each field's comment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReserveRequest {
    /// Files or folders, even new ones
    pub paths: Vec<String>,
    /// Default 60
    pub minutes: Option<f64>,
    /// The folder where relative paths start.
    #[schemars(extend("mcp" = false))]
    pub cwd: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UnreserveRequest {
    #[serde(skip)]
    pub paths: Vec<String>,
    #[serde(skip)]
    pub all: bool,
    /// Where relative paths start. Default: the working directory.
    pub cwd: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reserved {
    pub agent: String,
    /// From the top of the repository, or absolute outside one.
    pub paths: Vec<String>,
    pub expires_at: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Unreserved {
    pub agent: String,
    /// From the top of the repository, or absolute outside one.
    pub paths: Vec<String>,
}

/// Each path once, in the order given. One that `is_held` already is not checked for its spelling.
fn work_paths(
    entries: &[String],
    cwd: Option<&Path>,
    is_held: impl Fn(&WorkPath) -> Result<bool>,
) -> Result<Vec<WorkPath>> {
    if entries.len() > MAX_PATHS {
        return Err(BadInput::TooManyPaths {
            count: entries.len(),
            limit: MAX_PATHS,
        }
        .into());
    }
    let mut seen = HashSet::new();
    let mut paths = Vec::new();
    for entry in entries {
        let refuse = |fault| {
            let given = entry.clone();
            Err(BadInput::Path { given, fault }.into())
        };
        let located = locate(entry, cwd);
        if entry.trim().is_empty() {
            return refuse(PathFault::Empty);
        } else if located.as_os_str().len() > refs::MAX_PATH_BYTES {
            return refuse(PathFault::TooLong);
        } else if entry.contains(char::is_control) {
            return refuse(PathFault::Control);
        }
        let path = WorkPath::of(&located);
        if let Some(fault) = new_path::fault(entry, cwd)
            && !is_held(&path)?
        {
            return refuse(fault);
        }
        if seen.insert(path.in_repository.clone()) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn shown<'a>(paths: impl IntoIterator<Item = &'a WorkPath>) -> Vec<String> {
    paths.into_iter().map(|path| path.shown.clone()).collect()
}

impl Mailbox {
    /// A file with an odd name may have been deleted since it was reserved.
    fn holds(&self, agent: &Address, path: &WorkPath) -> Result<bool> {
        let own = self.inspect_if_upgraded(|tx| tx.reservations().of(agent))?;
        Ok(own
            .iter()
            .flatten()
            .any(|held| held.path.in_repository == path.in_repository))
    }

    /// Reserves all the paths or none. Those that `agent` already holds are renewed.
    pub fn reserve(&self, agent: &Address, request: &ReserveRequest) -> Result<Reserved> {
        let minutes = request.minutes.unwrap_or(DEFAULT_MINUTES);
        BadInput::check_range("minutes", minutes, 0.01..=MAX_MINUTES)?;
        let paths = work_paths(&request.paths, request.cwd.as_deref(), |path| {
            self.holds(agent, path)
        })?;
        if paths.is_empty() {
            return Err(BadInput::NoPaths {
                call: Call::by(agent, "reserve")
                    .argument("paths", ["PATH"])
                    .into(),
            }
            .into());
        }
        self.change(|tx| {
            let now = tx.now_ms();
            record_use(tx, agent)?;
            tx.agents().note_progress(agent)?;
            tx.reservations().forget_expired()?;
            for held in tx.reservations().around(&paths, agent, true)? {
                if !state_of(tx, &held.agent)?.state.has_left() {
                    return Err(Error::Reserved {
                        holder: held.agent,
                        path: held.path.shown,
                        until: stamp_millis(held.expires),
                    });
                }
                // If this were kept, the path would have two holders once that agent came back.
                tx.reservations().end(&held)?;
            }
            let own = tx.reservations().of(agent)?;
            let expires = now + (minutes * 60_000.0) as i64;
            for path in &paths {
                let since = own
                    .iter()
                    .find(|held| held.path.in_repository == path.in_repository)
                    .map_or(now, |held| held.since);
                tx.reservations().put(&Reservation {
                    agent: agent.to_string(),
                    path: path.clone(),
                    since,
                    expires,
                })?;
            }
            match tx.reservations().of(agent)?.len() {
                count if count > MAX_PATHS => Err(BadInput::TooManyPaths {
                    count,
                    limit: MAX_PATHS,
                }
                .into()),
                _ => Ok(Reserved {
                    agent: agent.to_string(),
                    paths: shown(&paths),
                    expires_at: stamp_millis(expires),
                }),
            }
        })
    }

    /// Ends `agent`'s reservations of the paths and of anything inside them, and lists those that ended.
    pub fn unreserve(&self, agent: &Address, request: &UnreserveRequest) -> Result<Unreserved> {
        let paths = work_paths(&request.paths, request.cwd.as_deref(), |path| {
            self.holds(agent, path)
        })?;
        if request.all && !paths.is_empty() {
            return Err(BadInput::conflict("all", "paths", "Choose one.").into());
        } else if !request.all && paths.is_empty() {
            return Err(BadInput::NoPaths {
                call: Call::by(agent, "unreserve").option("all", true).into(),
            }
            .into());
        }
        self.change(|tx| {
            end_reservations_if_left(tx, agent)?;
            tx.agents().note_progress(agent)?;
            let own = tx.reservations().of(agent)?.into_iter();
            let (ended, kept): (Vec<_>, Vec<_>) = own
                .partition(|held| request.all || paths.iter().any(|path| path.covers(&held.path)));
            for path in paths
                .iter()
                .filter(|path| !ended.iter().any(|held| path.covers(&held.path)))
            {
                if let Some(around) = kept.iter().find(|held| held.path.covers(path)) {
                    return Err(BadInput::InsideReservation {
                        path: path.shown.clone(),
                        folder: around.path.shown.clone(),
                    }
                    .into());
                }
            }
            ended
                .iter()
                .try_for_each(|held| tx.reservations().end(held))?;
            Ok(Unreserved {
                agent: agent.to_string(),
                paths: shown(ended.iter().map(|held| &held.path)),
            })
        })
    }
}

/// A reservation has no force once its holder has left. Deleting it keeps it from coming back with the holder.
pub(in crate::mailbox) fn end_reservations_if_left(tx: &Tx, agent: &str) -> Result<()> {
    if tx.reservations().has_any_of(agent)? && state_of(tx, agent)?.state.has_left() {
        tx.reservations().end_all_of(agent)?;
    }
    Ok(())
}
