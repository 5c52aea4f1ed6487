use super::configure::{changed_projects, changed_server, configure, flags, is_unset, secret};
use crate::{
    cli::spec::{Args, Spec, positional, text},
    mail::{
        address::check_project,
        error::{Error, Result},
    },
    relay::{
        RelayError, Server,
        fleet::{FleetError, invitation::Invitation, join::join, members::Members},
        settings::{Folder, Settings},
    },
};

pub const SPEC: Spec = Spec {
    name: "relay join",
    about: "Join a fleet, so that every member trusts this machine and it them.",
    args: || {
        let url = text("url", "URL", "The server's address from here (default: the invitation's)");
        let mut args = flags(url, "Relay only these projects (default: the invitation's)");
        args.push(
            positional("invite", "INVITE", "From `relay invite` on a member; - reads it from stdin")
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
    invitation.projects.iter().try_for_each(|project| check_project(project))?;
    let url = secret(args, "url")?;
    let attempt = || join_with(args, &invitation, url.as_deref());
    match attempt() {
        Err(error) if needs_new_key(&error) => give_up_key(&invitation).and_then(|()| attempt()),
        outcome => outcome,
    }
}

fn needs_new_key(error: &Error) -> bool {
    let Error::Command(cause) = error else { return false };
    matches!(cause.downcast_ref(), Some(FleetError::Removed))
        || matches!(cause.downcast_ref(), Some(RelayError::SecretKeyUnusable { .. }))
}

/// Makes a machine that has been removed, or has lost its key, a newcomer that still has its settings and its queue.
fn give_up_key(invitation: &Invitation) -> Result<()> {
    let folder = Folder::find()?;
    let _lock = folder.lock_for_change()?;
    let Some(mut settings) = folder.try_load()? else { return folder.remove_keys() };
    settings.check_free_to_join(invitation)?;
    if folder.is_running() {
        return Err(RelayError::StillRunning.into());
    }
    let own = folder.keyring(&settings).ok().map(|keyring| keyring.own);
    let own = own.as_ref().or(settings.members.named(&settings.name));
    settings.open_mailbox()?.change_relay_key(own.map(|own| &*own.key))?;
    folder.remove_keys()?;
    settings.fleet = None;
    settings.members = Members::default();
    folder.save(&settings)
}

fn join_with(args: &Args, invitation: &Invitation, url: Option<&str>) -> Result<()> {
    configure(args, |folder, keyring, settings| {
        let is_new = settings.server.url.is_empty();
        settings.server = server(args, folder, settings, invitation, url)?;
        if let Some(projects) = changed_projects(args).or(is_new.then(|| invitation.projects.clone())) {
            settings.projects = projects;
        }
        // If the answer is lost, the fleet may have admitted this key, and only a second try with it can succeed.
        folder.keep_key(keyring)?;
        let joined = join(invitation, keyring, settings);
        let may_be_member =
            |it: &_| matches!(it, FleetError::Unreachable { .. } | FleetError::JoinedAs { .. });
        if is_new && joined.as_ref().is_err_and(|error| !may_be_member(error)) {
            folder.remove()?;
        }
        let is_elsewhere =
            settings.server.shown() != Server { url: invitation.url.clone(), ..Server::default() }.shown();
        Ok((!joined? && is_elsewhere).then(|| {
            format!(
                "This server has nothing from {} yet. If it is not the fleet's, nobody will admit this machine: run \
                 `relay join` again with the right --url.",
                invitation.inviter.signer.machine
            )
        }))
    })
}

/// The flags come first, then what this machine already uses, and then the invitation.
fn server(
    args: &Args,
    folder: &Folder,
    settings: &Settings,
    invitation: &Invitation,
    url: Option<&str>,
) -> Result<Server> {
    let invited = Server { url: invitation.url.clone(), ..Server::default() };
    let former = if settings.server.url.is_empty() { &invited } else { &settings.server };
    if url.is_none() && former.shown() != invited.shown() {
        return Err(FleetError::OtherServer { own: former.shown(), invited: invited.shown() }.into());
    }
    let mut server = changed_server(args, former.clone(), url)?;
    let files = [("creds", &server.creds), ("tls-cert", &server.tls_cert), ("tls-key", &server.tls_key)];
    let missing =
        files.iter().filter(|(flag, file)| file.is_none() && invitation.needs.iter().any(|it| it == flag));
    let flags: Vec<_> = missing.map(|(flag, _)| format!("--{flag} FILE")).collect();
    if !flags.is_empty() {
        return Err(FleetError::NeedsFlags { flags: flags.join(" and ") }.into());
    }
    // A member that has no authority has chosen that, and a second `join` leaves it so.
    let is_member = settings.fleet.as_ref() == Some(&invitation.fleet);
    if let (None, Some(pem)) = (&server.tls_ca, &invitation.ca)
        && !is_member
        && !is_unset(args, "tls-ca")
    {
        server.tls_ca = Some(folder.save_authority(pem)?);
    }
    server.check().map(|()| server)
}
