//! What `relay init` and `relay join` share: their flags, saving the settings, and their answer.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    path::PathBuf,
};

use clap::{Arg, ArgAction};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ShownSettings, changing_mailbox};
use crate::{
    cli::{
        body::STDIN,
        spec::{Args, switch, text},
    },
    mail::{
        address::{check_machine, check_project},
        error::{Error, Result},
    },
    mailbox::Mailbox,
    platform::paths::{self, real_path},
    process::text::decode,
    relay::{
        Keyring, RelayError, Server,
        settings::{Folder, Settings},
    },
};

const MAX_SECRET_BYTES: u64 = 1 << 20;

#[derive(Serialize, JsonSchema)]
pub struct Configured {
    #[serde(flatten)]
    settings: ShownSettings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    next: Vec<&'static str>,
}

/// `url` and `project` are the two flags whose defaults differ between the commands.
pub fn flags(url: Arg, project_help: &'static str) -> Vec<Arg> {
    vec![
        text(
            "name",
            "NAME",
            "This machine's name. It is needed the first time",
        ),
        url,
        text("project", "PROJECT", project_help)
            .num_args(1..)
            .allow_hyphen_values(false)
            .value_delimiter(',')
            .action(ArgAction::Append),
        text("creds", "FILE", "A NATS credentials file"),
        text(
            "tls-ca",
            "FILE",
            "The authority that signed the server's certificate",
        ),
        text("tls-cert", "FILE", "A client certificate"),
        text("tls-key", "FILE", "Its private key"),
        text(
            "unset",
            "SETTING",
            "Drop a setting, since one that is left out keeps its value",
        )
        .value_parser(["project", "password", "creds", "tls-ca", "tls-cert"])
        .num_args(1..)
        .allow_hyphen_values(false)
        .value_delimiter(',')
        .action(ArgAction::Append),
        switch(
            "force",
            "Give up what is queued for a dropped project, or take over from settings that are gone",
        ),
    ]
}

/// The value of an argument that may hold a secret. Others can see a process's arguments, so `-` reads it from stdin.
pub fn secret(args: &Args, name: &str) -> Result<Option<String>> {
    let given = args.text(name);
    if given.as_deref() != Some(STDIN) {
        return Ok(given);
    }
    let mut input = io::stdin().lock().take(MAX_SECRET_BYTES + 1);
    let mut bytes = Vec::new();
    let read = if io::stdin().is_terminal() {
        eprint!("Paste the {name}, and press Enter: ");
        input.read_until(b'\n', &mut bytes)
    } else {
        input.read_to_end(&mut bytes)
    };
    let problem = match (read, decode(&bytes)) {
        (Err(cause), _) => format!("cannot be read: {cause}."),
        _ if bytes.len() as u64 > MAX_SECRET_BYTES => {
            format!("is over 1 MiB. Give only the {name}.")
        }
        (_, Err(cause)) => cause.to_string(),
        (_, Ok(text)) if text.trim().is_empty() => format!("is empty. Pipe the {name} in."),
        (_, Ok(text)) => return Ok(Some(text.trim().into())),
    };
    Err(Error::Missing(format!("Standard input {problem}")))
}

pub fn is_unset(args: &Args, setting: &str) -> bool {
    args.texts("unset")
        .is_some_and(|settings| settings.iter().any(|unset| unset == setting))
}

/// Refuses a setting that is both given and unset.
fn check_unset(args: &Args) -> Result<()> {
    let settings = ["project", "creds", "tls-ca", "tls-cert"].map(|flag| (flag, flag));
    for (setting, flag) in settings.into_iter().chain([("tls-cert", "tls-key")]) {
        if is_unset(args, setting) {
            args.exclude(
                "unset",
                &[flag],
                "Either give that setting a value, or drop it.",
            )?;
        }
    }
    Ok(())
}

/// `server` as the flags change it. `url` is the value of `--url`, which can be read from stdin only once.
pub fn changed_server(args: &Args, mut server: Server, url: Option<&str>) -> Result<Server> {
    if is_unset(args, "password") {
        server.url = server.shown();
    }
    if let Some(url) = url {
        server.set_url(url)?;
    }
    let file = |flag, setting, former: Option<PathBuf>| {
        let given = args.text(flag).map(|path| paths::locate(&path, None));
        given.or(former.filter(|_| !is_unset(args, setting)))
    };
    Ok(Server {
        url: server.url,
        creds: file("creds", "creds", server.creds),
        tls_ca: file("tls-ca", "tls-ca", server.tls_ca),
        tls_cert: file("tls-cert", "tls-cert", server.tls_cert),
        tls_key: file("tls-key", "tls-cert", server.tls_key),
    })
}

