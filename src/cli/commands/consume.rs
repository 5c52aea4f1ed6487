use std::{
    ffi::OsString,
    io,
    process::{Child, ExitStatus},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use clap::{ArgAction, value_parser};
use schemars::JsonSchema;
use serde::Serialize;

use super::claim;
use crate::{
    cli::{
        error::CliError,
        spec::{Args, Spec, agent, positional, switch, text},
    },
    mail::{
        bad_input::BadInput,
        error::{Error, Result, StaleCause},
        json::is_zero,
        task_error::TaskError,
    },
    mailbox::{
        Mailbox,
        delivery::{
            claim::{ClaimRequest, Claimant, Delivery, RENEWED_LEASE},
            lease::{ExtendRequest, ReleaseRequest},
        },
    },
    platform::program,
    process::{
        child, keys, output, signals,
        waiting::{Waiting, persistently},
    },
};

pub const TOKEN_VARIABLE: &str = "AGENT_MAIL_TOKEN";
const RENEWAL: Duration = Duration::from_secs(5);
/// How long a command may go on after it has been told that its message is cancelled.
const LAST_GRACE: Duration = Duration::from_secs(30);

pub const SPEC: Spec = Spec {
    name: "consume",
    about: "Run a command for each message. It gets the message as JSON on stdin, and the delivery's token in \
            $AGENT_MAIL_TOKEN; its output goes to stderr. Exit 0 completes; anything else releases with a growing delay. \
            A task with a check fails unless the command has run finish with it.",
    mutating: true,
    args: || {
        vec![
            agent(),
            text(
                "consumer",
                "NAME",
                "Unique unless given; at most 128 characters",
            ),
            switch("drain", "End when nothing is due"),
            positional(
                "command",
                "COMMAND",
                "After --: the program and its arguments, run with no shell",
            )
            .value_parser(value_parser!(OsString))
            .num_args(1..)
            .action(ArgAction::Append)
            .last(true)
            .required(true),
        ]
    },
    needs: &["agent"],
    output_fields: keys::all::<Summary>,
    notes: None,
    examples: &["consume app:worker --drain -- node --version"],
    run,
};

/// How many deliveries have ended in each way.
#[derive(Default, Serialize, JsonSchema)]
struct Summary<'a> {
    agent: &'a str,
    completed: i64,
    released: i64,
    failed: i64,
    #[serde(skip_serializing_if = "is_zero")]
    cancelled: i64,
}

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let command: Vec<&OsString> = args
        .matches
        .get_many("command")
        .into_iter()
        .flatten()
        .collect();
    let claimant = Claimant::renewing(
        agent.clone(),
        ClaimRequest {
            consumer: args.text("consumer"),
            lease_ms: None,
        },
    )?;
    // The answer is only a summary, so its first byte is not sent ahead of the commands' own output.
    output::wait_until_writable()?;
    let mailbox = crate::process::unopened_mailbox()?;
    let idle_limit = if args.is_given("drain") {
        Duration::ZERO
    } else {
        Duration::MAX
    };
    let mut waiting = Waiting::start(&mailbox, claimant);
    // --drain must not end while the mailbox is busy, since a message may be due all the same.
    waiting.least_busy_wait = Duration::MAX;
    let mut summary = Summary {
        agent: &agent,
        ..Summary::default()
    };
    let ending = loop {
        let claim = match waiting.next(idle_limit) {
            Ok(Some(claim)) => claim,
            ending => break ending,
        };
        claim::log(&claim.failed);
        summary.failed += claim.failed.len() as i64;
        claim.warning.inspect(|warning| output::warning(warning));
        let Some(delivery) = claim.delivery else {
            continue;
        };
        let status = match start(&command, &delivery) {
            Ok(child) => supervise(child, &mailbox, &delivery, &mut waiting)?,
            Err(cause) => {
                persistently(|| mailbox.unclaim(&delivery))?;
                return Err(CliError::CannotStart {
                    program: command[0].to_string_lossy().into(),
                    cause,
                }
                .into());
            }
        };
        match record_outcome(&mailbox, &agent, &delivery, status)? {
            "acked" => summary.completed += 1,
            "pending" => summary.released += 1,
            "failed" => summary.failed += 1,
            "cancelled" => summary.cancelled += 1,
            _ => output::warning(&format!(
                "Message {} was taken over while its command ran.",
                delivery.message.id
            )),
        }
    };
    if !signals::is_stopping() {
        ending?;
        // Running out of mail is no sign that the agent has gone, as being stopped is.
        waiting.end("timeout");
    }
    output::answer(&summary)
}

