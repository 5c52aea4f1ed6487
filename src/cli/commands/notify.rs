use std::{ffi::OsString, time::Duration};

use clap::{ArgAction, value_parser};

use crate::{
    cli::{
        desktop,
        error::CliError,
        spec::{Args, Spec, positional},
        text::Printer,
    },
    mail::error::Result,
    mailbox::team::alerts::Alert,
    platform::program,
    process::{self, advice::Noted, child, output, waiting::Waiting},
};

/// A command that hangs must not hold up the later events for ever.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
/// Of more events at once than this, the desktop gets these and a count of the rest.
const MAX_AT_ONCE: usize = 5;

pub const SPEC: Spec = Spec {
    name: "notify",
    about: "Raise a desktop notification for each message to an address, and for each agent of its project that stays \
            blocked for 30 seconds. Runs until stopped; marks nothing.",
    mutating: false,
    args: || {
        vec![
            positional(
                "agent",
                "ADDRESS",
                "Usually PROJECT:human (default: $AGENT_MAIL_AGENT)",
            ),
            positional(
                "command",
                "COMMAND",
                "After --: run this instead, with no shell, and the event as a line of JSON on stdin",
            )
            .value_parser(value_parser!(OsString))
            .num_args(1..)
            .action(ArgAction::Append)
            .last(true),
        ]
    },
    needs: &["agent"],
    output_fields: Vec::new,
    notes: None,
    examples: &[
        "notify app:human",
        "notify app:human -- tee -a events.jsonl",
    ],
    run,
};

fn run(args: &Args) -> Result<()> {
    let address = args.agent()?;
    let mailbox = process::mailbox()?;
    let command: Vec<&OsString> = args
        .matches
        .get_many("command")
        .into_iter()
        .flatten()
        .collect();
    let mut waiting = Waiting::start(&mailbox, mailbox.alerts(address)?);
    let mut has_warned = command.is_empty() && desktop::is_absent();
    if has_warned {
        warn_of_no_desktop("DISPLAY is not set");
    }
    while let Some(alerts) = waiting.next(Duration::MAX)? {
        match command.split_first() {
            Some((program, arguments)) => alerts
                .iter()
                .try_for_each(|alert| hand_over(program, arguments, alert))?,
            None => show(&alerts, &mut has_warned)?,
        }
    }
    Ok(())
}

fn hand_over(program: &OsString, arguments: &[&OsString], alert: &Alert) -> Result<()> {
    let event = match alert {
        Alert::Message(_) => output::snake(Noted::new(alert)),
        _ => output::snake(alert),
    };
    let name = program.to_string_lossy();
    match child::run(
        program::command(program).args(arguments),
        output::render_line(&event),
        COMMAND_TIMEOUT,
    ) {
        Err(cause) => {
            return Err(CliError::CannotNotify {
                program: name.into(),
                cause,
            }
            .into());
        }
        Ok(Some(status)) if status.success() => {}
        Ok(Some(status)) => output::warning(&format!(
            "{name} ended with {status}, so it may have missed an event."
        )),
        Ok(None) => output::warning(&format!(
            "{name} was stopped before it ended, so it may have missed an event."
        )),
    }
    Ok(())
}

fn show(alerts: &[Alert], has_warned: &mut bool) -> Result<()> {
    let printer = Printer::for_stdout();
    output::text(
        &alerts
            .iter()
            .map(|alert| printer.alert(alert))
            .collect::<String>(),
    )?;
    let left_out = alerts.len().saturating_sub(MAX_AT_ONCE);
    let summary = (left_out > 0).then(|| {
        (
            format!("{left_out} more"),
            "To see them: agent-mail view".to_owned(),
        )
    });
    let mut notifications = alerts.iter().take(MAX_AT_ONCE).map(wording).chain(summary);
    let Err(cause) = notifications.try_for_each(|(title, text)| desktop::notify(&title, &text))
    else {
        return Ok(());
    };
    if !std::mem::replace(has_warned, true) {
        warn_of_no_desktop(&cause);
    }
    output::text("\x07")
}

fn warn_of_no_desktop(cause: &str) {
    output::warning(&format!(
        "There is no desktop to notify ({cause}), so each event is a line here and rings the bell. To send events \
         elsewhere: agent-mail notify ADDRESS -- COMMAND"
    ));
}

/// The title and the text of a notification.
fn wording(alert: &Alert) -> (String, String) {
    match alert {
        Alert::Message(message) => (
            message.from.clone(),
            format!("{}\n{}", message.subject, message.body),
        ),
        Alert::Blocked { agent, reason, .. } => {
            let text = match *reason {
                "permission" => "It waits for permission to use a tool.",
                "question" => "It waits for you to answer a question.",
                _ => "Its turn ended in an error.",
            };
            (format!("{agent} is blocked"), text.into())
        }
    }
}
