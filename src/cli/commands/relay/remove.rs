use schemars::JsonSchema;
use serde::Serialize;

use super::changing_mailbox;
use crate::{
    cli::spec::{Args, Spec, switch},
    mail::error::Result,
    process::keys,
    relay::{
        RelayError,
        fleet::leave::{Loss, find_loss},
        settings::Folder,
    },
};

pub const SPEC: Spec = Spec {
    name: "relay remove",
    about: "Stop queueing, and delete this machine's key and settings. The mail stays.",
    args: || {
        vec![switch(
            "force",
            "Give up the changes and files that have yet to cross",
        )]
    },
    output_fields: keys::all::<Answer>,
    examples: &["relay remove"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer {
    removed: bool,
    unsent: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

fn run(args: &Args) -> Result<()> {
    let folder = Folder::find()?;
    let settings = folder.try_load()?;
    let (mailbox, pending) = changing_mailbox(args, settings.as_ref())?;
    if folder.is_running() {
        return Err(RelayError::StillRunning.into());
    }
    let check = |waiting: i64| {
        if waiting == 0 || args.is_given("force") {
            Ok(())
        } else {
            Err(RelayError::WouldLose { waiting }.into())
        }
    };
    check(mailbox.count_waiting()?)?;
    let removed = settings.is_some() || mailbox.machine()?.is_some();
    let keyring = settings
        .as_ref()
        .and_then(|settings| folder.keyring(settings).ok());
    let member = settings.as_ref().filter(|settings| {
        !settings.is_alone() && settings.members.named(&settings.name).is_some()
    });
    let mut warnings = Vec::new();
    if let (Some(settings), Some(keyring), Some(_)) = (member, &keyring, mailbox.machine()?)
        && !args.is_given("force")
    {
        let position = mailbox.stream_position()?.seq as u64;
        match find_loss(settings, keyring, position, mailbox.first_unconfirmed()?) {
            Ok(Some(Loss::Unread)) => return Err(RelayError::UnreadInStream.into()),
            Ok(Some(Loss::Unconfirmed)) => return Err(RelayError::OnlyHere.into()),
            Ok(None) => {}
            Err(_) => warnings.push("The server could not be asked for unread mail. Any that it has comes if this machine joins again.".into()),
        }
    }
    warnings.extend(member.map(|settings| {
        format!(
            "The other members still count on this machine. On one of them, run: {}",
            settings.members.untrust_command(&settings.name)
        )
    }));
    let unsent = mailbox.leave_relay(keyring.as_ref().map(|keyring| &*keyring.own.key), check)?;
    pending.begin()?;
    folder.remove()?;
    let answer = Answer {
        removed,
        unsent,
        warnings,
    };
    pending.finish(&answer, || "the relay is removed".into())
}
