//! The mailbox's side of the relay: joining, what is to be published, and how things stand.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    files::{self, FilesReport, may_upload},
    machines::{MachineReport, machine_reports},
    resend,
    restore::is_recovering,
};
pub use crate::store::relay::{LOG_DAYS, RelayState};
use crate::{
    mail::{
        address::Address,
        change::{Batch, Change, Numbered, Rejection, Signer, is_in_projects, owner},
        error::Result,
    },
    mailbox::{Mailbox, tasks::undelivered},
    platform::wake::{self, Subscription},
    store::Tx,
};

/// The address on which a running relay is rung for each change.
pub(in crate::mailbox) const BELL: &str = "agent-mail:relay";
/// The most changes in one envelope.
pub const MAX_CHANGES: usize = 256;
const MAX_UNTRUSTED: i64 = 10;
/// For how long the relay warns after it has missed envelopes.
const MISSED_NOTICE_MS: i64 = 24 * 60 * 60 * 1000;

pub struct RelayReport {
    pub machine: String,
    pub state: RelayState,
    pub backlog: i64,
    pub rejected: Vec<(Rejection, i64)>,
    pub kept: i64,
    /// None unless an attachment is on its way or missing.
    pub files: Option<FilesReport>,
    /// The untrusted machines that have sent envelopes, and how many are kept from each.
    pub strangers: Vec<(Signer, i64)>,
    /// The trusted machines of which some changes have not come.
    pub incomplete: Vec<String>,
    /// Some of those were asked for too late.
    pub has_lost: bool,
    pub has_missed_lately: bool,
    pub machines: Vec<MachineReport>,
}

fn report(tx: &Tx, trusted: &[Signer], now: Timestamp) -> Result<Option<RelayReport>> {
    let Some(machine) = tx.machine() else {
        return Ok(None);
    };
    let state = tx.relay().state()?;
    let mut incomplete = Vec::new();
    let mut has_lost = false;
    let is_recent = |at: i64| now.as_millisecond() - at < MISSED_NOTICE_MS;
    for peer in trusted {
        let source = tx.sources().get(&peer.key)?;
        let is_lost = source.lost_at.is_some_and(is_recent);
        has_lost |= is_lost;
        if is_lost || !source.lacking_after(state.joined).is_empty() {
            incomplete.push(peer.machine.clone());
        }
    }
    Ok(Some(RelayReport {
        machine,
        backlog: tx.outbox().backlog()?,
        rejected: Rejection::ALL
            .into_iter()
            .map(|reason| Ok((reason, tx.inbound().rejections(reason)?)))
            .collect::<Result<_>>()?,
        kept: tx.inbound().count_kept()?,
        files: files::report(tx)?,
        strangers: tx.inbound().strangers(MAX_UNTRUSTED)?,
        machines: machine_reports(tx, trusted, now.as_millisecond())?,
        has_lost,
        has_missed_lately: !incomplete.is_empty() && state.missed_at.is_some_and(is_recent),
        incomplete,
        state,
    }))
}

/// Whether a queued change may leave the machine. It was queued by the mailbox's copy of the projects,
/// which agents can write, and which may have named more projects at the time.
pub(super) fn may_publish(tx: &Tx, change: &Change, projects: &[String]) -> Result<bool> {
    let is_relayed = |from: &str, to: &str| is_in_projects(owner(from, to), projects);
    Ok(match change {
        _ if projects.is_empty() => true,
        Change::Message { message } => is_relayed(&message.from, &message.to),
        Change::State { id, copy, .. } => {
            is_in_projects(&copy.agent, projects)
                && tx
                    .find(id)?
                    .is_none_or(|message| is_relayed(&message.from, &message.to))
        }
        Change::Renamed { id, former, .. } => {
            is_in_projects(former, projects)
                || tx
                    .find(id)?
                    .is_some_and(|message| is_relayed(&message.from, &message.to))
        }
        Change::Released { release, .. } => is_in_projects(&release.to, projects),
        Change::File(file) => is_in_projects(&file.agent, projects),
        Change::Home { agent, .. } | Change::Bid { agent } => is_in_projects(agent, projects),
        // A deletion names no project, and holds nothing but ids and the state of a task.
        Change::Deleted { .. } | Change::Tick => true,
    })
}

