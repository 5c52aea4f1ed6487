//! The ways in which setting up or starting the relay fails.

use std::{io, path::PathBuf};

use super::{fleet::REJOIN, settings::INIT};
use crate::{
    mail::{error::Error, text::clip},
    mailbox::location::VARIABLE,
    process::text::DecodeError,
};

/// Why the relay's flags, files or state do not allow a command.
#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    /// `shown` is the part of the address that follows any password.
    #[error(
        "Invalid --url: '{}'. Give nats://HOST:PORT or tls://HOST:PORT, with any password percent-encoded.",
        clip(shown)
    )]
    InvalidUrl { shown: String },

    #[error("--{flag} {} cannot be read: {cause}. Correct the path.", file.display())]
    FlagFileUnreadable { flag: &'static str, file: PathBuf, cause: io::Error },

    #[error("--{flag} {} {cause}", file.display())]
    FlagFileNotText { flag: &'static str, file: PathBuf, cause: DecodeError },

    #[error("--creds {} is no NATS credentials file: {cause}. Give a .creds file.", file.display())]
    InvalidCredentials { file: PathBuf, cause: io::Error },

    #[error("--{flag} {} is not PEM, or has a byte-order mark. Save it as plain PEM text.", file.display())]
    NotPem { flag: &'static str, file: PathBuf },

    /// `secure` is the address with TLS, and without any password.
    #[error(
        "The server's password, token or credentials would cross the network in clear. Turn on TLS at the server, and \
         give `agent-mail relay init` or `join` the flag --url {secure}, with --tls-ca FILE if its certificate is \
         self-signed."
    )]
    SecretInClear { secure: String },

    #[error("There is no home folder. Set HOME or XDG_CONFIG_HOME.")]
    NoHomeFolder,

    #[error("This machine has no relay yet. Run: {INIT}")]
    NotInitialized,

    #[error(
        "This user's relay serves {}, but {VARIABLE} names {}. Unset it; or, to give that mailbox a relay of \
         its own, set XDG_CONFIG_HOME to another folder.",
        served.display(), named.display()
    )]
    OtherMailbox { served: PathBuf, named: PathBuf },

    #[error(
        "This mailbox already has a relay, whose settings are in {}, and it can have only one. To change or remove \
         that relay, run the command with the XDG_CONFIG_HOME that it was set up with.",
        folder.display()
    )]
    ServedElsewhere { folder: PathBuf },

    #[error("Cannot use {}: {cause}. Correct that and run the command again.", file.display())]
    FileUnusable { file: PathBuf, cause: io::Error },

    #[error("{} {cause}", file.display())]
    FileNotText { file: PathBuf, cause: DecodeError },

    #[error("Cannot use {}: it is damaged ({cause}). Correct that and run the command again.", file.display())]
    SettingsDamaged { file: PathBuf, cause: serde_json::Error },

    #[error(
        "The key {} is missing or damaged. Restore it; or run `agent-mail relay untrust` with this machine's name on a \
         member. {REJOIN}",
        file.display()
    )]
    SecretKeyUnusable { file: PathBuf },

    #[error("{} is damaged or unreadable. Delete it, and the relay gets the keys from the stream again.", file.display())]
    MailKeysUnusable { file: PathBuf },

    #[error(
        "A relay is already running for this user, and one is enough. To see it: agent-mail relay status"
    )]
    AlreadyRunning,

    #[error("The relay is running. Stop `agent-mail relay run` first.")]
    StillRunning,

    #[error(
        "This machine is already named {name}, and the others trust it by that name. Give --name {name}; or, to \
         start afresh with a new key, first run: agent-mail relay remove"
    )]
    AlreadyNamed { name: String },

    #[error(
        "Nothing was removed, because {waiting} changes or files have yet to cross, and would be lost. Keep `agent-mail \
         relay run` going until `relay status` shows no backlog and no files on their way; a machine that is alone or \
         has been removed must first `relay join`. To give them up: agent-mail relay remove --force"
    )]
    WouldLose { waiting: i64 },

    #[error("'{}' is not trusted. {}", clip(name), choices(trusted))]
    NotTrusted { name: String, trusted: Vec<String> },
}

impl From<RelayError> for Error {
    fn from(error: RelayError) -> Self {
        Self::Command(Box::new(error))
    }
}

fn choices(trusted: &[String]) -> String {
    if trusted.is_empty() { "No machine is.".into() } else { format!("Use one of {}.", trusted.join(", ")) }
}