/// Sets the projects: the flags come first, then an earlier choice, and then `invited`.
fn choose_projects(
    args: &Args,
    mailbox: &Mailbox,
    settings: &mut Settings,
    invited: &[String],
) -> Result<()> {
    let former = settings.projects.clone();
    if let Some(chosen) = args
        .texts("project")
        .or(is_unset(args, "project").then(Vec::new))
    {
        settings.chose_all_projects = chosen.is_empty();
        settings.projects = chosen;
    } else if former.is_empty() && !settings.chose_all_projects {
        settings.projects = invited.to_vec();
    }
    match mailbox.count_dropped(&former, &settings.projects)? {
        waiting if waiting > 0 && !args.is_given("force") => Err(RelayError::WouldDrop {
            waiting,
            projects: settings.projects.clone(),
        }
        .into()),
        _ => Ok(()),
    }
}

/// This machine's name, which cannot change.
fn name(args: &Args, former: Option<&Settings>) -> Result<String> {
    match (args.text("name"), former) {
        (Some(name), Some(former)) if name != former.name => Err(RelayError::AlreadyNamed {
            name: former.name.clone(),
        }
        .into()),
        (_, Some(former)) => Ok(former.name.clone()),
        (Some(name), None) => check_machine(&name).map(|()| name),
        (None, None) => Err(Error::Missing(format!(
            "{} needs --name NAME the first time, such as --name laptop.",
            args.command
        ))),
    }
}

/// What a command has produced, besides its changes to the settings.
#[derive(Default)]
pub struct Outcome {
    /// A key that replaces any that the machine has.
    pub new_key: Option<Keyring>,
    pub warning: Option<String>,
}

/// Lets `change` complete the settings, saves them and answers. Nothing is saved unless it succeeds. `invited` are the
/// projects of an invitation.
pub fn configure(
    args: &Args,
    invited: &[String],
    change: impl FnOnce(&Folder, &mut Settings) -> Result<Outcome>,
) -> Result<()> {
    check_unset(args)?;
    args.texts("project")
        .iter()
        .flatten()
        .try_for_each(|project| check_project(project))?;
    let folder = Folder::find()?;
    // Taking the lock makes the folder, which a refused command should not leave behind.
    let unlocked = folder.try_load()?;
    name(args, unlocked.as_ref())?;
    drop(changing_mailbox(args, unlocked.as_ref())?);
    let _lock = folder.lock_for_change()?;
    let former = folder.try_load()?;
    let name = name(args, former.as_ref())?;
    let (mailbox, pending) = changing_mailbox(args, former.as_ref())?;
    let mut settings = match former {
        Some(former) => former,
        // A mailbox whose settings are gone still knows which projects were chosen.
        None => Settings {
            projects: mailbox.relayed_projects()?,
            ..Settings::new(&name, mailbox.path())
        },
    };
    let former_key = folder.keyring(&settings).ok().map(|keyring| keyring.own);
    let former_key = former_key
        .or(settings.members.named(&name).cloned())
        .map(|own| own.key);
    choose_projects(args, &mailbox, &mut settings, invited)?;
    let Outcome { new_key, warning } = change(&folder, &mut settings)?;
    folder.serve(&mailbox, &settings)?;
    // The mailbox exists by now. A link that leads to it is followed here, and not by the unattended relay.
    settings.mailbox = real_path(mailbox.path());
    mailbox.set_machines(&settings.signers())?;
    if let Some(keyring) = new_key {
        mailbox.change_relay_key(former_key.as_deref())?;
        folder.replace_key(&keyring)?;
    }
    folder.save(&settings)?;

    let is_exposed = settings
        .mailbox
        .parent()
        .is_some_and(|shared| real_path(&folder.0).starts_with(shared));
    let exposure = is_exposed.then(|| {
        format!(
            "The mailbox's folder holds {}, so never open it to a sandbox: an agent could take the key.",
            folder.0.display()
        )
    });
    let answer = Configured {
        settings: ShownSettings::new(&folder, &settings)?,
        warnings: warning.into_iter().chain(exposure).collect(),
        next: Vec::from_iter((!folder.is_running()).then_some("agent-mail relay run")),
    };
    pending.finish(&answer, || {
        format!("the relay is set up as {}", settings.name)
    })
}