impl Mailbox {
    /// From now on, changes to the mail of `projects`, or of all if none is given, are queued.
    pub fn join_relay(&self, machine: &str, projects: &[String], joined: i64) -> Result<()> {
        self.change(|tx| tx.relay().add(machine, projects, joined))
    }

    /// Whether the mailbox's copy of this machine's name and projects is as given.
    pub fn is_relayed_as(&self, machine: &str, projects: &[String]) -> Result<bool> {
        self.store.read(|tx| {
            Ok(tx.machine().as_deref() == Some(machine)
                && BTreeSet::from_iter(&tx.relay().projects()?) == BTreeSet::from_iter(projects))
        })
    }

    /// The mailbox's copy of the projects, which is empty if it is not relayed.
    pub fn relayed_projects(&self) -> Result<Vec<String>> {
        if self.machine()?.is_none() {
            return Ok(Vec::new());
        }
        self.store.read(|tx| tx.relay().projects())
    }

    /// Where the mailbox says that its relay's settings are.
    pub fn settings_folder(&self) -> Result<Option<PathBuf>> {
        if self.machine()?.is_none() {
            return Ok(None);
        }
        Ok(self
            .store
            .read(|tx| tx.relay().settings_folder())?
            .map(Into::into))
    }

    /// As `join_relay`, and records that the relay's settings are in `folder`.
    pub fn join_relay_from(
        &self,
        folder: &Path,
        machine: &str,
        projects: &[String],
        joined: i64,
    ) -> Result<()> {
        self.change(|tx| {
            tx.relay().add(machine, projects, joined)?;
            tx.relay().put_settings_folder(&folder.to_string_lossy())
        })
    }

    /// Queues the addresses' homes again for a newly trusted machine, since the first announcements may have
    /// left the stream.
    pub fn announce_homes(&self) -> Result<()> {
        self.change(|tx| {
            if tx.machine().is_some() {
                tx.homes().announce_all()
            } else {
                Ok(())
            }
        })
    }

    /// How many changes and files wait to be published, and how many files to be fetched.
    pub fn count_waiting(&self) -> Result<i64> {
        if self.machine()?.is_none() {
            return Ok(0);
        }
        self.store
            .read(|tx| Ok(tx.outbox().backlog()? + tx.transfers().unfinished()?.len() as i64))
    }

    /// How many of the changes and files that wait to be published under `former` would not be under `projects`.
    pub fn count_dropped(&self, former: &[String], projects: &[String]) -> Result<i64> {
        if former == projects || projects.is_empty() || self.machine()?.is_none() {
            return Ok(0);
        }
        self.store.read(|tx| {
            let mut dropped = 0;
            let mut first = 0;
            while let queued @ [.., last] = &tx.outbox().changes(first, MAX_CHANGES as i64)?[..] {
                for numbered in queued {
                    dropped += i64::from(
                        may_publish(tx, &numbered.change, former)?
                            && !may_publish(tx, &numbered.change, projects)?,
                    );
                }
                first = last.n + 1;
            }
            dropped += resend::count_dropped(tx, former, projects)?;
            for upload in tx
                .transfers()
                .unfinished()?
                .iter()
                .filter(|transfer| transfer.machine.is_none())
            {
                dropped += i64::from(
                    may_upload(tx, upload, former)? && !may_upload(tx, upload, projects)?,
                );
            }
            Ok(dropped)
        })
    }

    /// Keeps the queue, to be published under a new key. `own_key` is the public key that is given up.
    pub fn change_relay_key(&self, own_key: Option<&str>) -> Result<()> {
        self.change(|tx| {
            if tx.machine().is_none() {
                return Ok(());
            }
            // Later changes must still outrank earlier ones, even if the clock has been set back.
            let published = tx.outbox().published()?;
            tx.sources().retire_own(own_key)?;
            tx.outbox().count_past(published)
        })
    }

