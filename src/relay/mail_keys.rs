//! Encryption. Each machine encrypts with a key that it made itself, and gives that to the machines that it trusts.

use std::collections::{BTreeMap, BTreeSet};

use chacha20poly1305::{
    AeadCore, KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, OsRng, Payload},
};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{
    Keyring,
    settings::Settings,
    signing::{key_bytes, random_key, seal_for},
};
use crate::mail::change::Signer;

const NONCE_BYTES: usize = 24;

/// An XChaCha20-Poly1305 key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct MailKey([u8; 32]);

impl TryFrom<String> for MailKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        key_bytes(&text)
            .map(Self)
            .ok_or("a key is not 64 hex digits")
    }
}

impl From<MailKey> for String {
    fn from(key: MailKey) -> Self {
        HEXLOWER.encode(&key.0)
    }
}

/// What a ciphertext holds.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Batch,
    Roster,
    Keys,
}

/// The associated data of a ciphertext, which keeps it from opening for another purpose, fleet or maker.
pub(super) struct Context(String);

impl Context {
    pub fn new(purpose: Purpose, fleet: &str, maker: &Signer) -> Self {
        let purpose = match purpose {
            Purpose::Batch => "batch",
            Purpose::Roster => "roster",
            Purpose::Keys => "keys",
        };
        Self(format!("agent-mail {purpose} {fleet} {}", maker.key))
    }
}

/// A ciphertext inside JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Encrypted {
    pub key_id: String,
    /// In base64url.
    data: String,
}

impl Encrypted {
    pub fn new(key: &MailKey, value: &impl Serialize, context: &Context) -> Self {
        Self {
            key_id: key.id(),
            data: BASE64URL_NOPAD.encode(&key.encrypt(value, context)),
        }
    }

    pub fn open<T: DeserializeOwned>(&self, key: &MailKey, context: &Context) -> Option<T> {
        key.decrypt(&BASE64URL_NOPAD.decode(self.data.as_bytes()).ok()?, context)
    }
}

impl MailKey {
    pub fn generate() -> Self {
        Self(random_key())
    }

    pub fn id(&self) -> String {
        HEXLOWER.encode(&Sha256::digest(self.0)[..8])
    }

    /// Gives a random nonce, followed by the encrypted JSON of `value`.
    pub fn encrypt(&self, value: &impl Serialize, context: &Context) -> Vec<u8> {
        let nonce = XChaCha20Poly1305::generate_nonce(OsRng);
        let json = serde_json::to_vec(value).unwrap_or_default();
        let payload = Payload {
            msg: &json,
            aad: context.0.as_bytes(),
        };
        // This fails only past 256 GiB.
        let encrypted = XChaCha20Poly1305::new(&self.0.into())
            .encrypt(&nonce, payload)
            .unwrap_or_default();
        [&nonce[..], &encrypted].concat()
    }

    pub fn decrypt<T: DeserializeOwned>(&self, ciphertext: &[u8], context: &Context) -> Option<T> {
        let (nonce, encrypted) = ciphertext.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload {
            msg: encrypted,
            aad: context.0.as_bytes(),
        };
        let json = XChaCha20Poly1305::new(&self.0.into())
            .decrypt(&XNonce::from(*nonce), payload)
            .ok()?;
        serde_json::from_slice(&json).ok()
    }
}

/// The mail keys of each machine, oldest first, by that machine's public key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KeysByOwner(pub BTreeMap<String, Vec<MailKey>>);

impl KeysByOwner {
    pub fn find(&self, owner: &str, id: &str) -> Option<MailKey> {
        self.0
            .get(owner)?
            .iter()
            .rfind(|key| key.id() == id)
            .cloned()
    }

    /// Adds the keys of `owner`. Gives false if all were there already.
    pub fn add(&mut self, owner: &str, keys: &[MailKey]) -> bool {
        let known = self.0.entry(owner.into()).or_default();
        let is_news = keys.iter().any(|key| !known.contains(key));
        if is_news {
            known.retain(|key| !keys.contains(key));
            known.extend_from_slice(keys);
        }
        is_news
    }

    pub fn latest(&self, owner: &str, count: usize) -> &[MailKey] {
        self.0
            .get(owner)
            .map_or(&[], |keys| &keys[keys.len().saturating_sub(count)..])
    }
}

/// The content of `relay.keys`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct HeldKeys {
    pub keys: KeysByOwner,
    sending: Option<SendingKey>,
}

#[derive(Serialize, Deserialize)]
struct SendingKey {
    key: MailKey,
    /// The public keys of the machines that it may have been given to.
    readers: BTreeSet<String>,
    /// How many members had been removed when it was made. Members pass keys on to each other, so a member may
    /// have had it though this machine hears of that member only by its removal.
    removals: usize,
}

impl HeldKeys {
    /// The key to encrypt with, which is a new one if a machine that is no longer trusted could have the last.
    /// Also gives whether that has changed anything.
    pub fn sending_key(&mut self, own: &str, settings: &Settings) -> (MailKey, bool) {
        let readers: BTreeSet<_> = settings
            .signers()
            .into_iter()
            .map(|signer| signer.key)
            .collect();
        let removals = settings.members.removals();
        let reusable = self
            .sending
            .take()
            .filter(|sending| sending.readers.is_subset(&readers) && sending.removals == removals);
        let is_changed = reusable
            .as_ref()
            .is_none_or(|sending| sending.readers != readers);
        let key = reusable.map_or_else(MailKey::generate, |sending| sending.key);
        self.keys.add(own, std::slice::from_ref(&key));
        self.sending = Some(SendingKey {
            key: key.clone(),
            readers,
            removals,
        });
        (key, is_changed)
    }
}

/// Mail keys, encrypted with a key that is used once and is sealed for each reader.
#[derive(Serialize, Deserialize)]
pub(super) struct KeyGrant {
    readers: BTreeMap<String, String>,
    keys: Encrypted,
}

impl KeyGrant {
    pub fn new<'a>(
        keys: &KeysByOwner,
        keyring: &Keyring,
        readers: impl Iterator<Item = &'a Signer>,
    ) -> Self {
        let once = MailKey::generate();
        let readers = readers
            .filter_map(|reader| Some((reader.key.clone(), seal_for(&reader.key, &once.0)?)));
        let keys = Encrypted::new(&once, keys, &keyring.context(Purpose::Keys, &keyring.own));
        Self {
            readers: readers.collect(),
            keys,
        }
    }

    /// None if this machine is not among the readers.
    pub fn open(&self, maker: &Signer, keyring: &Keyring) -> Option<KeysByOwner> {
        let once = keyring.secret.unseal(self.readers.get(&keyring.own.key)?)?;
        self.keys.open(
            &MailKey(once.try_into().ok()?),
            &keyring.context(Purpose::Keys, maker),
        )
    }
}
