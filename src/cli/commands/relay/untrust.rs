use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::change_settings;
use crate::{
    cli::spec::{Args, Spec, positional},
    mail::error::Result,
    process::{answer::PendingAnswer, keys},
    relay::RelayError,
};

pub const SPEC: Spec = Spec {
    name: "relay untrust",
    about: "Remove a machine from the fleet, for all members. It can read no later mail.",
    args: || vec![positional("name", "NAME", "The other machine's name").required(true)],
    output_fields: keys::all::<Answer>,
    examples: &["relay untrust server"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    name: &'a str,
    trusted: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<[String; 1]>,
}

fn run(args: &Args) -> Result<()> {
    let name = args.text("name").unwrap_or_default();
    let pending = PendingAnswer::open()?;
    let mut was_member = false;
    let (folder, settings) = change_settings(&pending, |_, settings| {
        if settings.paired.remove(&name).is_some() {
            return Ok(());
        }
        let trusted = settings.trusted();
        let Some(key) = trusted.get(&name) else {
            return Err(RelayError::NotTrusted {
                name: name.clone(),
                trusted: trusted.into_keys().collect(),
            }
            .into());
        };
        was_member = true;
        // This machine's clock may be behind the server's, by which it has already accepted mail.
        let read_to = settings
            .open_mailbox()
            .and_then(|mailbox| mailbox.stream_position())
            .ok()
            .and_then(|position| position.time);
        let at = jiff::Timestamp::now()
            .as_millisecond()
            .max(read_to.unwrap_or_default() / 1_000_000 + 1);
        settings.members.remove(key, at);
        Ok(())
    })?;
    let forgotten = settings
        .open_mailbox()
        .and_then(|mailbox| mailbox.set_machines(&settings.signers()));
    forgotten.map_err(|error| error.noting(format!("{name} is not trusted all the same.")))?;
    let warnings = (was_member && !folder.is_running()).then(|| {
        [format!(
            "The other members trust {name} until this machine tells them. Run: agent-mail relay run"
        )]
    });
    let answer = Answer {
        name: &name,
        trusted: settings.trusted(),
        warnings,
    };
    pending.finish(&answer, || format!("{name} is not trusted"))
}
