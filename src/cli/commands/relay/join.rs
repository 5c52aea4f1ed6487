use super::configure::{Outcome, changed_server, configure, flags, is_unset, secret};
use crate::{
    cli::spec::{Args, Spec, positional, text},
    mail::{
        address::check_project,
        error::{Error, Result},
    },
    relay::{
        Keyring, RelayError, Server,
        fleet::{FleetError, invitation::Invitation, join::join},
        settings::{Folder, Settings},
    },
};

pub const SPEC: Spec = Spec {
    name: "relay join",
    about: "Join a fleet, so that every member trusts this machine and it them.",
    args: || {
        let url = text(
            "url",
            "URL",
            "The server's address from here (default: the invitation's)",
        );
        let mut args = flags(
            url,
            "Relay only these projects (default: those chosen before, or the invitation's)",
        );
        args.push(
            positional(
                "invite",
                "INVITE",
                "From `relay invite` on a member; - reads it from stdin",
            )
            .required(true),
        );
        args
    },
    examples: &["relay join - --name server < invite.txt"],
    run,
    ..super::init::SPEC
};

fn run(args: &Args) -> Result<()> {
    let invitation = Invitation::parse(&secret(args, "invite")?.unwrap_or_default())?;
    invitation
        .projects
        .iter()
        .try_for_each(|project| check_project(project))?;
    let url = secret(args, "url")?;
    configure(args, &invitation.projects, |folder, settings| {
        let former = settings.server.clone();
        settings.server = server(args, settings, &invitation, url.as_deref())?;
        let authority = invited_authority(args, settings, &invitation);
        if let Some(pem) = authority {
            settings.server.tls_ca = Some(folder.save_authority(pem)?);
        }
        let joined = settings
            .server
            .check()
            .and_then(|()| join_with_some_key(&invitation, folder, settings, &former));
        if joined.is_err() && authority.is_some() {
            folder.remove_authority()?;
        }
        let (has_inviter, new_key) = joined?;
        let is_elsewhere = settings.server.shown()
            != Server {
                url: invitation.url.clone(),
                ..Server::default()
            }
            .shown();
        let warning = (!has_inviter && is_elsewhere).then(|| {
            format!(
                "This server has nothing from {} yet, and mail queues until it shows a member. If it is not the fleet's, \
                 run `relay join` again with the right --url.",
                invitation.inviter.signer.machine
            )
        });
        Ok(Outcome { new_key, warning })
    })
}

fn is_key_unusable(error: &Error) -> bool {
    let Error::Command(cause) = error else {
        return false;
    };
    matches!(
        cause.downcast_ref(),
        Some(RelayError::SecretKeyUnusable { .. } | RelayError::LoneKeyUnusable { .. })
    )
}

/// Joins with this machine's key, or with a new one if that is missing, damaged or removed. Gives what `join` does, and
/// any new key.
fn join_with_some_key(
    invitation: &Invitation,
    folder: &Folder,
    settings: &mut Settings,
    former: &Server,
) -> Result<(bool, Option<Keyring>)> {
    match folder.keyring(settings) {
        Ok(keyring) => match join(invitation, &keyring, settings, former) {
            Err(FleetError::Removed) => {}
            joined => return Ok((joined?, None)),
        },
        Err(error) if is_key_unusable(&error) => {}
        Err(error) => return Err(error),
    }
    if folder.is_running() {
        return Err(RelayError::StillRunning.into());
    }
    let keyring = folder.next_keyring(&settings.name)?;
    let refusal = match join(invitation, &keyring, settings, former) {
        Ok(has_inviter) => return Ok((has_inviter, Some(keyring))),
        // The fleet has admitted the new key, or may have.
        Err(error @ (FleetError::Unreachable { .. } | FleetError::JoinedAs { .. })) => {
            return Err(error.into());
        }
        Err(FleetError::NameTaken { name, untrust })
            if settings.fleet.as_ref() == Some(&invitation.fleet)
                && settings.members.named(&name).is_some() =>
        {
            FleetError::StillMember { name, untrust }
        }
        Err(refusal) => refusal,
    };
    folder.remove_next_key().and(Err(refusal.into()))
}

/// The invitation's certificate, if this machine is to use it. A member that has none has chosen that.
fn invited_authority<'a>(
    args: &Args,
    settings: &Settings,
    invitation: &'a Invitation,
) -> Option<&'a str> {
    let is_member = settings.fleet.as_ref() == Some(&invitation.fleet);
    invitation
        .ca
        .as_deref()
        .filter(|_| settings.server.tls_ca.is_none() && !is_member && !is_unset(args, "tls-ca"))
}

/// The flags come first, then what this machine already uses, and then the invitation.
fn server(
    args: &Args,
    settings: &Settings,
    invitation: &Invitation,
    url: Option<&str>,
) -> Result<Server> {
    let invited = Server {
        url: invitation.url.clone(),
        ..Server::default()
    };
    let former = if settings.server.url.is_empty() {
        &invited
    } else {
        &settings.server
    };
    if url.is_none() && former.shown() != invited.shown() {
        return Err(FleetError::OtherServer {
            own: former.shown(),
            invited: invited.shown(),
        }
        .into());
    }
    let server = changed_server(args, former.clone(), url)?;
    let files = [
        ("creds", &server.creds),
        ("tls-cert", &server.tls_cert),
        ("tls-key", &server.tls_key),
    ];
    let missing = files.iter().filter(|(flag, file)| {
        file.is_none() && invitation.needs.iter().any(|needed| needed == flag)
    });
    let flags: Vec<_> = missing.map(|(flag, _)| format!("--{flag} FILE")).collect();
    if !flags.is_empty() {
        return Err(FleetError::NeedsFlags {
            flags: flags.join(" and "),
        }
        .into());
    }
    Ok(server)
}
