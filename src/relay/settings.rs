//! The relay's files. They are in the user's configuration folder, because sandboxed agents may write the mailbox's.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Keyring, RelayError, Server, fleet::members::Members, signing::SecretKey};
use crate::{
    mail::{
        change::Signer,
        error::{Error, Result},
        text::{clip, visible_line},
    },
    mailbox::{
        Mailbox,
        location::{self, Location},
        upkeep::atomic_file::{PRIVATE, stage, sync_folder},
    },
    platform::paths::real_path,
    process::{folder, text::decode, unopened_mailbox, unopened_mailbox_at},
    store::open_private,
};

const SETTINGS: &str = "relay.json";
const KEY: &str = "relay.key";
/// The key with which a machine is asking to join again. It replaces the other once the machine is admitted.
const NEXT_KEY: &str = "relay.key.next";
const MAIL_KEYS: &str = "relay.keys";
/// The authority's certificate that came in an invitation.
const AUTHORITY: &str = "relay-ca.pem";
pub(super) const LAST_NUMBER: &str = "relay.number";
/// Locked for as long as a relay runs.
const RUNNING: &str = "relay.lock";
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
            .unwrap_or_else(|| usual_parent().join("agent-mail")),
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

/// Where configuration is kept if XDG_CONFIG_HOME is not set.
fn usual_parent() -> PathBuf {
    let home = env::home_dir().unwrap_or_default();
    if cfg!(windows) {
        folder("APPDATA", home.join("AppData/Roaming"))
    } else {
        home.join(".config")
    }
}

pub struct Folder(pub PathBuf);

pub(super) fn file_error(file: &Path, cause: impl Into<io::Error>) -> Error {
    RelayError::FileUnusable {
        file: file.into(),
        cause: cause.into(),
    }
    .into()
}

impl Folder {
    pub fn find() -> Result<Self> {
        let found = Some(folder("XDG_CONFIG_HOME", usual_parent()).join("agent-mail"))
            .filter(|folder| folder.is_absolute());
        found.map(Self).ok_or(RelayError::NoHomeFolder.into())
    }

