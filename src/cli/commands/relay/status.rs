use super::with_settings;
use crate::{
    cli::spec::{Args, Spec},
    mail::error::Result,
    process::output,
    relay::{settings::Folder, status::Status},
};

pub const SPEC: Spec = Spec {
    name: "relay status",
    about: "Show the connection, the other machines, the backlog and the rejected envelopes.",
    mutating: false,
    args: Vec::new,
    output_fields: &[
        "name",
        "public_key",
        "url",
        "projects",
        "mailbox",
        "trusted",
        "connection",
        "error",
        "backlog",
        "incoming",
        "rejected",
        "kept",
        "untrusted",
        "machines",
        "files",
        "missed",
        "warnings",
    ],
    examples: &["relay status"],
    run,
    ..super::init::SPEC
};

fn run(_: &Args) -> Result<()> {
    let folder = Folder::find()?;
    let settings = folder.load()?;
    output::answer(&with_settings(
        &folder,
        &settings,
        Status::of(&settings.open_mailbox()?)?.describe(),
    )?)
}
