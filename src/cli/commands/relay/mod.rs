//! `relay`, and what its subcommands share.

mod configure;
mod home;
mod init;
mod invite;
mod join;
mod remove;
mod run;
mod status;
mod untrust;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::spec::{Args, Spec},
    mail::error::{Error, Result},
    mailbox::Mailbox,
    process::answer::PendingAnswer,
    relay::settings::{Folder, Settings, check_unserved},
};

pub const SPEC: Spec = Spec {
    name: "relay",
    about: "Carry mail between machines through a NATS server.",
    mutating: true,
    args: Vec::new,
    needs: &[],
    output_fields: Vec::new,
    notes: Some(|| json!({ "commands": SUBCOMMANDS.map(|spec| spec.name) })),
    examples: &[
        "relay init --name laptop --url nats://127.0.0.1:4222",
        "relay run",
    ],
    run: |_| {
        Err(Error::Missing(format!(
            "relay needs a command: {}.",
            SUBCOMMANDS.map(|spec| spec.word()).join(", ")
        )))
    },
};

pub const SUBCOMMANDS: [&Spec; 8] = [
    &init::SPEC,
    &invite::SPEC,
    &join::SPEC,
    &untrust::SPEC,
    &run::SPEC,
    &status::SPEC,
    &home::SPEC,
    &remove::SPEC,
];

/// The relay's settings, with which the answers of `init`, `join` and `status` begin.
#[derive(Serialize, JsonSchema)]
struct ShownSettings {
    name: String,
    public_key: String,
    url: String,
    projects: Vec<String>,
    mailbox: String,
    trusted: BTreeMap<String, String>,
}

impl ShownSettings {
    fn new(folder: &Folder, settings: &Settings) -> Result<Self> {
        Ok(Self {
            name: settings.name.clone(),
            public_key: folder.keyring(settings)?.own.key,
            url: settings.server.shown(),
            projects: settings.projects.clone(),
            mailbox: settings.mailbox.to_string_lossy().into(),
            trusted: settings.trusted(),
        })
    }
}

/// The mailbox that the relay serves, or the usual one if the relay has no settings yet.
fn changing_mailbox(args: &Args, settings: Option<&Settings>) -> Result<(Mailbox, PendingAnswer)> {
    let mailbox = settings.map_or_else(crate::process::unopened_mailbox, Settings::open_mailbox)?;
    if settings.is_none() {
        check_unserved(&mailbox, args.is_given("force"))?;
    }
    PendingAnswer::guarding(mailbox)
}

/// Runs `change` on the settings and saves them, under a lock that keeps other relay commands out.
fn change_settings(
    pending: &PendingAnswer,
    change: impl FnOnce(&Folder, &mut Settings) -> Result<()>,
) -> Result<(Folder, Settings)> {
    let folder = Folder::find()?;
    folder.load()?.open_mailbox()?;
    let _lock = folder.lock_for_change()?;
    let mut settings = folder.load()?;
    change(&folder, &mut settings)?;
    pending.begin()?;
    folder.save(&settings).map(|()| (folder, settings))
}
