//! The relay's files. They are in the user's configuration folder, because sandboxed agents may write the mailbox's.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Settings, check_unserved};
use crate::{
    mail::error::{Error, Result},
    mailbox::{
        Mailbox,
        upkeep::atomic_file::{PRIVATE, stage, sync_folder},
    },
    platform::user_folders,
    process::{text::decode, unopened_mailbox},
    relay::{Keyring, RelayError, fleet::roll_call::RollCall, signing::SecretKey},
    store::open_private,
};

pub(super) const SETTINGS: &str = "relay.json";
const KEY: &str = "relay.key";
/// The key with which a machine is asking to join again. It replaces the other once the machine is admitted.
const NEXT_KEY: &str = "relay.key.next";
const MAIL_KEYS: &str = "relay.keys";
const ROLL_CALL: &str = "relay.roll-call";
/// The authority's certificate that came in an invitation.
const AUTHORITY: &str = "relay-ca.pem";
pub(in crate::relay) const LAST_NUMBER: &str = "relay.number";
/// Locked for as long as a relay runs.
const RUNNING: &str = "relay.lock";

pub struct Folder(pub PathBuf);

pub(in crate::relay) fn file_error(file: &Path, cause: impl Into<io::Error>) -> Error {
    RelayError::FileUnusable {
        file: file.into(),
        cause: cause.into(),
    }
    .into()
}

impl Folder {
    pub fn find() -> Result<Self> {
        let found =
            Some(user_folders::config().join("agent-mail")).filter(|folder| folder.is_absolute());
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

    /// Only the running relay writes the mail keys.
    pub(in crate::relay) fn save_mail_keys(&self, keyring: &Keyring) -> Result<()> {
        self.write_json(MAIL_KEYS, &*keyring.held.borrow())
    }

    /// Only the running relay writes this too.
    pub(in crate::relay) fn save_roll_call(&self, call: &RollCall) -> Result<()> {
        self.write_json(ROLL_CALL, call)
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
        self.remove_files(&[MAIL_KEYS, ROLL_CALL, LAST_NUMBER])?;
        self.write(KEY, &keyring.secret.reveal())?;
        self.remove_next_key()
    }

    pub fn keyring(&self, settings: &Settings) -> Result<Keyring> {
        let secret = SecretKey::parse(self.read(KEY)?.unwrap_or_default().trim());
        let file = self.0.join(KEY);
        let secret = secret.ok_or_else(|| match settings.is_alone() {
            true => RelayError::LoneKeyUnusable { file },
            false => RelayError::SecretKeyUnusable {
                file,
                untrust: settings.members.untrust_command(&settings.name),
            },
        })?;
        let held = self
            .read_json(MAIL_KEYS)
            .map_err(|_| RelayError::MailKeysUnusable {
                file: self.0.join(MAIL_KEYS),
            })?;
        let roll_call = self
            .read_json(ROLL_CALL)
            .map_or_else(|_| RollCall::opened(), Option::unwrap_or_default);
        let alone = Keyring::new(&settings.name, secret);
        Ok(Keyring {
            fleet: settings.fleet.clone().unwrap_or(alone.fleet),
            trusted: settings.signers(),
            former: settings.members.former(),
            joined: settings.members.joined(&alone.own.key),
            roll_call: roll_call.into(),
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
        self.remove_files(&[
            SETTINGS,
            KEY,
            NEXT_KEY,
            MAIL_KEYS,
            ROLL_CALL,
            LAST_NUMBER,
            AUTHORITY,
        ])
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
