//! Which refs a recipient may read with no person there, and telling the sender of one that it may not.

use std::{collections::BTreeSet, path::Path};

use crate::{
    mail::{
        address::EVERYONE,
        error::Result,
        message::Message,
        refs::{self, Reach},
        text::{clip, shell_word},
    },
    mailbox::{Mailbox, team::state::state_of},
    platform::refs::{is_plain_file, is_shared_with},
    store::{Tx, inbox::Page},
};

/// The refs of an agent's open tasks are open to it, and those of this many of its newest messages.
const RECENT_MESSAGES: i64 = 200;
/// One call checks no more messages than this for its warnings, and no more refs, since each check runs git.
const MAX_CHECKED: usize = 20;

struct Ref {
    path: String,
    is_attachment: bool,
}

impl Ref {
    /// The store gives an attachment's path afresh, unless it is missing. Its stored path is whatever a writer chose.
    fn all_of(message: &Message) -> Vec<Self> {
        let (paths, _) = refs::decode(message.refs.as_deref());
        let mut attachments = message.headers.attachments.iter().rev();
        let entry = |path| match attachments.next() {
            Some(attachment) if attachment.missing => None,
            attachment => Some(Self {
                path,
                is_attachment: attachment.is_some(),
            }),
        };
        paths.into_iter().rev().filter_map(entry).collect()
    }

    /// Whether our hook lets an agent that works in `folder` read this.
    fn is_open_to(&self, folder: &Path) -> bool {
        let file = Path::new(&self.path);
        if self.is_attachment {
            is_plain_file(file)
        } else {
            is_shared_with(folder, file)
        }
    }
}

/// The ref to `file` in the mail of `agent`.
fn find_ref(tx: &Tx, agent: &str, file: &Path) -> Result<Option<Ref>> {
    let newest = Page {
        newest_first: true,
        ..Page::oldest(RECENT_MESSAGES)
    };
    let recent = tx.page(&tx.inbox(agent)?, &|_| true, &newest)?;
    let tasks = tx.tasks().open_for(agent)?;
    let recent = recent.into_iter().map(|(seq, _)| seq);
    for seq in recent.chain(tasks.iter().map(|task| task.seq)) {
        let found = Ref::all_of(&tx.message(seq)?)
            .into_iter()
            .find(|entry| Path::new(&entry.path) == file);
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// A recipient whose runtime does not read every ref.
struct Reader {
    agent: String,
    runtime: String,
    reach: Reach,
    /// The folder that it started in, if that is on this machine.
    folder: Option<String>,
}

impl Reader {
    fn all_of(tx: &Tx, message: &Message) -> Result<Vec<Self>> {
        let mut agents = BTreeSet::from([message.to.clone()]);
        if message.to == EVERYONE {
            let live = tx.sessions().some_live_conversations(MAX_CHECKED)?;
            agents = live.into_iter().map(|live| live.agent).collect();
            agents.remove(&message.from);
        }
        let readers = agents.into_iter().map(|agent| Self::of(tx, agent));
        readers.filter_map(Result::transpose).collect()
    }

    fn of(tx: &Tx, agent: String) -> Result<Option<Self>> {
        let report = state_of(tx, &agent)?;
        let (runtime, folder) = match report.conversation {
            Some(conversation) => (Some(conversation.runtime), Some(conversation.cwd)),
            None => (
                report.remote.and_then(|remote| remote.report?.runtime),
                None,
            ),
        };
        let Some(runtime) = runtime else {
            return Ok(None);
        };
        let reach = match Reach::of_runtime(&runtime) {
            Reach::Any => return Ok(None),
            // A worker's profile opens its repository and the attachments.
            Reach::None if tx.agents().get(&agent)?.is_spawned => Reach::Allowed,
            reach => reach,
        };
        Ok(Some(Self {
            agent,
            runtime,
            reach,
            folder,
        }))
    }

    /// Whether `entry` is on the reader's machine, and outside its folder.
    fn must_reach_for(&self, entry: &Ref) -> bool {
        let path = Path::new(&entry.path);
        let is_outside = |folder: &String| path.is_absolute() && !path.starts_with(folder);
        entry.is_attachment || self.folder.as_ref().is_some_and(is_outside)
    }

    fn warning(&self, entry: &Ref) -> Option<String> {
        let agent = &self.agent;
        let path = clip(&entry.path);
        let folder = self.folder.as_deref();
        if self.reach == Reach::None {
            let copy = folder
                .map(|folder| format!(", or copy the file into {}", shell_word(&clip(folder))));
            return Some(format!(
                "{agent} cannot open {path}: unattended, {} reads only its own folder. Put what it needs in the body{}.",
                self.runtime,
                copy.unwrap_or_default()
            ));
        }
        (!entry.is_attachment && !entry.is_open_to(folder?.as_ref())).then(|| {
            format!(
                "{agent} may need a person's permission to read {path}. Send a file that is in a worktree of its \
                 repository and that git does not ignore, or use `agent-mail send --attach`."
            )
        })
    }
}

impl Mailbox {
    /// Whether `file` is a ref in the mail of `agent`, which works in `folder`, and is one that it may read unasked.
    pub fn may_read(&self, agent: &str, folder: &Path, file: &Path) -> Result<bool> {
        let found = self.store.read(|tx| find_ref(tx, agent, file))?;
        Ok(found.is_some_and(|entry| entry.is_open_to(folder)))
    }

    /// Adds to the warnings of each message that has been sent, given by its id, if its recipient cannot read a ref.
    /// The messages are stored, so a failure here costs only the warning.
    pub(in crate::mailbox) fn warn_of_closed_refs<'a>(
        &self,
        sent: impl IntoIterator<Item = (&'a str, &'a mut Vec<String>)>,
    ) {
        let mut checked = 0;
        for (id, warnings) in sent.into_iter().take(MAX_CHECKED) {
            let look = |tx: &Tx| {
                let message = tx.message(tx.get(id)?.seq)?;
                Ok((Reader::all_of(tx, &message)?, Ref::all_of(&message)))
            };
            let (readers, entries) = self.store.read(look).unwrap_or_default();
            for reader in readers {
                let warning = entries
                    .iter()
                    .rev()
                    .filter(|entry| reader.must_reach_for(entry))
                    .take(MAX_CHECKED - checked)
                    .inspect(|_| checked += 1)
                    .find_map(|entry| reader.warning(entry));
                warnings.extend(warning);
            }
        }
    }
}
