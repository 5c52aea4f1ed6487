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
    /// `shown` is the address without any password.
    #[error(
        "Invalid --url: '{}'. Give nats://HOST:PORT or tls://HOST:PORT, with any password percent-encoded.",
        clip(shown)
    )]
    InvalidUrl { shown: String },

    #[error("--{flag} {} cannot be read: {cause}. Correct the path.", file.display())]
    FlagFileUnreadable {
        flag: &'static str,
        file: PathBuf,
        cause: io::Error,
    },

    #[error("--{flag} {} {cause}", file.display())]
    FlagFileNotText {
        flag: &'static str,
        file: PathBuf,
        cause: DecodeError,
    },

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

    #[error(
        "This mailbox already has a relay, named {name}, whose settings are not in this configuration folder. Run the \
         command with the XDG_CONFIG_HOME that it was set up with. If those settings are gone, add --force to `agent-mail \
         relay init`, `join` or `remove`."
    )]
    ServedFromUnknown { name: String },

    #[error("Cannot use {}: {cause}. Correct that and run the command again.", file.display())]
    FileUnusable { file: PathBuf, cause: io::Error },

    #[error("{} {cause}", file.display())]
    FileNotText { file: PathBuf, cause: DecodeError },

    #[error("Cannot use {}: it is damaged ({cause}). Correct that and run the command again.", file.display())]
    SettingsDamaged {
        file: PathBuf,
        cause: serde_json::Error,
    },

    #[error(
        "The key {} is missing or damaged. Restore it; or run `{untrust}` on a member. {REJOIN}",
        file.display()
    )]
    SecretKeyUnusable { file: PathBuf, untrust: String },

    #[error(
        "The key {} is missing or damaged. Restore it; or delete what is left of it, and for a new one run: agent-mail \
         relay init",
        file.display()
    )]
    LoneKeyUnusable { file: PathBuf },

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
        "Nothing was removed, because {} yet to cross, and would be lost. Keep `agent-mail \
         relay run` going until `relay status` shows no backlog and no files on their way; a machine that is alone or \
         has been removed must first `relay join`. To give them up: agent-mail relay remove --force",
        changes_have(*waiting)
    )]
    WouldLose { waiting: i64 },

    #[error(
        "Nothing was removed, because the server has mail that this machine has not read. Keep `agent-mail relay run` \
         going until `relay status` shows `incoming: 0`. To give that mail up: agent-mail relay remove --force"
    )]
    UnreadInStream,

    #[error(
        "Nothing was removed, because a member has not confirmed mail from here that the server no longer has. Run \
         `agent-mail relay run` here and on the members that are off, and then try again. To give that mail up: \
         agent-mail relay remove --force"
    )]
    OnlyHere,

    #[error(
        "Nothing was changed, because {} yet to cross for projects other than {}, and would never be sent. To keep \
         that mail on this machine only, add --force. To send it, relay those projects too, with --project or `--unset \
         project`, until `agent-mail relay status` shows no backlog and no files.",
        changes_have(*waiting), clip(&projects.join(", "))
    )]
    WouldDrop { waiting: i64, projects: Vec<String> },

    #[error("'{}' is not trusted. {}", clip(name), choices(trusted))]
    NotTrusted { name: String, trusted: Vec<String> },

    #[error(
        "'{}' is not trusted, as far as this machine has read. {} If it has joined since, keep the relay stopped, and run \
         this command again once the server can be asked: {problem}.",
        clip(name),
        choices(trusted)
    )]
    NotTrustedYet {
        name: String,
        trusted: Vec<String>,
        problem: String,
    },
}

impl From<RelayError> for Error {
    fn from(error: RelayError) -> Self {
        Self::Command(Box::new(error))
    }
}

fn changes_have(count: i64) -> String {
    if count == 1 {
        "1 change or file has".into()
    } else {
        format!("{count} changes or files have")
    }
}

fn choices(trusted: &[String]) -> String {
    if trusted.is_empty() {
        "No machine is.".into()
    } else {
        format!("Use one of {}.", trusted.join(", "))
    }
}
