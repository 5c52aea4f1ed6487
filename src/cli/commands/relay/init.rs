use super::configure::{Configured, Outcome, changed_server, configure, flags, secret};
use crate::{
    cli::spec::{Args, Spec, text},
    mail::error::{Error, Result},
    process::{keys, secrets::INVITATION_PREFIX},
    relay::{
        Server,
        fleet::{FleetError, members::Members},
        settings::{Folder, INIT},
    },
};

pub const SPEC: Spec = Spec {
    name: "relay init",
    about: "Make this machine's key, and start queueing its mail. Run it again with only the settings to change.",
    mutating: true,
    args: || {
        let url = "nats://HOST:PORT or tls://HOST:PORT; USER:PASSWORD@ or TOKEN@ may precede HOST. - reads it from stdin";
        flags(
            text("url", "URL", url),
            "Relay only these projects (default: as before, and at first all)",
        )
    },
    needs: &[],
    output_fields: keys::all::<Configured>,
    notes: None,
    examples: &["relay init --name laptop --url nats://127.0.0.1:4222 --project app"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let url = secret(args, "url")?;
    if url
        .as_ref()
        .is_some_and(|url| url.contains(INVITATION_PREFIX))
    {
        return Err(FleetError::InvitationAsUrl.into());
    }
    let checked = |former: Server| {
        if url.is_none() && former.url.is_empty() {
            return Err(Error::Missing(format!(
                "relay init needs --name and --url the first time: {INIT}"
            )));
        }
        let server = changed_server(args, former, url.as_deref())?;
        server.check().map(|()| server)
    };
    // This comes before `configure` makes any file.
    checked(
        Folder::find()?
            .try_load()?
            .map(|settings| settings.server)
            .unwrap_or_default(),
    )?;
    configure(args, &[], |folder, settings| {
        settings.server = checked(settings.server.clone())?;
        // The other members know this machine by its key, so a new one would be of no use.
        if folder.has_key() || !settings.is_alone() {
            return folder.keyring(settings).map(|_| Outcome::default());
        }
        settings.fleet = None;
        settings.members = Members::default();
        Ok(Outcome {
            new_key: Some(folder.next_keyring(&settings.name)?),
            warning: None,
        })
    })
}