fn start(command: &[&OsString], delivery: &Delivery) -> io::Result<Child> {
    let mut handler = program::command(command[0]);
    handler
        .args(&command[1..])
        .env(TOKEN_VARIABLE, &delivery.token)
        .stdout(io::stderr());
    child::start(
        &mut handler,
        output::render_line(&output::snake(&delivery.message)),
    )
}

/// Waits for the command, renewing the lease and telling it to stop if we must, or if its message is cancelled.
fn supervise(
    mut child: Child,
    mailbox: &Mailbox,
    delivery: &Delivery,
    waiting: &mut Waiting<Claimant>,
) -> Result<ExitStatus> {
    let pid = child.id();
    let nudge = waiting.nudge.clone();
    let (report, exit) = mpsc::channel();
    thread::spawn(move || {
        let _ = report.send(child.wait());
        let _ = nudge.try_send(());
    });
    let renewal = ExtendRequest {
        lease_ms: Some(RENEWED_LEASE.as_millis() as u32),
    };
    let mut renewed = Instant::now();
    let mut terminated = None::<Instant>;
    loop {
        if let Ok(status) = exit.try_recv() {
            return status
                .map_err(|error| Error::Output(format!("Lost track of the command: {error}.")));
        }
        let is_cancelled = || {
            mailbox.with_busy_timeout(Duration::ZERO, || {
                mailbox.is_cancelled(&delivery.message.id)
            })
        };
        match terminated {
            None if signals::is_stopping() || is_cancelled().unwrap_or(false) => {
                terminated = Some(Instant::now());
                terminate(pid, false);
            }
            Some(at) if at.elapsed() >= LAST_GRACE && is_cancelled().unwrap_or(false) => {
                terminate(pid, true)
            }
            _ => {}
        }
        // Only a busy mailbox is worth another try; whatever else is wrong shows when the command ends.
        mailbox.with_busy_timeout(Duration::from_millis(200), || {
            if renewed.elapsed() >= RENEWAL
                && !mailbox
                    .extend(&delivery.token, &renewal)
                    .is_err_and(|error| error.retryable())
            {
                renewed = Instant::now();
            }
            let _ = waiting.wait.beat(mailbox);
        });
        waiting.sleep(Duration::from_millis(500));
    }
}

#[cfg(unix)]
fn terminate(pid: u32, by_force: bool) {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = if by_force { Signal::KILL } else { Signal::TERM };
    let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
}

/// Ctrl-C reaches every process of the console by itself.
#[cfg(not(unix))]
fn terminate(_: u32, _: bool) {}

/// Records how the command ended, and gives the status that the message then has.
fn record_outcome(
    mailbox: &Mailbox,
    agent: &str,
    delivery: &Delivery,
    status: ExitStatus,
) -> Result<&'static str> {
    let reason = Some(format!("the command ended with {status}"));
    let options = ReleaseRequest {
        reason,
        back_off: true,
        ..ReleaseRequest::default()
    };
    let token = &delivery.token;
    let outcome = match status.success() {
        true => persistently(|| mailbox.complete(token)),
        false => persistently(|| mailbox.release(token, &options)),
    };
    let outcome = match outcome {
        // Running the command again would end in the same way.
        Err(refusal @ Error::Input(BadInput::Task(TaskError::Unchecked { .. }))) => {
            output::warning(&refusal.to_string());
            let failure = ReleaseRequest {
                fail: true,
                reason: Some("the command ended without passing the task's check".into()),
                ..ReleaseRequest::default()
            };
            persistently(|| mailbox.release(token, &failure))
        }
        outcome => outcome,
    };
    match outcome {
        Err(Error::StaleDelivery {
            cause: StaleCause::Cancelled,
            ..
        }) => Ok("cancelled"),
        // The command may have used its token to settle the message itself.
        Err(Error::StaleDelivery { .. }) => {
            let receipts = mailbox
                .show(&delivery.message.id)
                .map(|shown| shown.receipts)
                .unwrap_or_default();
            Ok(receipts
                .iter()
                .find(|receipt| receipt.agent == agent)
                .map_or("gone", |receipt| receipt.status.name()))
        }
        outcome => Ok(outcome?.status),
    }
}