    /// Stops queueing changes, and gives how many changes and files were never published. `own_key` is the public key that is given up.
    /// `check` may refuse, given the backlog as it is under the write lock.
    pub fn leave_relay(
        &self,
        own_key: Option<&str>,
        check: impl Fn(i64) -> Result<()>,
    ) -> Result<i64> {
        if self.machine()?.is_none() {
            return Ok(0);
        }
        let unsent_files = self.abandon_transfers()?;
        self.change(|tx| {
            let backlog = tx.outbox().backlog()?;
            check(backlog)?;
            tx.sources().retire_own(own_key)?;
            tx.relay().remove().map(|()| backlog + unsent_files)
        })
    }

    /// Gives None if the mailbox is absent or not relayed. It changes nothing.
    pub fn relay_report(&self, trusted: &[Signer]) -> Result<Option<RelayReport>> {
        Ok(self
            .inspect(|tx| report(tx, trusted, self.now()))?
            .flatten())
    }

    /// Calls `on_ring` when one of our writers has changed something.
    pub fn on_change(&self, on_ring: impl Fn() + Send + 'static) -> Option<Subscription> {
        wake::subscribe(self.bells(), &Address::parse(BELL).ok()?, Box::new(on_ring))
    }

    /// The oldest changes that have never been published, without any that are outside `projects`.
    pub fn outgoing(&self, projects: &[String]) -> Result<Option<Batch>> {
        loop {
            let (after, queued) = self.store.read(|tx| {
                Ok((
                    tx.outbox().published()?,
                    tx.outbox().changes(0, MAX_CHANGES as i64)?,
                ))
            })?;
            let (Some(first), Some(last)) = (queued.first(), queued.last()) else {
                return Ok(None);
            };
            if first.n > after {
                let through = last.n;
                let mut changes = Vec::new();
                self.store.read(|tx| {
                    for numbered in queued {
                        if may_publish(tx, &numbered.change, projects)? {
                            changes.push(numbered);
                        }
                    }
                    Ok(())
                })?;
                self.issue_tickets(&mut changes)?;
                return Ok(Some(Batch {
                    after,
                    through,
                    changes,
                    ..Batch::default()
                }));
            }
            // These may be among the changes that are coming back, and would then be stale under new numbers.
            if self.store.read(is_recovering)? {
                return Ok(None);
            }
            self.intake(true, |intake| {
                intake.renumber_outbox(intake.tx.outbox().published()?)
            })?;
        }
    }

    /// Call this before a batch of `outgoing` leaves. The write is not synced: if a power cut undoes it, the changes
    /// are back in the queue.
    pub fn log_outgoing(&self, batch: &Batch) -> Result<()> {
        self.store
            .write_derived(|tx| tx.outbox().move_to_log(batch))
    }

    /// Takes the one change out of a `batch` of this machine's that is over the server's `limit`, and tells its sender.
    /// A task's outcome still crosses, without its words.
    pub fn set_aside(&self, batch: &mut Batch, limit: usize) -> Result<()> {
        let Some(Numbered { n, change }) = batch.changes.pop() else {
            return Ok(());
        };
        self.change(|tx| {
            tx.inbound().count_rejection(Rejection::TooLarge)?;
            let Change::Message { message } = change else {
                return Ok(());
            };
            undelivered::tell_of_size(tx, &message.id, limit)?;
            let stand_in = undelivered::outcome_alone(*message);
            batch.changes.extend(stand_in.map(|message| Numbered {
                n,
                change: Change::Message {
                    message: message.into(),
                },
            }));
            Ok(())
        })
    }

    /// Records whom a roll call waits for, so that `send` can warn.
    pub fn note_waiting_for(&self, names: &[String]) -> Result<()> {
        let names = (!names.is_empty()).then(|| names.join(", "));
        if self.store.read(|tx| tx.relay().state())?.waiting_for == names {
            return Ok(());
        }
        self.store
            .write_derived(|tx| tx.relay().put_waiting_for(names))
    }

    /// The last place in the stream that has ever been read. The position is before it while the stream is read again.
    pub fn furthest_read(&self) -> Result<u64> {
        self.store
            .read(|tx| Ok(tx.relay().state()?.furthest as u64))
    }

    /// Records why the relay is not connected, or None when it is.
    pub fn note_connection(&self, problem: Option<&str>) -> Result<()> {
        self.store
            .write_derived(|tx| tx.relay().put_problem(problem))
    }
}