    pub fn secrets(&self) -> [PathBuf; 3] {
        [SETTINGS, KEY, MAIL_KEYS].map(|name| self.0.join(name))
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        let file = self.0.join(name);
        match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(file_error(&file, error)),
            Ok(bytes) => decode(&bytes)
                .map(Some)
                .map_err(|cause| RelayError::FileNotText { file, cause }.into()),
        }
    }

    /// Replaces the file atomically with one that only its owner can read.
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let (temporary, ()) = stage(&self.0, PRIVATE, |file| writeln!(file, "{text}"))?;
            temporary.persist(self.0.join(name))?;
            sync_folder(&self.0)
        };
        write().map_err(|error| file_error(&self.0.join(name), error))
    }

    fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self
            .read(name)?
            .map(|text| serde_json::from_str(&text))
            .transpose();
        parsed.map_err(|cause| {
            RelayError::SettingsDamaged {
                file: self.0.join(name),
                cause,
            }
            .into()
        })
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(
            name,
            &serde_json::to_string_pretty(value).map_err(|error| file_error(&self.0, error))?,
        )
    }

    pub fn try_load(&self) -> Result<Option<Settings>> {
        Ok(self.read_json(SETTINGS)?.map(Settings::upgraded))
    }

    pub fn load(&self) -> Result<Settings> {
        if let Some(settings) = self.try_load()? {
            return Ok(settings);
        }
        // The error advises `relay init`, unless that would be refused.
        check_unserved(&unopened_mailbox()?, false)?;
        Err(RelayError::NotInitialized.into())
    }

    pub fn save(&self, settings: &Settings) -> Result<()> {
        self.write_json(SETTINGS, settings)
    }

    /// Only the running relay writes these.
    pub(super) fn save_mail_keys(&self, keyring: &Keyring) -> Result<()> {
        self.write_json(MAIL_KEYS, &*keyring.held.borrow())
    }

    /// Gives the file's path.
    pub fn save_authority(&self, pem: &str) -> Result<PathBuf> {
        self.write(AUTHORITY, pem).map(|()| self.0.join(AUTHORITY))
    }

    pub fn remove_authority(&self) -> Result<()> {
        self.remove_files(&[AUTHORITY])
    }

    pub fn has_key(&self) -> bool {
        self.0.join(KEY).exists()
    }

    /// A key to take the place of one that is lost, removed or not yet made. It is kept, because the fleet may admit it
    /// though the answer is lost, and then only a second try with the same key can succeed.
    pub fn next_keyring(&self, machine: &str) -> Result<Keyring> {
        let kept = self
            .read(NEXT_KEY)?
            .and_then(|text| SecretKey::parse(text.trim()));
        let secret = kept.unwrap_or_else(SecretKey::generate);
        self.write(NEXT_KEY, &secret.reveal())
            .map(|()| Keyring::new(machine, secret))
    }

    pub fn remove_next_key(&self) -> Result<()> {
        self.remove_files(&[NEXT_KEY])
    }

    pub fn replace_key(&self, keyring: &Keyring) -> Result<()> {
        self.remove_files(&[MAIL_KEYS])?;
        self.write(KEY, &keyring.secret.reveal())?;
        self.remove_next_key()
    }

    pub fn keyring(&self, settings: &Settings) -> Result<Keyring> {
        let secret = SecretKey::parse(self.read(KEY)?.unwrap_or_default().trim());
        let file = self.0.join(KEY);
        let secret = secret.ok_or_else(|| match settings.is_alone() {
            true => RelayError::LoneKeyUnusable { file },
            false => RelayError::SecretKeyUnusable { file },
        })?;
        let held = self
            .read_json(MAIL_KEYS)
            .map_err(|_| RelayError::MailKeysUnusable {
                file: self.0.join(MAIL_KEYS),
            })?;
        let alone = Keyring::new(&settings.name, secret);
        Ok(Keyring {
            fleet: settings.fleet.clone().unwrap_or(alone.fleet),
            trusted: settings.signers(),
            former: settings.members.former(),
            held: held.unwrap_or_default(),
            ..alone
        })
    }

    /// Makes `mailbox` queue what `settings` say, and records there that this folder's relay serves it.
    pub fn serve(&self, mailbox: &Mailbox, settings: &Settings) -> Result<()> {
        mailbox.join_relay_from(
            &self.0,
            &settings.name,
            &settings.projects,
            settings.joined_us,
        )
    }

    pub fn remove(&self) -> Result<()> {
        self.remove_files(&[SETTINGS, KEY, NEXT_KEY, MAIL_KEYS, LAST_NUMBER, AUTHORITY])
    }

    fn remove_files(&self, names: &[&str]) -> Result<()> {
        names
            .iter()
            .map(|name| self.0.join(name))
            .filter(|file| file.exists())
            .try_for_each(|file| fs::remove_file(&file).map_err(|error| file_error(&file, error)))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        open_private(&self.0.join(name)).map_err(|error| file_error(&self.0, error))
    }

    /// Until the returned file is dropped, no other command changes the settings.
    pub fn lock_for_change(&self) -> Result<File> {
        let file = self.lock_file("relay.json.lock")?;
        file.lock()
            .map(|()| file)
            .map_err(|error| file_error(&self.0, error))
    }

    /// Until the returned file is dropped, no other relay starts. Gives None if one is running.
    pub fn lock_for_running(&self) -> Result<Option<File>> {
        let file = self.lock_file(RUNNING)?;
        // A process that calls `is_running` holds the lock for an instant, so one refusal proves nothing.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(file_error(&self.0, error)),
            }
        }
        Ok(None)
    }

    pub fn is_running(&self) -> bool {
        File::open(self.0.join(RUNNING))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
