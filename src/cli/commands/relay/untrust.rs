use std::collections::BTreeMap;

use clap::ArgAction;
use schemars::JsonSchema;
use serde::Serialize;

use super::change_settings;
use crate::{
    cli::spec::{Args, Spec, positional, text},
    mail::error::{Error, Result},
    mailbox::sync::receive::Position,
    process::{answer::PendingAnswer, keys},
    relay::{
        RelayError,
        fleet::{members::Members, removal::members_in_stream},
        settings::{Folder, Settings},
    },
};

pub const SPEC: Spec = Spec {
    name: "relay untrust",
    about: "Remove a machine and those it invited, for all members. They can read no later mail.",
    args: || {
        vec![
            positional("name", "NAME", "The other machine's name").required(true),
            text("keep", "NAME", "Machines that it invited and that stay")
                .num_args(1..)
                .allow_hyphen_values(false)
                .value_delimiter(',')
                .action(ArgAction::Append),
        ]
    },
    output_fields: keys::all::<Answer>,
    examples: &["relay untrust server", "relay untrust laptop --keep server"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    name: &'a str,
    /// That machine, and then its guests.
    removed: Vec<String>,
    trusted: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

fn run(args: &Args) -> Result<()> {
    let name = args.text("name").unwrap_or_default();
    let keep = args.texts("keep").unwrap_or_default();
    let pending = PendingAnswer::open()?;
    // The server is asked before the settings are locked, since a running relay would wait for them.
    let in_stream = ask_server(&name)?;
    let mut was_member = false;
    let mut has_newcomer = false;
    let mut guests = Vec::new();
    let (folder, settings) = change_settings(&pending, |_, settings| {
        if settings.paired.remove(&name).is_some() {
            return Ok(());
        }
        let known = settings.members.clone();
        if let Ok(members) = &in_stream {
            settings.members.merge(members, i64::MAX);
        }
        let target = settings.members.named(&name).or(known.named(&name));
        let Some(target) = target.filter(|_| name != settings.name).cloned() else {
            return Err(not_trusted(&name, settings, in_stream.as_ref().err()));
        };
        was_member = true;
        // This machine's clock may be behind the server's, by which it has already accepted mail.
        let at = jiff::Timestamp::now()
            .as_millisecond()
            .max(position(settings).time.unwrap_or_default() / 1_000_000 + 1);
        guests = settings
            .members
            .untrust(&target, &settings.name, &keep, at)?;
        has_newcomer = settings.members.adds_to(&known);
        Ok(())
    })?;
    let noted = settings.open_mailbox().and_then(|mailbox| {
        mailbox.set_machines(&settings.signers())?;
        if has_newcomer {
            mailbox.announce_homes()?;
        }
        Ok(())
    });
    noted.map_err(|error| error.noting(format!("{name} is not trusted all the same.")))?;

    let mut warnings = Vec::new();
    if was_member && !folder.is_running() {
        warnings.push(format!(
            "The other members trust {name} until this machine tells them. Run: agent-mail relay run"
        ));
    }
    if !guests.is_empty() {
        warnings.push(format!(
            "Also removed, because {name} brought them into the fleet: {}. To bring one back with its queue, stop its \
             relay, run `agent-mail relay invite` here, and give the answer to `agent-mail relay join -` there.",
            guests.join(", ")
        ));
    }
    if let (true, Err(problem)) = (was_member, in_stream) {
        warnings.push(format!(
            "The server could not be asked whom {name} has invited lately: {problem}. Any such machine is removed too, \
             and `agent-mail relay run` names it."
        ));
    }
    let answer = Answer {
        name: &name,
        removed: [vec![name.clone()], guests].concat(),
        trusted: settings.trusted(),
        warnings,
    };
    pending.finish(&answer, || format!("{name} is not trusted"))
}

/// A mailbox that cannot be read must not prevent a removal.
fn position(settings: &Settings) -> Position {
    let mailbox = settings.open_mailbox();
    mailbox
        .and_then(|mailbox| mailbox.stream_position())
        .unwrap_or_default()
}

/// The members that the stream tells of, or why the server could not be asked.
fn ask_server(name: &str) -> Result<std::result::Result<Members, String>> {
    let folder = Folder::find()?;
    let settings = folder.load()?;
    if settings.fleet.is_none() || settings.paired.contains_key(name) || name == settings.name {
        return Ok(Ok(Members::default()));
    }
    let read_to = position(&settings).seq as u64;
    let keyring = folder.keyring(&settings).map_err(|error| error.to_string());
    Ok(keyring.and_then(|keyring| members_in_stream(&settings, keyring, read_to, name)))
}

fn not_trusted(name: &str, settings: &Settings, problem: Option<&String>) -> Error {
    let name = name.into();
    let trusted = settings.trusted().into_keys().collect();
    match problem.cloned() {
        Some(problem) => RelayError::NotTrustedYet {
            name,
            trusted,
            problem,
        },
        None => RelayError::NotTrusted { name, trusted },
    }
    .into()
}
