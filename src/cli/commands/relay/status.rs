use schemars::JsonSchema;
use serde::Serialize;

use super::ShownSettings;
use crate::{
    cli::spec::{Args, Spec},
    mail::error::Result,
    process::{keys, output},
    relay::{
        settings::Folder,
        status::{ShownStatus, Status},
    },
};

pub const SPEC: Spec = Spec {
    name: "relay status",
    about: "Show the connection, the other machines, the backlog and the rejected envelopes.",
    mutating: false,
    args: Vec::new,
    output_fields: keys::all::<Answer>,
    examples: &["relay status"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    #[serde(flatten)]
    settings: ShownSettings,
    #[serde(flatten)]
    status: ShownStatus<'a>,
}

fn run(_: &Args) -> Result<()> {
    let folder = Folder::find()?;
    let settings = folder.load()?;
    let status = Status::of(&settings.open_mailbox()?)?;
    output::answer(&Answer {
        settings: ShownSettings::new(&folder, &settings)?,
        status: status.shown(),
    })
}
