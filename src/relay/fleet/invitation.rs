//! An invitation: how to reach the server, and a one-time key that a member has vouched for.

use std::fs;

use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{FleetError, members::Member};
use crate::{
    mail::{change::Signer, error::Result},
    process::secrets::INVITATION_PREFIX,
    relay::{
        Keyring,
        settings::{Settings, file_error},
        signing::{SecretKey, is_signed, parse_signature},
    },
};

const VERSION: &str = "2.";
/// A checksum tells a slip in copying from a refusal. It is no protection.
const CHECKSUM_BYTES: usize = 4;

/// A member's signed promise that whoever holds the secret half of `key` may join.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::relay) struct Ticket {
    pub inviter: Signer,
    pub key: String,
    /// In Unix milliseconds.
    pub expires: i64,
    signature: String,
}

/// A machine's request to join. It is published in the stream, and so holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::relay) struct JoinRequest {
    pub ticket: Ticket,
    /// The joiner's name and key, signed with the invitation's secret.
    proof: String,
}

// An envelope's content starts with a brace, so no signature of the next two texts can pass for an envelope's.
fn ticket_text(fleet: &str, key: &str, expires: i64) -> String {
    format!("agent-mail invitation {fleet} {key} {expires}")
}

fn proof_text(fleet: &str, joiner: &Signer) -> String {
    format!("agent-mail join {fleet} {} {}", joiner.machine, joiner.key)
}

impl JoinRequest {
    pub fn is_signed_for(&self, joiner: &Signer, fleet: &str) -> bool {
        let Ticket {
            inviter,
            key,
            expires,
            signature,
        } = &self.ticket;
        let holds = |key: &str, text: String, signature: &str| {
            parse_signature(signature.as_bytes())
                .is_some_and(|signature| is_signed(key, text.as_bytes(), &signature))
        };
        holds(&inviter.key, ticket_text(fleet, key, *expires), signature)
            && holds(key, proof_text(fleet, joiner), &self.proof)
    }
}

/// An invitation holds no mail key. Once it is used or has expired, its only secret of value is the server's password.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub url: String,
    /// The text of the inviter's `--tls-ca`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The flags by which the inviter proves who it is to the server. Each machine has files of its own for those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<String>,
    pub fleet: String,
    pub inviter: Member,
    /// How many removals the inviter knew of, which its relay may not have announced yet.
    #[serde(default)]
    pub removals: usize,
    secret: String,
    expires: i64,
    signature: String,
}

fn checksum(json: &[u8]) -> Vec<u8> {
    Sha256::digest(json)[..CHECKSUM_BYTES].to_vec()
}

impl Invitation {
    pub fn new(
        settings: &Settings,
        keyring: &Keyring,
        inviter: Member,
        expires: i64,
    ) -> Result<Self> {
        let secret = SecretKey::generate();
        let server = &settings.server;
        server.check_secrecy()?;
        let ca = server
            .tls_ca
            .as_ref()
            .map(|file| fs::read_to_string(file).map_err(|error| file_error(file, error)));
        let own_files = [
            ("creds", &server.creds),
            ("tls-cert", &server.tls_cert),
            ("tls-key", &server.tls_key),
        ];
        Ok(Self {
            url: server.url.clone(),
            ca: ca.transpose()?.map(|pem| certificates(&pem)),
            needs: own_files
                .iter()
                .filter(|(_, file)| file.is_some())
                .map(|(flag, _)| (*flag).into())
                .collect(),
            projects: settings.projects.clone(),
            fleet: keyring.fleet.clone(),
            inviter,
            removals: settings.members.removals(),
            signature: keyring
                .secret
                .sign(ticket_text(&keyring.fleet, &secret.public(), expires).as_bytes()),
            secret: secret.reveal(),
            expires,
        })
    }

    pub fn to_text(&self) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        format!(
            "{INVITATION_PREFIX}{VERSION}{}",
            BASE64URL_NOPAD.encode(&[checksum(&json), json].concat())
        )
    }

    /// `text` may be the whole answer of `relay invite`, and may have been wrapped over several lines.
    pub fn parse(text: &str) -> Result<Self, FleetError> {
        let text: String = text.split_whitespace().collect();
        let (_, rest) = text
            .split_once(INVITATION_PREFIX)
            .ok_or(FleetError::NotAnInvitation)?;
        let rest = rest.split(['"', '\'', '`']).next().unwrap_or_default();
        let Some(encoded) = rest.strip_prefix(VERSION) else {
            return Err(if rest.contains('.') {
                FleetError::OtherVersion
            } else {
                FleetError::Damaged
            });
        };
        let bytes = BASE64URL_NOPAD
            .decode(encoded.as_bytes())
            .unwrap_or_default();
        let json = bytes
            .split_at_checked(CHECKSUM_BYTES)
            .filter(|(sum, json)| *sum == checksum(json));
        json.and_then(|(_, json)| serde_json::from_slice(json).ok())
            .ok_or(FleetError::Damaged)
    }

    pub(in crate::relay) fn request_for(&self, joiner: &Signer) -> Result<JoinRequest, FleetError> {
        let secret = SecretKey::parse(&self.secret).ok_or(FleetError::Damaged)?;
        let ticket = Ticket {
            inviter: self.inviter.signer.clone(),
            key: secret.public(),
            expires: self.expires,
            signature: self.signature.clone(),
        };
        let request = JoinRequest {
            ticket,
            proof: secret.sign(proof_text(&self.fleet, joiner).as_bytes()),
        };
        if request.is_signed_for(joiner, &self.fleet) {
            Ok(request)
        } else {
            Err(FleetError::Damaged)
        }
    }
}

/// The certificates of a PEM file, without any private key that is kept in the same file.
fn certificates(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem
        .split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END));
    bodies
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}
