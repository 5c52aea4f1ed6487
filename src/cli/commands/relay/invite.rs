use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::change_settings;
use crate::{
    cli::spec::{Args, Spec, minutes, number},
    mail::error::Result,
    platform::local_time::stamp_millis,
    process::{answer::PendingAnswer, keys},
    relay::fleet::invitation::Invitation,
};

const DEFAULT_LIFE: Duration = Duration::from_secs(60 * 60);
const MINUTES: std::ops::RangeInclusive<f64> = 0.01..=7.0 * 24.0 * 60.0;

pub const SPEC: Spec = Spec {
    name: "relay invite",
    about: "Make a secret with which one more machine can join. It works once, with `relay join`.",
    args: || vec![number("minutes", "How long it lasts, up to a week").default_value("60")],
    output_fields: keys::all::<Answer>,
    examples: &["relay invite | ssh server agent-mail relay join - --name server"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer {
    invite: String,
    expires_at: String,
}

fn run(args: &Args) -> Result<()> {
    let life = minutes(args, "minutes", MINUTES)?.unwrap_or(DEFAULT_LIFE);
    let expires = jiff::Timestamp::now().as_millisecond() + life.as_millis() as i64;
    let pending = PendingAnswer::open()?;
    let mut invite = String::new();
    change_settings(&pending, |folder, settings| {
        let keyring = folder.keyring(settings)?;
        let inviter = settings.members.found(&keyring.own)?;
        settings.fleet = Some(keyring.fleet.clone());
        invite = Invitation::new(settings, &keyring, inviter, expires)?.to_text();
        Ok(())
    })?;
    pending.finish(
        &Answer {
            invite,
            expires_at: stamp_millis(expires),
        },
        || "nobody has the invitation".into(),
    )
}
