//! Ed25519 keys and signatures, as machines and invitations use them. Keys are written in hex.

use chacha20poly1305::aead::{OsRng, rand_core::RngCore};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER_PERMISSIVE};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

pub(super) fn key_bytes(text: &str) -> Option<[u8; 32]> {
    HEXLOWER_PERMISSIVE
        .decode(text.as_bytes())
        .ok()?
        .try_into()
        .ok()
}

pub(super) fn random_key() -> [u8; 32] {
    let mut bytes = [0; 32];
    OsRng.fill_bytes(&mut bytes);
    bytes
}

fn public_key(text: &str) -> Option<VerifyingKey> {
    VerifyingKey::from_bytes(&key_bytes(text)?)
        .ok()
        .filter(|key| !key.is_weak())
}

/// Whether `text` is a sound public key in lower case, as envelopes spell it.
pub(super) fn is_public_key(text: &str) -> bool {
    public_key(text).is_some() && text == text.to_lowercase()
}

pub(super) fn parse_signature(text: &[u8]) -> Option<Signature> {
    Signature::from_slice(&BASE64URL_NOPAD.decode(text).ok()?).ok()
}

pub(super) fn is_signed(key: &str, content: &[u8], signature: &Signature) -> bool {
    public_key(key).is_some_and(|key| key.verify_strict(content, signature).is_ok())
}

/// Encrypts `secret` for the owner of `key` alone: libsodium's sealed box, to its X25519 form of an Ed25519 key.
pub(super) fn seal_for(key: &str, secret: &[u8]) -> Option<String> {
    let reader = crypto_box::PublicKey::from(public_key(key)?.to_montgomery().to_bytes());
    Some(BASE64URL_NOPAD.encode(&reader.seal(&mut OsRng, secret).ok()?))
}

#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn generate() -> Self {
        Self(SigningKey::from_bytes(&random_key()))
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(SigningKey::from_bytes(&key_bytes(text)?)))
    }

    pub fn reveal(&self) -> String {
        HEXLOWER_PERMISSIVE.encode(self.0.as_bytes())
    }

    pub fn public(&self) -> String {
        HEXLOWER_PERMISSIVE.encode(self.0.verifying_key().as_bytes())
    }

    pub(super) fn sign(&self, content: &[u8]) -> String {
        BASE64URL_NOPAD.encode(&self.0.sign(content).to_bytes())
    }

    /// The reverse of `seal_for`.
    pub(super) fn unseal(&self, sealed: &str) -> Option<Vec<u8>> {
        let sealed = BASE64URL_NOPAD.decode(sealed.as_bytes()).ok()?;
        crypto_box::SecretKey::from(self.0.to_scalar_bytes())
            .unseal(&sealed)
            .ok()
    }
}
