use serde_json::json;

use super::changing_mailbox;
use crate::{
    cli::spec::{Args, Spec, switch},
    mail::error::Result,
    relay::{RelayError, settings::Folder},
};

pub const SPEC: Spec = Spec {
    name: "relay remove",
    about: "Stop queueing, and delete this machine's key and settings. The mail stays.",
    args: || vec![switch("force", "Give up the changes and files that have yet to cross")],
    output_fields: &["removed", "unsent"],
    examples: &["relay remove"],
    run,
    ..super::init::SPEC
};

fn run(args: &Args) -> Result<()> {
    let folder = Folder::find()?;
    let settings = folder.try_load()?;
    let (mailbox, pending) = changing_mailbox(&folder, settings.as_ref())?;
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
    let keyring = settings.as_ref().and_then(|settings| folder.keyring(settings).ok());
    let unsent = mailbox.leave_relay(keyring.as_ref().map(|keyring| &*keyring.own.key), check)?;
    pending.begin()?;
    folder.remove()?;
    pending.finish(&json!({ "removed": removed, "unsent": unsent }), || "the relay is removed".into())
}
