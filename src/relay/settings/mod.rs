//! The relay's settings, and which mailbox they serve.

mod folder;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

pub use self::folder::Folder;
use self::folder::SETTINGS;
pub(super) use self::folder::{LAST_NUMBER, file_error};
use super::{RelayError, Server, fleet::members::Members};
use crate::{
    mail::{
        change::Signer,
        error::Result,
        text::{clip, visible_line},
    },
    mailbox::{
        Mailbox,
        location::{self, Location},
    },
    platform::{paths::real_path, user_folders},
    process::unopened_mailbox_at,
};

pub const INIT: &str = "agent-mail relay init --name NAME --url nats://HOST:4222";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub name: String,
    pub mailbox: PathBuf,
    /// When `init` first ran, in Unix microseconds.
    pub joined_us: i64,
    pub server: Server,
    /// The projects whose mail is relayed. An empty list means all projects.
    pub projects: Vec<String>,
    /// Whether the user has asked for all projects. If not, an empty list gives way to an invitation's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chose_all_projects: bool,
    /// The fleet's id, which is the public key that its founder had. It is None until the machine invites or joins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<String>,
    #[serde(default, skip_serializing_if = "Members::is_empty")]
    pub members: Members,
    /// The name and key of each machine that version 0.6 or 0.7 trusted, and that is no member. None of them is
    /// trusted: they are kept only to tell the user which machines still need an invitation.
    #[serde(default, alias = "trusted", skip_serializing_if = "BTreeMap::is_empty")]
    pub paired: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(name: &str, mailbox: &Path) -> Self {
        Self {
            name: name.into(),
            mailbox: mailbox.into(),
            joined_us: jiff::Timestamp::now().as_microsecond(),
            server: Server::default(),
            projects: Vec::new(),
            chose_all_projects: false,
            fleet: None,
            members: Members::default(),
            paired: BTreeMap::new(),
        }
    }

    /// Completes what versions 0.6 and 0.7 have stored. They named no fleet, and listed members among the pairings.
    fn upgraded(mut self) -> Self {
        self.fleet = self
            .fleet
            .or_else(|| self.members.founder().map(|founder| founder.key.clone()));
        if self.fleet.is_none() {
            // A member that never heard of its founder cannot know the fleet's id, and so must join again.
            self.members = Members::default();
        }
        self.paired.retain(|name, key| {
            self.members.get(key).is_none() && self.members.named(name).is_none()
        });
        self
    }

    /// The other members, by name.
    pub fn signers(&self) -> Vec<Signer> {
        let mut others: Vec<_> = self
            .members
            .current()
            .filter(|member| member.machine != self.name)
            .cloned()
            .collect();
        others.sort_by(|one, other| one.machine.cmp(&other.machine));
        others
    }

    /// Whether no other machine is a member, as far as this one has read.
    pub fn is_alone(&self) -> bool {
        self.signers().is_empty()
    }

    /// The public key of each other member, by its name.
    pub fn trusted(&self) -> BTreeMap<String, String> {
        self.signers()
            .into_iter()
            .map(|signer| (signer.machine, signer.key))
            .collect()
    }

    pub fn serves(&self, mailbox: &Path) -> bool {
        real_path(mailbox) == real_path(&self.mailbox)
    }

    /// Opens the relayed mailbox by its recorded path, because a service may lack the user's AGENT_MAIL_DB.
    pub fn open_mailbox(&self) -> Result<Mailbox> {
        let named = env::var_os(location::VARIABLE).filter(|path| !path.is_empty());
        let named = named.map(|path| Location::usual(Some(path))).transpose()?;
        if let Some(other) = named.as_ref().filter(|named| !self.serves(&named.path)) {
            return Err(RelayError::OtherMailbox {
                served: self.mailbox.clone(),
                named: other.path.clone(),
            }
            .into());
        }
        // If the recorded path has become a link, only the user can vouch for its target, by naming that.
        let vouched = named.filter(|_| self.mailbox.is_symlink());
        let location =
            vouched.map_or_else(|| Location::usual(Some(self.mailbox.clone().into())), Ok)?;
        Ok(unopened_mailbox_at(location.refusing_link()))
    }
}

/// Gives a mailbox that has been replaced its relay's tables again. Without them, what is imported now
/// would later be taken for mail that was sent, and be published a second time.
pub fn rejoin(mailbox: &Mailbox) -> Result<()> {
    let settings = Folder::find()
        .and_then(|folder| folder.try_load())
        .ok()
        .flatten();
    match settings.filter(|settings| settings.serves(mailbox.path())) {
        Some(settings) if mailbox.machine()?.is_none() => {
            mailbox.join_relay(&settings.name, &settings.projects, settings.joined_us)
        }
        _ => Ok(()),
    }
}

/// For a folder with no settings: refuses a mailbox that another folder's relay serves. Two relays would each take
/// part of one queue. A folder that has settings never asks, since agents can write the mailbox.
///
/// Versions 0.6 and 0.7 recorded no folder, so only the user can say that theirs `is_gone`.
pub fn check_unserved(mailbox: &Mailbox, is_gone: bool) -> Result<()> {
    let Some(name) = mailbox.machine()? else {
        return Ok(());
    };
    let serves = |other: &Folder| {
        other.0.join(SETTINGS).is_file()
            && other.try_load().is_ok_and(|settings| {
                settings.is_some_and(|settings| settings.serves(mailbox.path()))
            })
    };
    let recorded = mailbox.settings_folder()?;
    let other = Folder(
        recorded
            .clone()
            .unwrap_or_else(|| user_folders::default_config().join("agent-mail")),
    );
    if serves(&other) {
        Err(RelayError::ServedElsewhere { folder: other.0 }.into())
    } else if recorded.is_none() && !is_gone {
        Err(RelayError::ServedFromUnknown {
            name: visible_line(&clip(&name)).to_string(),
        }
        .into())
    } else {
        Ok(())
    }
}
