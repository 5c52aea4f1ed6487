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

use serde_json::{Value, json};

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
    output_fields: &[],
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

/// An answer that holds the relay's settings, followed by the keys of `more`.
fn with_settings(folder: &Folder, settings: &Settings, more: Value) -> Result<Value> {
    let mut answer = json!({
        "name": settings.name, "public_key": folder.keyring(settings)?.own.key, "url": settings.server.shown(),
        "projects": settings.projects, "mailbox": settings.mailbox, "trusted": settings.trusted(),
    });
    for (key, value) in more.as_object().into_iter().flatten() {
        answer[key] = value.clone();
    }
    Ok(answer)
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
