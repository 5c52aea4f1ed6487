use clap::ArgAction;

use super::send;
use crate::{
    cli::{
        body,
        spec::{Args, Spec, agent, id, switch, text},
    },
    mail::{draft::Given, error::Result, terms::Shell},
    mailbox::tasks::finish::FinishRequest,
    process::{answer::changing_mailbox, keys, render::FinishAnswer},
};

pub const SPEC: Spec = Spec {
    name: "finish",
    about: "End a task of yours, with its result or why it failed. It replies to the sender and acknowledges.",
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

fn run(args: &Args) -> Result<()> {
    let (agent, id) = args.agent_and_id()?;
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
        cwd: None,
        given,
    };
    let (mailbox, pending) = changing_mailbox()?;
    let finished = mailbox.finish(&agent, &id, request)?;
    let answer = FinishAnswer::new(&mailbox, &agent, &finished, &Shell);
    pending.finish(&answer, || {
        format!("task {} is {}", finished.id, finished.state.name())
    })
}
