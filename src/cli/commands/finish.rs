use std::{
    io::{Write, stderr},
    time::Duration,
};

use clap::ArgAction;

use super::send;
use crate::{
    cli::{
        body,
        spec::{Args, Spec, agent, id, positional, switch, text},
    },
    mail::{
        address::Address,
        draft::Given,
        error::{Result, check_id},
        terms::Shell,
    },
    mailbox::tasks::finish::FinishRequest,
    process::{answer::changing_mailbox, keys, render::FinishAnswer, waiting::Waiting},
};

pub const SPEC: Spec = Spec {
    name: "finish",
    about: "End a task of yours, with its result or why it failed. It replies to the sender and acknowledges. \
            Commit first: the reply names the commit in your working directory.",
    mutating: true,
    args: || {
        vec![
            agent(),
            id("The task's id"),
            switch("fail", "It could not be done; the body says why"),
            text(
                "body",
                "TEXT",
                "At most 2000 characters; put more in a file and use --ref",
            ),
            text("body-file", "FILE", "The body from a file or - (stdin)"),
            text("ref", "PATH", "An existing file or folder").action(ArgAction::Append),
            send::attach(),
            positional(
                "command",
                "COMMAND",
                "After --: the task's check, if it has one. It is run here, prints to stderr, and must pass",
            )
            .num_args(1..)
            .action(ArgAction::Append)
            .last(true),
        ]
    },
    needs: &["agent", "message_id"],
    output_fields: keys::all::<FinishAnswer>,
    notes: None,
    examples: &[
        "finish app:worker TASK --body 'All tests pass'",
        "finish app:worker TASK --fail --body 'No such branch'",
    ],
    run,
};

/// Parses `AGENT ID -- COMMAND…`. An id that starts with a dash comes after a `--` of its own.
fn agent_id_and_check(args: &Args) -> Result<(Address, String, Vec<String>)> {
    let mut named = Vec::from_iter(
        args.text("agent")
            .into_iter()
            .chain(args.text("message_id")),
    );
    let mut words = args
        .texts("command")
        .unwrap_or_default()
        .into_iter()
        .peekable();
    while named.len() < 2
        && named.first().is_none_or(|first| check_id(first).is_err())
        && let Some(word) = words.next()
    {
        named.push(word);
        words.next_if_eq("--");
    }
    let (agent, id) = args.agent_and_id_in(named)?;
    Ok((agent, id, words.collect()))
}

fn run(args: &Args) -> Result<()> {
    let (agent, id, check) = agent_id_and_check(args)?;
    let mut problems = Vec::new();
    let (body, body_file) = body::from_flags(args, &mut problems);
    let given = Given {
        body_file,
        problems,
        ..Given::default()
    };
    let attach = args.texts("attach").unwrap_or_default();
    let request = FinishRequest {
        body,
        fail: args.is_given("fail"),
        refs: args.texts("ref"),
        attach,
        cwd: std::env::current_dir().ok(),
        given,
    };
    let (mailbox, pending) = changing_mailbox()?;
    let finished = if check.is_empty() {
        mailbox.finish(&agent, &id, request)?
    } else {
        let check = mailbox.start_check(agent.clone(), &id, request, &check)?;
        let mut waiting = Waiting::start(&mailbox, check);
        loop {
            // The check's output may not have ended its line, and the error needs one of its own.
            let next = waiting
                .next(Duration::MAX)
                .inspect_err(|_| drop(writeln!(stderr())));
            if let Some(finished) = next? {
                break finished;
            }
        }
    };
    let answer = FinishAnswer::new(&mailbox, &agent, &finished, &Shell);
    pending.finish(&answer, || {
        format!("task {} is {}", finished.id, finished.state.name())
    })
}
